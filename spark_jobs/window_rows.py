"""A window's rows on their way to their users' shards, with items and categories as codes.

They come from the ingested parts, through the shuffle, or from the same shard of an earlier table.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rankgate.kernels import hashing
from rankgate.kernels.segments import look_up
from rankgate.spark_jobs import by_user, vocabulary
from rankgate.spark_jobs.cluster import Cluster, Parcels
from rankgate.spark_jobs.overlap import Overlap, Spans, Unread, within
from rankgate.spark_jobs.parts import read_part
from rankgate.spark_jobs.vocabulary import Vocabulary, read_vocabulary
from rankgate.store import Location, arrays
from rankgate.store.arrays import view
from rankgate.store.layout import (
    CATEGORIES,
    IN_WINDOW,
    ITEMS,
    KEPT,
    LOGGED_SCORE,
    ROWS,
    shard_file,
)

_CODED = {"item": ITEMS, "category": CATEGORIES}
_RECODING = "recoding.arrow"  # from the earlier table's codes to this one's


def shuffled_columns(parsed: pa.Schema, logged: bool) -> pa.Schema:
    columns = {"item": pa.int32(), "time": pa.int64()}
    optional = {"category": pa.int32(), "order": pa.int64()}
    optional |= {name: pa.string() for name in parsed.names if name.startswith(KEPT)}
    if logged:
        optional |= {name: pa.float64() for name in parsed.names if name.startswith(LOGGED_SCORE)}
        optional |= {"label": pa.int8(), "request": pa.uint64()}
    return pa.schema(
        columns | {name: kind for name, kind in optional.items() if name in parsed.names}
    )


def write_vocabularies(
    cluster: Cluster, overlap: Overlap, folder: Location, schema: pa.Schema
) -> None:
    """They may hold more texts than the window does, but never grow from night to night."""
    found = vocabulary.collect(
        cluster,
        [part.file for part in overlap.unread],
        [name for name in _CODED if name in schema.names],
        lambda file, name: arrays.read(file)[name].dictionary,
    )
    recoding = {}
    for name, file in _CODED.items():
        texts = found.get(name, vocabulary.distinct([]))
        if overlap.earlier:
            used = arrays.load(overlap.earlier / IN_WINDOW)[name]
            known = read_vocabulary(overlap.earlier / file).texts.filter(used)
            texts = pa.concat_arrays([known, texts])
        own = Vocabulary.of(texts)
        own.write(folder / file)
        if overlap.earlier:
            recoding[name] = np.full(len(used) + 1, -1, np.int32)  # the last keeps a null's -1
            recoding[name][:-1][used] = own.find(known)
    if recoding:
        arrays.save(folder / _RECODING, **recoding)


@dataclass(frozen=True)
class WindowRows:
    folder: Location
    schema: pa.Schema  # of the columns beside the user
    start: int
    end: int
    user_sample: float
    seed: int
    shards: int
    logged: bool  # then the rows are all that were shown, and not the clicks alone
    earlier: Location | None
    standing: Spans

    def send(self, parts: list[Unread]) -> Parcels:
        rows = pa.Table.from_batches(self.folder.map(self._read, parts)).unify_dictionaries()
        columns = {}
        for field in self.schema:
            column = arrays.whole(rows[field.name])
            if field.name in _CODED:
                columns[field.name] = read_vocabulary(self.folder / _CODED[field.name]).codes(
                    column
                )
            elif field.name == "request":
                columns[field.name] = hashing.text_keys(column)
            else:
                columns[field.name] = column.cast(field.type)
        return by_user.scatter(arrays.whole(rows["user"]), columns, self.shards)

    def gather(self, shard: int, parcels: list[pa.Buffer]) -> by_user.Gathered:
        return by_user.gather(parcels, self.schema, list(self._carried(shard)))

    def _read(self, part: Unread) -> pa.RecordBatch:
        batch, used, clicks = read_part(part.file)
        times = view(batch["time"])
        keep = within(times, [(self.start, self.end)]) & ~within(times, part.held)
        keep &= used if self.logged else clicks
        if self.user_sample < 1:
            keys = hashing.text_keys(batch["user"].dictionary)
            sampled = hashing.in_sample(keys, self.user_sample, self.seed)
            keep &= sampled[view(batch["user"].indices)]
        return batch.select(["user", *self.schema.names]).filter(keep)

    def _carried(self, shard: int) -> Iterator[pa.RecordBatch]:
        if self.earlier:
            rows = arrays.read(shard_file(self.earlier, shard, ROWS))
            rows = rows.filter(within(view(rows["time"]), self.standing))
            for name, codes in arrays.load(self.folder / _RECODING).items():
                if name in rows.schema.names:
                    at = rows.schema.get_field_index(name)
                    rows = rows.set_column(at, name, pa.array(look_up(codes, view(rows[name]))))
            yield rows
