"""Splits made by another tool, stored as a run's own are, so that one audit serves both."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rankgate.kernels import segments
from rankgate.kernels.cuts import DAWN, DUSK
from rankgate.kernels.events import PARTS, TEST, TRAIN, ItemTotals, first_events
from rankgate.spark_jobs import audit, by_user, vocabulary
from rankgate.spark_jobs.cluster import Parcels, add
from rankgate.spark_jobs.ingest import ingest, with_format
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.parts import read_part
from rankgate.spark_jobs.vocabulary import Vocabulary, read_vocabulary
from rankgate.store import Facts, Location, Table, arrays
from rankgate.store.arrays import view
from rankgate.store.layout import ITEMS, KEPT, Catalogue, Events


def ingest_part(job: Job, paths: tuple[str, ...]) -> list[Table]:
    log = job.config.log.model_copy(update={"path": paths})
    own = replace(job, config=with_format(job.config.model_copy(update={"log": log})))
    files = ingest(own)
    held = job.store.root.map(lambda file: not file.reused or job.store.hold(file), files)
    pruned = {file.key for file, stored in zip(files, held, strict=True) if not stored}
    return ingest(own, needed=pruned) if pruned else files


def store_splits(job: Job, files: Mapping[str, list[Table]]) -> Table:
    """Nothing is filtered, but rows of one part that agree in user, item and time are one event."""
    pieces = [
        (PARTS.index(part), file.folder / piece["file"], piece["rows"])
        for part, own in files.items()
        for file in own
        for piece in file.facts["parts"]
    ]
    shards = by_user.shard_count(sum(rows for *_, rows in pieces), job.config.spark.shards)
    kept = {KEPT + name: pa.string() for name in job.config.log.keep}
    schema = pa.schema({"item": pa.int32(), "time": pa.int64(), "part": pa.int8(), **kept})

    def write(folder: Location) -> Facts:
        found = vocabulary.collect(
            job.cluster,
            pieces,
            ["item"],
            lambda piece, name: arrays.read(piece[1])[name].dictionary,
        )
        vocabulary.refuse_two_spellings(found["item"])
        items = Vocabulary.of(found["item"])
        items.write(folder / ITEMS)
        size = len(items)

        def receive(run: Iterator[tuple[int, list[pa.Buffer]]]) -> tuple[Facts, ItemTotals]:
            facts, totals = Facts(), ItemTotals.empty(size)
            for shard, parcels in run:
                facts = add(facts, _write(folder, shard, by_user.gather(parcels, schema), totals))
            return facts, totals

        sent = job.cluster.scatter(pieces, lambda piece: _send(folder, shards, *piece[:2]), shards)
        facts, totals = job.cluster.exchange_runs(sent, shards, receive)
        counts, first_times = totals.counts, totals.first_times
        unknown = pa.nulls(len(items), pa.string())
        paths, ids = pa.nulls(len(items), pa.list_(pa.string())), items.texts.cast("string")
        Catalogue(
            ids, items.keys, counts, first_times, paths, unknown.dictionary_encode(), {}
        ).write(folder)
        return {
            **facts,
            "shards": shards,
            "items": int(np.count_nonzero(counts.sum(0))),
            "cold_item_events": int(counts[TEST][counts[TRAIN] == 0].sum()),
            "first": np.min(facts["first"], 0).tolist(),
            "last": np.max(facts["last"], 0).tolist(),
        }

    keys = {part: sorted(file.key for file in own) for part, own in files.items()}
    return job.store.table("split", (keys, shards), write)


def _send(folder: Location, shards: int, part: int, file: Location) -> Parcels:
    batch, _, clicks = read_part(file)
    rows = batch.filter(clicks)
    columns = {
        "item": read_vocabulary(folder / ITEMS).codes(rows["item"]),
        "time": rows["time"],
        "part": np.full(len(rows), part, np.int8),
    }
    columns |= {name: own.cast(pa.string()) for name, own in arrays.prefixed(rows, KEPT).items()}
    return by_user.scatter(rows["user"], columns, shards)


def _write(folder: Location, number: int, shard: by_user.Gathered, totals: ItemTotals) -> Facts:
    keys = (view(shard.rows[name]) for name in ("time", "part", "item"))
    distinct = segments.sort_within(shard.offsets, shard.order, *keys)
    rows = shard.rows.take(shard.order)
    items, times, parts = (view(rows[name]) for name in ("item", "time", "part"))
    kept = arrays.prefixed(rows, KEPT)
    events = Events(shard.users, shard.keys, shard.offsets, items, times, parts, kept)
    events = events.where(distinct)
    events.write(folder, number)
    totals.count(events.items, events.times, events.parts)

    owner, test = segments.owners(events.offsets), events.parts == TEST
    trained = segments.counts_within(events.offsets, events.parts == TRAIN) > 0
    first = first_events(events.offsets, events.items, events.times, len(totals.rows), False)
    tied = ~segments.changes(owner, events.times) & segments.changes(events.parts)
    by_part = [events.times[events.parts == part] for part in range(len(PARTS))]
    return {
        "users": len(events.keys),
        "doubled_rows": len(rows) - len(events.items),
        "cold_user_events": int((test & ~trained[owner]).sum()),
        "repeat_events": int((test & ~first).sum()),
        "tied_targets": int((test & tied).sum()),
        "first": [[times.min(initial=DUSK) for times in by_part]],
        "last": [[times.max(initial=DAWN) for times in by_part]],
    }


def audit_splits(job: Job, split: Table, *, allow_ties: bool) -> Facts:
    """The cuts are not known, so parts that overlap are blamed on the side with fewer events."""
    first, last = split.facts["first"], split.facts["last"]
    parts, tie = range(len(PARTS)), int(allow_ties)
    if job.config.split.kind != "time":
        return _audited(job, split, None)
    ends = [(DAWN, min(first[part + 1 :], default=DUSK) + tie) for part in parts]
    starts = [(max(last[:part], default=DAWN) + 1 - tie, DUSK) for part in parts]
    facts = _audited(job, split, ends)
    if not facts["no_temporal_leakage"]["count"]:
        return facts
    return min(facts, _audited(job, split, starts), key=lambda f: f["no_temporal_leakage"]["count"])


def _audited(job: Job, split: Table, periods: list[tuple[int, int]] | None) -> Facts:
    promises = audit.Promises.of(job.config, periods, split.facts["first"][TEST])

    def requests(_: int, events: Events) -> Facts:
        return audit.count_requests(np.bincount(audit.due_requests(events, promises)[1]))

    inputs = promises, audit.state(split)
    return job.store.table(
        "facts", inputs, lambda _: audit.inspect_splits(job, split, promises, requests)
    ).facts
