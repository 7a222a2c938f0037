"""Metrics of rows that are already scored and labelled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankgate import readers
from rankgate.config.schema import Compare, Metrics
from rankgate.errors import InputError
from rankgate.kernels import hashing, segments
from rankgate.kernels.compiled import Array
from rankgate.measures import guard
from rankgate.measures.plan import Block, Plan
from rankgate.spark_jobs import by_user, vocabulary
from rankgate.spark_jobs.cluster import Batches, Cluster, Parcels, add, map_parcels
from rankgate.spark_jobs.metrics import measure, overall, sliced
from rankgate.spark_jobs.scored_input import Columns, Rows
from rankgate.spark_jobs.slices import MAX_SLICES, labels
from rankgate.store import Facts, Location, arrays
from rankgate.store.arrays import ragged, view
from rankgate.store.layout import narrowed, shard_file

_SHARD_ROWS = 3_000_000
_BLOCK_ROWS = 500_000


@dataclass(frozen=True)
class _Stored:
    """One view of the rows: the whole, or sliced by a column, which also cuts the lists."""

    shards: int
    folder: Location
    by: str | None
    values: pa.Array | None

    def _lists(self, shard: int, *scores: str) -> tuple[pa.RecordBatch, Array, Array, Array]:
        stored = arrays.read(shard_file(self.folder, shard))
        runs = stored.select(["user", "request", "label", *scores])
        codes = np.zeros(len(runs), np.int32)
        if self.values is not None:
            codes = view(
                pc.index_in(stored[f"by:{self.by}"], self.values).fill_null(len(self.values))
            )
            order = np.argsort(codes, kind="stable")
            runs, codes = by_user.take(runs, order), codes[order]
        users = view(runs["user"])
        firsts = np.flatnonzero(segments.changes(users, view(runs["request"]), codes))
        return (
            runs,
            users[firsts],
            codes[firsts],
            view(runs["label"].offsets)[np.append(firsts, len(runs))],
        )

    def lists(self, shard: int) -> tuple[Array, list[Array]]:
        _, users, codes, _ = self._lists(shard)
        return users, [codes]

    def blocks(self, shard: int, model: str, reading: str) -> Iterator[Block]:
        runs, _, _, offsets = self._lists(shard, f"score:{model}")
        clicked, scores = view(runs["label"].values), view(runs[f"score:{model}"].values)
        for first, last in segments.batches(offsets, _BLOCK_ROWS):
            start, stop = offsets[first], offsets[last]
            yield Block(
                offsets[first : last + 1] - start,
                np.flatnonzero(clicked[start:stop].view(bool)),
                scores[start:stop].astype(np.float64, copy=False),
            )

    def surprise(self) -> None:
        return None


def measure_rows(
    cluster: Cluster,
    rows: Rows,
    columns: Columns,
    settings: Metrics,
    rules: Compare,
    scratch: Location,
) -> Facts:
    count, parse = by_user.shard_count(rows.estimate, size=_SHARD_ROWS), rows.parse

    def send(batches: Batches) -> Parcels:
        yield from ((shard, b"") for shard in range(count))
        for parsed, source in parse(batches):
            readers.refuse_rejected(parsed, source)
            yield from _runs(parsed.rows, columns, count)

    def merge(left: Any, right: Any) -> Any:
        return add(left[0], right[0]), {
            name: vocabulary.distinct([own, right[1][name]]) for name, own in left[1].items()
        }

    counts, values = cluster.exchange(
        map_parcels(rows.frame, send),
        count,
        lambda shard, parcels: _store(scratch, columns, shard, parcels),
        merge,
    )
    if not (total := counts.pop("rows")):
        raise InputError("There are no rows to measure.")
    if missing := [
        f"{n:,} of {total:,} rows have no {name.removeprefix('score:')!r}"
        for name, n in counts.items()
        if n
    ]:
        raise InputError(f"{'; '.join(missing)}: the score is missing or NaN. Score every row.")

    def planned(by: str | None, texts: pa.Array | None) -> Plan:
        stored, cells = _Stored(count, scratch, by, texts), scratch / "cells"
        slices = [len(names[by]) if by else 1]
        return Plan(stored, columns.models, slices, settings, logged=True, scratch=cells)

    known = {by: values[by].cast(pa.string()).sort() for by in columns.by}
    names = {by: labels(by, known[by]) for by in known}
    whole = planned(None, None)
    estimates, tallies, curves = measure(cluster, whole, rules.baseline)
    result = overall(whole, estimates, tallies, None) | {"slices": {}, "curves": curves}
    for by in columns.by:
        plan = planned(by, known[by])
        result["slices"][by] = sliced(plan, measure(cluster, plan, rules.baseline)[0], 0, names[by])
    verdicts = guard.judge(result, rules)
    return {
        "format": 1,
        "status": guard.status({}, verdicts),
        **result,
        "guard": verdicts,
        "notes": [],
    }


def _runs(rows: pa.Table, columns: Columns, shards: int) -> Parcels:
    """Rows of a list mostly lie together, so ids cross the shuffle once per run and not per row."""
    ids = {
        name: arrays.whole(rows[name])
        for name in rows.schema.names
        if pa.types.is_dictionary(rows[name].type)
    }
    firsts = np.flatnonzero(
        segments.changes(*(view(own.indices.fill_null(-1)) for own in ids.values()))
    )
    offsets = np.append(firsts, len(rows))
    heads = {name: own.take(firsts) for name, own in ids.items()}
    runs: dict[str, Any] = {
        "request": hashing.text_keys(heads["request"])
        if "request" in heads
        else np.zeros(len(firsts), np.uint64),
        "label": ragged(offsets, arrays.whole(rows["label"])),
    }
    runs |= {
        name: ragged(offsets, narrowed(view(own.fill_null(math.nan))))
        for name, own in arrays.prefixed(rows, "score:").items()
    }
    runs |= {f"by:{name}": heads[f"by:{name}"].dictionary_decode() for name in columns.by}
    return by_user.scatter(heads["user"], runs, shards)


def _store(
    folder: Location, columns: Columns, shard: int, parcels: list[pa.Buffer]
) -> tuple[Facts, dict[str, pa.Array]]:
    gathered = by_user.gather(parcels, columns.shuffled)
    segments.sort_within(
        gathered.offsets, gathered.order, view(gathered.rows["request"]).view(np.int64)
    )
    runs = by_user.take(gathered.rows, gathered.order)
    stored = dict(zip(runs.schema.names, runs.columns, strict=True))
    arrays.write(shard_file(folder, shard), {"user": segments.owners(gathered.offsets), **stored})
    missing = {
        name: int(np.isnan(view(own.values)).sum())
        for name, own in arrays.prefixed(runs, "score:").items()
    }
    values = {
        name: vocabulary.distinct([runs[f"by:{name}"]])[: MAX_SLICES + 1] for name in columns.by
    }
    return {"rows": len(runs["label"].values), **missing}, values
