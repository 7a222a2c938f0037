"""The k-core: the largest set of events in which every user and every item has enough."""

import numpy as np

from rankgate.kernels.compiled import Array, kernel, prefetch
from rankgate.kernels.events import soon
from rankgate.kernels.segments import group, owners


def peel(offsets: Array, items: Array, counts: Array, min_user: int, min_item: int) -> Array:
    """Remove users and items until nothing changes, in linear time; return the items' counts.

    `offsets` cuts `items` by user. `counts` is each item's events among all users. If those given
    are all the users, the items with a count above zero are the core's. If they are only some,
    every item removed is still certain to be outside the core.
    """
    item_offsets, order = group(items, len(counts))
    counts = counts.astype(np.int64)
    items = np.require(items, np.int32, ["C", "W"])
    _peel(offsets, items, item_offsets, owners(offsets)[order], counts, min_user, min_item)
    counts[counts < min_item] = 0
    return counts


@kernel
def _peel(
    offsets: Array,
    items: Array,
    item_offsets: Array,
    users: Array,
    counts: Array,
    min_user: int,
    min_item: int,
) -> None:
    left = np.zeros(len(offsets) - 1, np.int64)
    leaving = np.empty(len(left), np.int64)
    waiting = 0
    for user in range(len(left)):
        for item in items[offsets[user] : offsets[user + 1]]:
            left[user] += counts[item] >= min_item
        if left[user] < min_user:
            leaving[waiting] = user
            waiting += 1
    while waiting:
        waiting -= 1
        user = leaving[waiting]
        for item in items[offsets[user] : offsets[user + 1]]:
            counts[item] -= 1
            if counts[item] != min_item - 1:
                continue
            for other in users[item_offsets[item] : item_offsets[item + 1]]:
                left[other] -= 1
                if left[other] == min_user - 1:
                    leaving[waiting] = other
                    waiting += 1


@kernel
def survivors(offsets: Array, stops: Array, items: Array, live: Array, min_user: int) -> Array:
    """Each user's events on live items before that user's stop, or 0 if too few."""
    left = np.zeros(len(stops), np.int64)
    for user in range(len(stops)):
        count = 0
        for item in items[offsets[user] : stops[user]]:
            count += live[np.uint32(item)]
        left[user] = count * (count >= min_user)
    return left


@kernel
def count_items(offsets: Array, stops: Array, items: Array, left: Array, counts: Array) -> None:
    """Add to each item its events before the stops of the users who have any `left`."""
    for user in range(len(stops)):
        if left[user]:
            for at in range(offsets[user], stops[user]):
                prefetch(counts, soon(items, at))
                counts[np.uint32(items[at])] += 1
