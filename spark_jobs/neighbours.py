"""Training `item-knn` and `markov`: each item's strongest neighbours in the training part."""

import functools

import numpy as np
import pyarrow as pa

from rankgate.kernels import segments
from rankgate.kernels.compiled import Array
from rankgate.kernels.events import TRAIN
from rankgate.kernels.neighbours import (
    Counters,
    make_counters,
    positions_within,
    spaced,
    strongest,
    surroundings,
)
from rankgate.scorers.builtin import NEIGHBOURHOODS, NEIGHBOURS
from rankgate.spark_jobs.by_user import shard_count
from rankgate.spark_jobs.job import Job
from rankgate.store import Facts, Location, Table, arrays
from rankgate.store.layout import Events, read_catalogue, shard_file

_RANGE_EVENTS = 4_000_000


def train_neighbours(job: Job, split: Table, name: str) -> Table:
    rule, source = NEIGHBOURHOODS[name], split.folder

    def write(folder: Location) -> Facts:
        # A task finishes a range of items, and the ranges have about as many events each. It needs
        # the stretches of users' events that lie around its own items. Those are many times the
        # events, so they go through files and not through the JVM.
        shards, scratch = range(split.facts["shards"]), folder / "stretches"
        before = segments.offsets_of(read_catalogue(source).counts[TRAIN])
        ranges, gap = shard_count(int(before[-1]), size=_RANGE_EVENTS), len(before) - 1
        edges = np.append(before.searchsorted(np.arange(ranges) * before[-1] / ranges), gap)

        def send(shard: int) -> tuple[()]:
            events = Events.read(source, shard)
            train = events.where(events.parts == TRAIN)
            row = spaced(train.offsets, train.items, max(rule.back, rule.forward), gap)
            homes = segments.look_up(_range_of(tuple(edges)), row)
            bounds, order = segments.group(homes, ranges + 1)
            with arrays.appending(shard_file(scratch, shard)) as append:
                for centres in np.split(order, bounds[1:-1])[:-1]:
                    near = surroundings(row, centres, rule.back, rule.forward)
                    append(pa.record_batch({"items": near}))
            return ()

        def receive(number: int) -> int:
            sent = (next(arrays.read_batches(shard_file(scratch, s), number)) for s in shards)
            row = np.concatenate([arrays.view(batch["items"]) for batch in sent])
            low, high = edges[number : number + 2].tolist()
            centres = positions_within(row, low, high)
            events, order = segments.group(row[centres] - low, high - low)
            counts = np.maximum(read_catalogue(source).counts[TRAIN, low:high], 1)
            offsets, items, weights = strongest(
                row,
                events,
                centres[order],
                (rule.back, rule.forward),
                counts**-rule.own_power,
                _counters(source, rule.other_power),
                NEIGHBOURS,
            )
            arrays.save(
                shard_file(folder, number), lengths=np.diff(offsets), items=items, weights=weights
            )
            return len(items)

        job.cluster.fold(shards, send)
        pairs = job.cluster.fold(range(ranges), receive)
        scratch.delete()
        return {"pairs": pairs}

    return job.store.table("model", (split.key, name), write)


@functools.lru_cache(maxsize=1)
def _range_of(edges: tuple[int, ...]) -> Array:
    """Each item's range. The gap, whose code is the last edge, has one of its own."""
    return segments.owners(np.array([*edges, edges[-1] + 1]))


@functools.lru_cache(maxsize=1)
def _counters(split: Location, power: float) -> Counters:
    return make_counters(np.maximum(read_catalogue(split).counts[TRAIN], 1) ** -power)
