"""The conditions about the work, from looks half a second apart."""

from dataclasses import replace

import pytest

from streamherd.api.status import Status, Totals
from streamherd.policy import summary
from streamherd.policy.conditions import conditions
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.scaling import MeasuredRates
from streamherd.policy.snapshot import WAITING, Consumer, GroupSnapshot, Lease, Outcomes, Throttle
from streamherd.policy.summary import ObservedStream
from streamherd.policy.work import WorkHistory
from tests.unit.policy.test_doctor import resource

START = 1_800_000_000
ERROR = "ConnectionError: db:5432"


class Group:
    """One stream and its ready pods. A scenario gives the facts at each second since the start."""

    def __init__(self, pods=1, **spec):
        self.resource, self.history, self.second = resource(**spec), WorkHistory(), 0
        self.pods = {
            f"jobs-{n}": Pod(
                name=f"jobs-{n}", uid="", ordinal=n, reported_state=WorkerState.READY, running_since=START,
                process="first", previous_process_ended_at=0,
            )
            for n in range(pods)
        }  # fmt: skip
        self.shown, self.changes = {}, []

    def stream(self, waiting=0, done=0, consumers=(), leased=(), retrying=0, foreign_pods=(), **facts):
        now = START + self.second
        pending = retrying + sum(each.pending for each in consumers)
        snapshot = GroupSnapshot(
            now=now, counted=waiting, pending=pending, consumers=list(consumers),
            holding={WAITING: retrying} if retrying else {},
            leases={name: Lease(now, now + 15) for name in leased}, **facts,
        )  # fmt: skip
        added = waiting + pending + done + snapshot.totals.get("dead_lettered", 0)
        return ObservedStream(
            name="jobs", snapshot=snapshot, undelivered=waiting, added=added, takeable=True,
            foreign_pods=set(foreign_pods),
        )  # fmt: skip

    def run(self, until, scenario, step=0.5):
        """Returns each condition's reason. A scenario's None is a Redis out of reach."""
        while self.second < until:
            facts = scenario(self.second)
            streams = [] if facts is None else [self.stream(**facts)]
            shown = self.history.warnings(self.resource, streams, self.pods, START + self.second)
            if {k: v.args for k, v in shown.items()} != {k: v.args for k, v in self.shown.items()}:
                self.changes.append(self.second)
            self.shown, self.second = shown, self.second + step
        return {type: problem.reason for type, problem in self.shown.items()}

    def restart_operator(self, **status):
        written = conditions(
            [], problem=None, otherwise=("Running", ""), warnings=self.shown, generation=1,
            now=START + self.second,
        )  # fmt: skip
        self.resource = self.resource.model_copy(update={"status": Status(conditions=written, **status)})
        self.history = WorkHistory()


def reading(pod=0, holding=0, held_for=0, silent_for=0):
    return Consumer(b"jobs-%d" % pod, holding, silent_for, held_for)


