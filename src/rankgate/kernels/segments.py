"""Ragged arrays: flat values, and offsets that cut them into one segment per user or request."""

import numpy as np

from rankgate.kernels.compiled import Array, kernel


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: Array) -> Array:
    """The segment that each value is in."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


@kernel
def look_up(table: Array, codes: Array) -> Array:
    """`table[codes]`, in a third of the time that NumPy takes with 32-bit codes."""
    out = np.empty(len(codes), table.dtype)
    for i in range(len(codes)):
        if not -len(table) <= codes[i] < len(table):
            raise IndexError("A code is not in its table.")
        out[i] = table[codes[i]]
    return out


def counts_within(offsets: Array, mask: Array) -> Array:
    """How many values of each segment the mask keeps."""
    return _counts_within(offsets, np.require(mask, bool, ["C", "W"]))


@kernel
def _counts_within(offsets: Array, mask: Array) -> Array:
    counts = np.zeros(len(offsets) - 1, np.int64)
    for segment in range(len(counts)):
        count = 0
        for kept in mask[offsets[segment] : offsets[segment + 1]]:
            count += kept
        counts[segment] = count
    return counts


def ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Offsets and positions of the ranges [start, stop) laid end to end."""
    offsets = offsets_of(stops - starts)
    return offsets, _ranges(starts.astype(np.int64), offsets)


@kernel
def _ranges(starts: Array, offsets: Array) -> Array:
    positions = np.empty(offsets[-1], np.int64)
    for segment in range(len(starts)):
        out = positions[offsets[segment] : offsets[segment + 1]]
        for i in range(len(out)):
            out[i] = starts[segment] + i
    return positions


def pick(offsets: Array, values: Array, chosen: Array) -> tuple[Array, Array]:
    """Offsets and values of the chosen segments, laid end to end."""
    starts = offsets[chosen]
    picked = offsets_of(offsets[chosen + 1] - starts)
    out = np.empty(picked[-1], values.dtype)
    _copy(values, starts, picked, out)
    return picked, out


@kernel
def _copy(values: Array, starts: Array, offsets: Array, out: Array) -> None:
    for segment in range(len(starts)):
        source, to = values[starts[segment] :], out[offsets[segment] : offsets[segment + 1]]
        for i in range(len(to)):
            to[i] = source[i]


def group(codes: Array, size: int) -> tuple[Array, Array]:
    """Offsets, and the stable order that brings equal codes in [0, size) together."""
    return _group(np.require(codes, np.int32, ["C", "W"]), size)


@kernel
def _group(codes: Array, size: int) -> tuple[Array, Array]:
    offsets = np.zeros(size + 2, np.int64)
    for code in codes:
        offsets[code + 2] += 1
    for code in range(size):
        offsets[code + 2] += offsets[code + 1]
    order = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        order[offsets[codes[row] + 1]] = row
        offsets[codes[row] + 1] += 1
    return offsets[:-1], order


def sort_within(offsets: Array, order: Array, *keys: Array) -> Array:
    """Sort each segment of `order` in place by the keys; mark where each run of equals opens."""
    opens = np.zeros(len(order) + 1, bool)
    opens[offsets] = True
    for key in keys:
        _refine(order, opens, np.require(key, np.int64, ["C", "W"]))
    return opens[:-1]


@kernel
def _refine(order: Array, opens: Array, key: Array) -> None:
    start = 0
    while start < len(order):
        stop, ascending = start + 1, True
        while not opens[stop]:
            ascending &= key[order[stop - 1]] <= key[order[stop]]
            stop += 1
        if not ascending:
            _merge_sort(order[start:stop], key)
        for at in range(start + 1, stop):
            opens[at] = key[order[at]] != key[order[at - 1]]
        start = stop


@kernel
def _merge_sort(rows: Array, key: Array) -> None:
    """Numba's own sorts take several seconds to compile."""
    size = len(rows)
    now, then = np.empty((size, 2), np.int64), np.empty((size, 2), np.int64)
    for i in range(size):
        now[i, 0], now[i, 1] = key[rows[i]], rows[i]
    width = 1
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            left, right = start, middle
            for out in range(start, stop):
                if left == middle or right == stop:
                    take_right = left == middle
                else:
                    take_right = now[right, 0] < now[left, 0]
                pick = right if take_right else left
                then[out, 0], then[out, 1] = now[pick, 0], now[pick, 1]
                right += take_right
                left += 1 - take_right
        now, then = then, now
        width *= 2
    for i in range(size):
        rows[i] = now[i, 1]


def float_order(values: Array) -> Array:
    """Integers that compare as the floats do."""
    bits = (values.astype(np.float64) + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    return np.asarray(bits ^ ((bits >> 63) & np.int64(2**63 - 1)))


def run_starts(opens: Array) -> Array:
    """For each value, the position at which its run opens."""
    return np.maximum.accumulate(np.where(opens, np.arange(len(opens)), 0))


def changes(*columns: Array) -> Array:
    """Where any column differs from the row before; the first row does."""
    opens = np.zeros(len(columns[0]), bool)
    opens[:1] = True
    for column in columns:
        opens[1:] |= column[1:] != column[:-1]
    return opens


def batches(offsets: Array, limit: int) -> list[tuple[int, int]]:
    """Consecutive ranges of whole segments, each of about `limit` values."""
    edges = np.flatnonzero(changes(offsets[:-1] // limit)).tolist()
    return list(zip(edges, [*edges[1:], len(offsets) - 1], strict=False))


@kernel
def add_rows(sums: Array, index: Array, rows: Array) -> None:
    for row in range(len(index)):
        for column in range(rows.shape[1]):
            sums[index[row], column] += rows[row, column]


def sum_rows(index: Array, rows: Array, size: int) -> Array:
    """Row i of the result is the sum of the rows whose index is i."""
    sums = np.zeros((size, rows.shape[1]))
    add_rows(sums, index, rows)
    return sums


@kernel
def search(ladder: Array, queries: Array, out: Array) -> None:
    """Count the values of a sorted, non-empty ladder that are below each query.

    Queries take each step together and without branches, so that their cache misses overlap.
    """
    for start in range(0, len(queries), 128):
        some, found = queries[start : start + 128], out[start : start + 128]
        for i in range(len(some)):
            found[i] = 0
        size = len(ladder)
        while size > 1:
            half = size // 2
            for i in range(len(some)):
                found[i] += half * (ladder[np.uint64(found[i] + half - 1)] < some[i])
            size -= half
        for i in range(len(some)):
            found[i] += ladder[np.uint64(found[i])] < some[i]
