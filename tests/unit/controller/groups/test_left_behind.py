import time

from streamherd.api.status import SHOWN_FOR, Status, StreamStatus
from streamherd.controller.groups.left_behind import Leftovers


def test_what_is_left_on_an_earlier_redis_is_shown_for_an_hour_also_after_a_restart(monkeypatch):
    leftovers = Leftovers(Status(streams=[StreamStatus(name="jobs", backlog=2, pending=1)]), b"me")
    leftovers.leave_streams(["jobs"], "earlier")
    leftovers.leave_server("earlier", "redis:6379/0")
    restarted, now = Leftovers(Status(left_behind=leftovers.shown), b"me"), time.time()
    for later, counts in ((SHOWN_FOR - 60, [3]), (SHOWN_FOR + 60, [])):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        assert [each.entries for each in restarted.shown] == counts
