import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rankgate.kernels import events, segments
from rankgate.kernels.audit import candidate_faults, latest_in

users = st.lists(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1).map(sorted), min_size=1
)


def flat(lists):
    times, items = np.array([event for own in lists for event in own]).T.copy()
    return segments.offsets_of(np.array([len(own) for own in lists])), items.astype(np.int32), times


@given(users, st.booleans())
def test_first_events_are_the_first_of_their_kind(lists, repeats):
    kinds = [[event if repeats else event[1] for event in own] for own in lists]
    expected = [kind not in own[:at] for own in kinds for at, kind in enumerate(own)]
    assert events.first_events(*flat(lists), 4, repeats).tolist() == expected


@given(users)
def test_a_history_ends_before_the_events_of_its_own_instant(lists):
    offsets, _, times = flat(lists)
    expected = [
        start + sum(other < time for other, _ in own)
        for start, own in zip(offsets, lists, strict=False)
        for time, _ in own
    ]
    assert events.history_ends(offsets, times, same_time=False).tolist() == expected
    assert (
        events.events_before(offsets, times, segments.owners(offsets), times).tolist() == expected
    )


@given(
    st.lists(st.integers(0, 9), min_size=12, max_size=12),
    st.lists(st.tuples(st.integers(0, 5), st.integers(1, 6)), min_size=1),
)
def test_the_audit_finds_the_latest_time_of_any_ranges(times, ranges):
    starts, lengths = np.array(ranges).T.copy()
    expected = [max(times[start : start + length]) for start, length in ranges]
    assert latest_in(np.array(times), starts, starts + lengths).tolist() == expected


def test_the_audit_counts_repeated_seen_and_cold_candidates_request_by_request():
    items, cold = np.array([0, 1, 2], np.int32), np.array([False, True, False, True])
    seen = np.array([0, 2, 2]), np.array([2, 3, 3])  # items 0 and 1, and then twice item 2
    candidates = np.array([1, 2, 2, 0, 1, 3, 2, 3], np.int32)
    found = candidate_faults(np.array([0, 3, 6, 8]), candidates, seen, items, cold)
    assert found.tolist() == [[1, 1, 1], [0, 0, 2], [0, 1, 1]]


@given(users)
def test_item_totals_of_shards_add_up_to_those_of_the_whole(lists):
    total = events.ItemTotals.empty(4)
    for own in lists:
        _, items, times = flat([own])
        shard = events.ItemTotals.empty(4)
        shard.count(items, times, events.parts_by_time(times, 2, 4))
        total += shard
    for item in range(4):
        times = [time for own in lists for time, other in own if other == item]
        assert total.first_times[item] == min(times, default=2**62)
        parts = [time // 2 for time in times]
        assert total.counts[:, item].tolist() == [parts.count(part) for part in range(3)]
