"""What a scrape says, given what the operator last saw."""

from streamherd.api.spec import Spec
from streamherd.api.status import Status
from streamherd.controller.http import metrics
from streamherd.controller.http.health import Health
from streamherd.controller.http.metrics import Report
from streamherd.policy.snapshot import Consumer, GroupSnapshot, Lease

SPEC = {"redis": {"url": "redis://r"}, "streams": [{"name": "jobs"}], "group": "g", "template": {"spec": {}}}


def scrape(leading=True, **snapshots):
    report = Report(Spec.model_validate(SPEC), Status(backlog=4), snapshots)
    families = metrics.registry({("shop", "jobs"): report}, Health(leading=leading)).collect()
    return [sample for family in families for sample in family.samples if "scg" in sample.labels]


def by_consumer(samples, name):
    return {each.labels["consumer"]: each.value for each in samples if each.name == f"streamherd_{name}"}


def test_ten_thousand_consumers_make_few_series_and_hide_no_silent_one():
    busy = [Consumer(b"busy-%d" % n, 1000 + n, silent_for=1) for n in range(10_000)]
    snapshot = GroupSnapshot(now=0, consumers=[*busy, Consumer(b"hung\xff", 501, silent_for=400)])
    pending = by_consumer(scrape(jobs=snapshot), "consumer_pending_entries")
    assert (len(pending), pending["hung\\xff"], pending["busy-9999"]) == (11, 501, 10_999)


def test_a_consumer_is_as_idle_as_its_latest_sign_of_life_on_any_stream():
    quiet = [Consumer(b"jobs-0", 1, silent_for=900), Consumer(b"jobs-1", 1, silent_for=900)]
    first = GroupSnapshot(now=1000, consumers=quiet, leases={b"jobs-0": Lease(renewed=997, expires=1012)})
    second = GroupSnapshot(now=1000, consumers=[Consumer(b"jobs-1", 2, silent_for=5)])
    samples = scrape(first=first, second=second)
    assert by_consumer(samples, "consumer_idle_seconds") == {"jobs-0": 3, "jobs-1": 5}
    assert by_consumer(samples, "consumer_pending_entries") == {"jobs-0": 1, "jobs-1": 3}


def test_names_that_are_cut_to_the_same_label_make_one_series():
    snapshot = GroupSnapshot(now=0, consumers=[Consumer(b"x" * 500 + end, 1, 0) for end in (b"a", b"b")])
    assert [each.name for each in scrape(jobs=snapshot)].count("streamherd_consumer_idle_seconds") == 1


def test_while_redis_is_away_its_figures_are_missing_and_not_old():
    values = {sample.name: sample.value for sample in scrape()}
    assert values["streamherd_redis_up"] == 0
    assert "streamherd_backlog_entries" not in values


def test_a_standby_reports_no_groups():
    assert scrape(leading=False, jobs=GroupSnapshot(now=0)) == []