def outage(second):
    return {
        "waiting": 3000, "retrying": 8, "leased": [b"jobs-0"], "consumers": [reading(0, 0, 0, second)],
        "outcomes": Outcomes(failing_since=START - 3, failed_at=START + second // 2 * 2),
        "totals": {"failed": int(50 + second // 2)}, "commonest_error": ERROR,
    }  # fmt: skip


def well(second):
    return {"waiting": 50, "done": int(20 * second), "consumers": [reading(0, 1)]}


def test_an_outage_is_told_once_with_its_error_and_goes_when_it_ends():
    group = Group()
    assert group.run(600, outage) == {"WorkFailing": "Outage"}
    assert ERROR in group.shown["WorkFailing"].message
    assert "no attempts for about 24h" in group.shown["WorkFailing"].message
    assert group.run(606, lambda second: well(second - 600) | {"totals": {"failed": 350}}) == {}
    assert len(group.changes) == 2


def test_an_outage_says_how_much_of_max_outage_is_left_and_then_that_attempts_count():
    group = Group(retry={"maxOutage": "10m"})
    group.run(330, outage)
    assert "about 5m more" in group.shown["WorkFailing"].message
    group.run(620, outage)
    assert "failures cost attempts again" in group.shown["WorkFailing"].message


def test_an_outage_that_has_run_out_of_entries_is_over():
    facts = {"outcomes": Outcomes(failing_since=START, failed_at=START), "commonest_error": ERROR}
    group = Group()
    assert group.run(30, lambda _: facts) == {"WorkFailing": "Outage"}
    assert group.run(61, lambda _: facts) == {}
    assert summary.figures("jobs", [group.stream(**facts)], {}, MeasuredRates(), 0)["commonest_error"] is None


def test_neither_a_flickering_breaker_nor_a_dropped_connection_nor_a_restart_rewrites_the_condition():
    group = Group()
    group.run(50, lambda second: well(0) if second % 5 >= 3 else outage(second))
    group.run(99, lambda second: None if second % 5 >= 4 else outage(second))
    group.restart_operator()
    group.run(101, lambda _: None)
    group.run(120, outage)
    assert group.changes == [0]
    assert group.run(130, lambda _: None) == {}


def test_a_broken_worker_is_named_for_as_long_as_its_pod_is_there():
    def scenario(second):
        broken = Outcomes(failing_since=START, failed_at=START + second)
        return well(second) | {
            "leased": [b"jobs-0", b"jobs-1"],
            "outcomes": Outcomes(succeeded_at=START + second, failed_at=START + second),
            "worker_outcomes": {b"jobs-0": Outcomes(), b"jobs-1": broken},
        }

    group = Group(pods=2)
    assert group.run(3, scenario) == {}
    assert group.run(10, scenario) == {"WorkFailing": "WorkerBroken"}
    assert "to jobs-1 fails" in group.shown["WorkFailing"].message
    del group.pods["jobs-1"]
    assert group.run(16, scenario) == {}


def test_a_worker_that_has_yet_to_probe_after_an_outage_is_not_called_broken():
    def scenario(second):
        return well(second) | {
            "leased": [b"jobs-0", b"jobs-1"],
            "outcomes": Outcomes(succeeded_at=START + second, excused_at=START),
            "worker_outcomes": {b"jobs-1": Outcomes(failing_since=START - 600, failed_at=START - 1)},
        }

    assert Group(pods=2).run(10, scenario) == {}


def test_a_broken_workers_first_failures_are_not_called_an_outage():
    group = Group()
    opened = {"outcomes": Outcomes(failing_since=START, failed_at=START), "totals": {"failed": 8}}
    group.run(30, lambda second: well(second) | (opened if second < 2 else {"totals": {"failed": 8}}))
    assert group.changes == []


def test_failures_that_keep_opening_the_breaker_for_a_moment_are_told():
    def scenario(second):
        outcomes = Outcomes(
            failing_since=START + second if second % 2 < 1 else None, failed_at=START + second
        )
        return {
            "retrying": 9,
            "done": int(second),
            "totals": {"failed": int(4 * second)},
            "outcomes": outcomes,
        }

    group = Group()
    assert group.run(60, scenario) == {"WorkFailing": "ManyFailures"}
    assert len(group.changes) == 1


@pytest.mark.parametrize(("successes", "shown"), [(0, {"Throttled": "Throttled"}), (20, {})])
def test_deliveries_that_are_put_off_are_told_only_when_almost_none_succeeds(successes, shown):
    def scenario(second):
        return {"retrying": 50, "done": int(successes * second), "totals": {"postponed": int(100 * second)}}

    group = Group()
    assert group.run(30, scenario) == shown
    assert group.run(31, lambda _: {}) == {}


def failing(failed_by):
    def scenario(second):
        failed = int(failed_by(second))
        totals = {"failed": failed, "dead_lettered": failed}
        return well(second) | {"totals": totals, "outcomes": Outcomes(failed_at=START + second)}

    return scenario


def test_a_share_of_failures_that_hovers_about_the_limit_is_told_once_and_goes_when_they_stop():
    group = Group()
    hovering = failing(lambda second: 4 * second + 6 * (second // 20 * 10 + min(second % 20, 10)))
    assert group.run(200, hovering) == {"WorkFailing": "ManyFailures"}
    assert group.run(215, failing(lambda _: 1400)) == {}
    assert len(group.changes) == 2


@pytest.mark.parametrize(
    "scenario",
    [failing(lambda second: second), lambda second: {"totals": {"failed": min(int(second), 5)}}],
    ids=["one in twenty", "one poison entry on a quiet stream"],
)
def test_a_few_failures_are_no_news(scenario):
    group = Group()
    group.run(120, scenario)
    assert group.changes == []


def test_throttling_is_told_while_the_group_waits_or_is_paced_and_the_resting_worker_is_not_stuck():
    group, throttle = Group(), {"throttle": Throttle(START + 10, 100), "leased": [b"jobs-0"]}
    group.run(10, well)

    def paused(second):
        return {
            "waiting": 50,
            "retrying": 1,
            "consumers": [reading(0, 9, second - 10, second - 10)],
        } | throttle

    assert group.run(600, paused) == {"Throttled": "Throttled"}
    assert group.run(700, lambda second: throttle | {"outcomes": Outcomes(succeeded_at=START + second)})
    assert group.run(731, lambda _: throttle | {"outcomes": Outcomes(succeeded_at=START + 700)}) == {}
    assert len(group.changes) == 2


def stopped(second):
    return {"waiting": 2, "consumers": [reading(silent_for=second)]}


def test_a_stopped_read_loop_is_named_across_a_restart_until_the_entries_are_read():
    group = Group()
    assert group.run(29, stopped) == {}
    assert group.run(32, stopped) == {"NotProgressing": "WorkersStuck"}
    assert "nothing is read by jobs-0" in group.shown["NotProgressing"].message
    group.restart_operator()
    group.run(200, stopped)
    assert len(group.changes) == 1
    assert group.run(200.5, lambda _: {"done": 2, "consumers": [reading()]}) == {}


def test_only_the_pod_whose_call_hangs_is_named():
    def scenario(second):
        hung_for = max(0, second - 10)
        consumers = [reading(0, 1), reading(1, 3, hung_for, hung_for)]
        return well(second) | {"consumers": consumers, "leased": [b"jobs-0", b"jobs-1"]}

    group = Group(pods=2)
    assert group.run(69, scenario) == {}
    assert group.run(72, scenario) == {"NotProgressing": "WorkersStuck"}
    assert "nothing is finished by jobs-1." in group.shown["NotProgressing"].message


def test_a_name_that_only_contains_the_pods_is_that_pods():
    def scenario(second):
        return {
            "waiting": 2,
            "consumers": [Consumer(b"a:jobs-0:7", 1, 0), Consumer(b"a:jobs-1:7", 0, second)],
        }

    group = Group(pods=2)
    group.run(35, scenario)
    assert "nothing is read by jobs-1." in group.shown["NotProgressing"].message


def test_a_first_call_that_hangs_is_told_in_the_end():
    def scenario(second):
        return {"waiting": 2, "consumers": [reading(0, 1, second, second)]}

    assert Group().run(905, scenario, step=2) == {"NotProgressing": "WorkersStuck"}


def jobs_of(seconds, fetch=1):
    def scenario(second):
        done, since_read = int(second // seconds), second % (seconds * fetch)
        return {
            "waiting": 9,
            "done": done,
            "consumers": [reading(0, fetch - done % fetch, since_read, since_read)],
        }

    return scenario


HONEST = {
    "ten-minute jobs": jobs_of(600),
    "a hundred 20 s jobs read at once": jobs_of(20, fetch=100),
    "a quiet stream, then a burst": lambda s: stopped(s) | {"waiting": 5 * (1000 < s < 1010)},
    "a draining library worker": lambda s: stopped(s) | {"leased": [b"jobs-0"]},
    "a name of the worker's own": lambda s: {"waiting": 9, "consumers": [Consumer(b"own", 1, 0)]},
    "long jobs under such a name, whose entries' age is not sampled": lambda s: (
        {"waiting": 9, "done": s // 600, "consumers": [Consumer(b"own", 1, s % 600)]}
    ),
    "polls that grow further apart": lambda s: stopped(s % 20 if s < 100 else (s - 100) % 50),
    "a library worker with one long job among quick ones": lambda s: (
        well(s) | {"consumers": [reading(0, 5, held_for=s)], "leased": [b"jobs-0"]}
    ),
}  # fmt: skip


@pytest.mark.parametrize("scenario", HONEST.values(), ids=HONEST)
def test_an_honest_worker_is_never_accused(scenario):
    group = Group()
    group.run(2500, scenario, step=1)
    assert group.changes == []


def test_a_job_within_the_grace_period_is_not_long():
    template = {"spec": {"terminationGracePeriodSeconds": 600, "containers": [{"name": "worker"}]}}
    group = Group(template=template)
    group.run(10, well)
    group.run(590, lambda second: well(10) | {"consumers": [reading(0, 1, second - 10, second - 10)]})
    assert group.changes == []


def test_a_hang_that_ack_timeout_ended_does_not_pass_for_a_long_job():
    def scenario(second):
        since = second % 300
        return well(10) | {"consumers": [reading(0, 1, since, since)], "totals": {"released": second // 300}}

    group = Group()
    group.run(10, well)
    assert group.run(400, scenario) == {"NotProgressing": "WorkersStuck"}


def test_another_workloads_reading_does_not_excuse_our_pod():
    facts = {"waiting": 9, "consumers": [Consumer(b"legacy", 1, 0)], "foreign_pods": [b"legacy"]}
    assert Group().run(35, lambda _: facts) == {"NotProgressing": "WorkersStuck"}


def test_a_pod_that_is_not_ready_is_left_to_the_ready_condition():
    group = Group()
    group.pods["jobs-0"] = replace(group.pods["jobs-0"], reported_state=WorkerState.STARTING)
    assert group.run(100, stopped) == {}


def leaking(second):
    return {"consumers": [reading(0, 20, held_for=second)]}


@pytest.mark.parametrize(("timeout", "when"), [("30m", "retried 30m after"), ("Never", "never retried")])
def test_unacknowledged_entries_are_told_with_when_they_are_retried_and_how_to_have_it_sooner(timeout, when):
    group = Group(recovery={"ackTimeout": timeout})
    assert group.run(59, leaking) == {}
    assert group.run(500, leaking) == {"NotProgressing": "Unacknowledged"}
    assert all(words in group.shown["NotProgressing"].message for words in ("jobs-0", when, "ackTimeout"))
    assert len(group.changes) == 1


def test_a_short_ack_timeout_is_the_workers_chosen_way_to_retry():
    assert Group(recovery={"ackTimeout": "2m"}).run(119, leaking) == {}


def test_destroyed_entries_are_told_for_an_hour_after_the_last():
    group = Group()
    assert group.run(10, lambda _: {"totals": {"destroyed": 7}}) == {}
    assert group.run(60, lambda _: {"totals": {"destroyed": 9}}) == {"EntriesDestroyed": "EntriesDestroyed"}
    assert group.run(3650, lambda _: {"totals": {"destroyed": 12}}, step=10)
    assert not group.run(3680, lambda _: {"totals": {"destroyed": 12}}, step=10)


def test_entries_destroyed_while_the_operator_was_away_are_told_and_outlast_its_next_restart():
    group = Group()
    group.restart_operator(totals=Totals(destroyed=7))
    assert group.run(1, lambda _: {"totals": {"destroyed": 9}})
    group.restart_operator(totals=Totals(destroyed=9))
    assert group.run(600, lambda _: {"totals": {"destroyed": 9}}, step=60)
