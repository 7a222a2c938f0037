"""The one shuffle of a log's rows: by user, in parcels of columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rankgate.kernels import segments
from rankgate.kernels.compiled import Array
from rankgate.kernels.hashing import shard_of, text_keys
from rankgate.store import arrays
from rankgate.store.arrays import ragged, view

SHARD_ROWS = 1_500_000


def shard_count(rows: int, chosen: int | None = None, size: int = SHARD_ROWS) -> int:
    """It follows from the rows alone, so that machines of any size can share stored tables.

    It is a power of two, so that it seldom changes from one night to the next.
    """
    if chosen:
        return chosen
    if rows > 4 * size:
        return 1 << math.ceil(math.log2(rows / size))
    return 1 if rows < size // 8 else 2 if rows < size else 4


def take(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    """Lists, which hold numbers and no nulls, are copied whole: Arrow would go value by value."""
    columns = [
        ragged(*segments.pick(view(column.offsets), view(column.values), rows))
        if pa.types.is_large_list(column.type)
        else column.take(rows)
        for column in batch.columns
    ]
    return pa.record_batch(columns, batch.schema)


def scatter(
    user: pa.DictionaryArray, columns: Mapping[str, Any], shards: int, keys: Array | None = None
) -> Iterator[tuple[int, pa.Buffer]]:
    """Cut rows into a parcel per shard, each with its own users' ids once."""
    home = shard_of(text_keys(user.dictionary) if keys is None else keys, shards).astype(np.int32)
    first_user, users = segments.group(home, shards)
    local = np.empty(len(users), np.int32)
    local[users] = np.arange(len(users)) - first_user[home[users]]
    codes = view(user.indices)
    first_row, rows = segments.group(segments.look_up(home, codes), shards)
    batch = pa.record_batch({"user": segments.look_up(local, codes), **columns})
    for shard in np.flatnonzero(np.diff(first_row)).tolist():
        some = take(batch, rows[first_row[shard] : first_row[shard + 1]])
        names = user.dictionary.take(users[first_user[shard] : first_user[shard + 1]])
        own = pa.DictionaryArray.from_arrays(some["user"], names, safe=False)
        yield shard, arrays.pack(some.set_column(0, "user", own))


@dataclass(frozen=True)
class Gathered:
    """A shard's rows. `order` lists them user by user, and `offsets` cuts it."""

    users: pa.Array
    keys: Array
    user_of_row: Array
    offsets: Array
    order: Array
    rows: pa.RecordBatch


def gather(
    parcels: Sequence[pa.Buffer], schema: pa.Schema, held: Sequence[pa.RecordBatch] = ()
) -> Gathered:
    """Join parcels, after any rows already held.

    Beside the user, their columns are `schema`. One is widened if a parcel holds wider numbers.
    """
    batches = [*held, *arrays.unpack(parcels)]
    names = [batch["user"].dictionary for batch in batches]
    encoded = pa.chunked_array(names, pa.string()).combine_chunks().dictionary_encode()
    keys = text_keys(encoded.dictionary)
    by_key = np.argsort(keys)
    rank = np.empty(len(keys), np.int32)
    rank[by_key] = np.arange(len(keys))
    codes = np.split(rank[view(encoded.indices)], np.cumsum([len(some) for some in names]))
    of_rows = map(segments.look_up, codes, (view(batch["user"].indices) for batch in batches))
    user = np.concatenate([rank[:0], *of_rows])
    tables = [pa.Table.from_batches([batch.select(schema.names)]) for batch in batches]
    table = pa.concat_tables([schema.empty_table(), *tables], promote_options="permissive")
    rows = pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)
    users = encoded.dictionary.take(by_key)
    return Gathered(users, keys[by_key], user, *segments.group(user, len(keys)), rows)
