"""How much a worker fetches, and from where."""

import gc
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from streamherd.engine.pacing import BYTE_BUDGET, HORIZON, Prefetch, StreamScheduler
from streamherd.worker import gc_tuning

seeded = settings(derandomize=True, max_examples=60, deadline=None)


@seeded
@given(
    st.integers(1, 100),
    st.sampled_from([1, 10, 1000]),
    st.lists(st.tuples(st.integers(1, 2000), st.floats(0, 100), st.integers(0, 5_000_000)), max_size=30),
)
def test_prefetch_is_bounded_by_time_bytes_and_count(concurrency, batch_size, steps):
    prefetch = Prefetch(concurrency, batch_size, 2000)
    assert prefetch.jobs == 0
    for jobs, seconds, entry_bytes in steps:
        prefetch.finished(jobs, seconds)
        prefetch.fetched(entry_bytes)
        assert prefetch.jobs * seconds / jobs <= concurrency * HORIZON * 1.001
        assert prefetch.jobs * batch_size * entry_bytes <= BYTE_BUDGET
        assert prefetch.jobs * batch_size <= 2000


def test_prefetch_is_earned_one_job_at_a_time():
    prefetch, sizes = Prefetch(1, 1, 2000), []
    for _ in range(12):
        prefetch.finished(prefetch.jobs + 1, 1e-6)
        sizes.append(prefetch.jobs)
    assert sizes == [1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 2000, 2000]


@seeded
@given(st.lists(st.integers(1, 20), min_size=2, max_size=6), st.integers(0, 500))
def test_shares_follow_weights_however_long_a_stream_was_empty(weights, head_start):
    turns, streams, served = StreamScheduler(dict(enumerate(weights))), range(len(weights)), Counter()
    for _ in range(head_start):
        turns.served(turns.next([0]), 1)
    for _ in range(10 * sum(weights)):
        stream = turns.next(streams)
        turns.served(stream, 1)
        served[stream] += 1
    assert all(abs(served[stream] - 10 * weights[stream]) <= 2 for stream in streams)


def test_the_collectors_threshold_follows_the_prefetch_and_is_put_back():
    before = gc.get_threshold()
    with gc_tuning.allowance() as allow:
        allow(1000)
        assert gc.get_threshold()[0] > before[0] + 1000
        allow(0)
        assert gc.get_threshold() == before
        allow(5)
    assert gc.get_threshold() == before
