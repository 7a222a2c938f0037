"""Kernels over each user's events in time order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankgate.kernels.compiled import Array, kernel, prefetch
from rankgate.kernels.segments import changes, owners, run_starts

TRAIN, VALIDATION, TEST = 0, 1, 2
PARTS = ("train", "validation", "test")


@kernel
def soon(items: Array, at: int) -> int:
    """The item that a loop meets about when a fetch from memory that starts now arrives."""
    return int(items[np.uint64(min(at + 24, len(items) - 1))])


@kernel
def first_events(offsets: Array, items: Array, times: Array, size: int, repeats: bool) -> Array:
    """Mask of each user's first event on an item or, with `repeats`, on an item at an instant."""
    keep = np.empty(len(items), np.bool_)
    latest = np.full(size, -1, np.int32)
    for user in range(len(offsets) - 1):
        for at in range(offsets[user], offsets[user + 1]):
            prefetch(latest, soon(items, at))
            before = latest[items[at]]
            keep[at] = before < offsets[user] or (repeats and times[before] != times[at])
            latest[items[at]] = at
    return keep


def parts_by_time(times: Array, validation_start: int, test_start: int) -> Array:
    """An event exactly on a cut belongs to the later part."""
    return np.asarray((times >= validation_start).astype(np.int8) + (times >= test_start))


def parts_by_last_item(offsets: Array, *, validation: bool) -> Array:
    parts = np.zeros(offsets[-1], np.int8)
    lengths = np.diff(offsets)
    parts[offsets[1:][lengths >= 1] - 1] = TEST
    if validation:
        parts[offsets[1:][lengths >= 2] - 2] = VALIDATION
    return parts


def history_ends(offsets: Array, times: Array, *, same_time: bool) -> Array:
    """For each event, the position before which its history lies."""
    if same_time:
        return np.arange(len(times))
    return run_starts(changes(owners(offsets), times))


@kernel
def events_before(offsets: Array, times: Array, users: Array, instants: Array) -> Array:
    """The position of each user's first event at or after an instant."""
    out = np.empty(len(users), np.int64)
    for i in range(len(users)):
        low, high = offsets[users[i]], offsets[users[i] + 1]
        while low < high:
            middle = (low + high) // 2
            if times[middle] < instants[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


@kernel
def widen_ranges(items: Array, values: Array, ranges: Array, met: Array) -> None:
    """Widen each item's lowest and highest value, and mark the values. A negative one is none."""
    for row in range(len(values)):
        prefetch(ranges, 2 * soon(items, row))
        if values[row] >= 0:
            ranges[items[row], 0] = min(ranges[items[row], 0], values[row])
            ranges[items[row], 1] = max(ranges[items[row], 1], values[row])
            met[values[row]] = True


@dataclass(frozen=True)
class ItemTotals:
    """Over any number of shards. A task fills one, so that a shard costs only its own events."""

    rows: Array  # for each item, its events in each part and then the time of its first

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(np.tile([0, 0, 0, 2**62], (size, 1)))

    @property
    def counts(self) -> Array:
        return self.rows[:, :-1].T

    @property
    def first_times(self) -> Array:
        return self.rows[:, -1]

    def count(self, items: Array, times: Array, parts: Array) -> None:
        _count(items, times, parts, self.rows)

    def __add__(self, other: Self) -> "ItemTotals":
        rows = self.rows + other.rows
        rows[:, -1] = np.minimum(self.first_times, other.first_times)
        return ItemTotals(rows)


@kernel
def _count(items: Array, times: Array, parts: Array, totals: Array) -> None:
    for row in range(len(items)):
        prefetch(totals, 4 * soon(items, row))
        totals[items[row], parts[row]] += 1
        totals[items[row], 3] = min(totals[items[row], 3], times[row])
