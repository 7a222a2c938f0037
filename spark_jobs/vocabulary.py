"""Dense integer codes for text ids."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankgate.errors import InputError
from rankgate.kernels.compiled import Array
from rankgate.kernels.hashing import distinct_by_key, text_keys
from rankgate.kernels.segments import look_up, search
from rankgate.spark_jobs.cluster import Cluster
from rankgate.store import Location, arrays
from rankgate.store.arrays import view

U = TypeVar("U")
_TWINS = 10  # fewer may be real names, such as the versions 2 and 2.0


@dataclass(frozen=True)
class Vocabulary:
    """Distinct texts in the order of their keys. A text's code is its position."""

    texts: pa.Array
    keys: Array
    salt: int

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        """Of large strings, which may repeat."""
        rows, keys, salt = distinct_by_key(texts)
        return cls(texts.take(rows), keys, salt)

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, texts: pa.Array) -> Array:
        """The code of each text, all of which must be in the vocabulary."""
        codes = np.zeros(len(texts), np.int64)
        if len(self):
            search(self.keys, text_keys(texts, self.salt), codes)
        return codes.astype(np.int32)

    def codes(self, column: pa.DictionaryArray) -> Array:
        """As `find`, with -1 for a null."""
        indices = column.indices.fill_null(-1) if column.null_count else column.indices
        return look_up(np.append(self.find(column.dictionary), np.int32(-1)), view(indices))

    def write(self, file: Location) -> None:
        salts = np.full(len(self), self.salt, np.uint8)
        arrays.write(file, {"text": self.texts, "key": self.keys, "salt": salts})


@functools.lru_cache(maxsize=4)
def read_vocabulary(file: Location) -> Vocabulary:
    batch = arrays.read(file)
    return Vocabulary(batch["text"], view(batch["key"]), batch["salt"][0].as_py() if batch else 0)


def refuse_two_spellings(items: pa.Array) -> None:
    """pandas writes whole ids as 7.0 once one is missing, and that file's items would look new."""
    floats = items.filter(pc.ends_with(items, ".0"))
    if len(floats) < _TWINS:
        return
    twins = items.filter(pc.is_in(items, pc.utf8_slice_codeunits(floats, 0, -2)))
    twins = twins.filter(pc.ascii_is_decimal(twins))
    if len(twins) >= _TWINS:
        example = pc.min(twins).as_py()
        raise InputError(
            f"{len(twins):,} items are written in two ways, such as {example} and {example}.0. "
            "Write the ids as integers or text in every file."
        )


def distinct(columns: Iterable[pa.Array]) -> pa.Array:
    """The distinct texts of many columns, holding at most a few times that many at once."""
    held = [pa.array([], pa.large_string())]
    size = 0
    for column in columns:
        held.append(column.drop_null().cast(pa.large_string()))
        size += len(column)
        if size > 3 * len(held[0]) + 4_000_000:
            held, size = [Vocabulary.of(pa.concat_arrays(held)).texts], 0
    return Vocabulary.of(pa.concat_arrays(held)).texts


def collect(
    cluster: Cluster, units: Sequence[U], names: list[str], texts: Callable[[U, str], pa.Array]
) -> dict[str, pa.Array]:
    """For each name, the distinct texts that any unit has under it."""
    if not units or not names:
        return {name: distinct([]) for name in names}
    return cluster.fold_runs(
        units,
        lambda run: {name: distinct(texts(unit, name) for unit in run) for name in names},
        lambda left, right: {name: distinct([left[name], right[name]]) for name in names},
    )
