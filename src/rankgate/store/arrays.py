"""Arrow files, which a task maps into memory and uses as NumPy arrays without decoding."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankgate.store.location import Location

Array = NDArray[Any]
_FETCHED_WHOLE = 4 << 20  # from an object store, where Arrow would make six requests or more


@contextmanager
def appending(file: Location) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """A function that adds a batch to a new file. It must be called at least once."""
    with file.writing() as stream, ExitStack() as opened:
        writers: list[pa.ipc.RecordBatchFileWriter] = []

        def append(batch: pa.RecordBatch) -> None:
            if not writers:
                writers.append(opened.enter_context(pa.ipc.new_file(stream, batch.schema)))
            writers[0].write_batch(batch)

        yield append


def write(file: Location, columns: Mapping[str, Any]) -> None:
    with appending(file) as append:
        append(pa.record_batch({name: whole(column) for name, column in columns.items()}))


def read_batches(file: Location, first: int = 0, step: int = 1) -> Iterator[pa.RecordBatch]:
    source = file.fs.open_input_file(file.path) if file.root else pa.memory_map(file.path)
    small = file.root and source.size() <= _FETCHED_WHOLE
    reader = pa.ipc.open_file(source.read_buffer() if small else source)
    return (reader.get_batch(i) for i in range(first, reader.num_record_batches, step))


def read(file: Location) -> pa.RecordBatch:
    return next(read_batches(file))


def save(file: Location, **arrays: Array) -> None:
    """Arrays of any lengths and shapes, in one file."""
    lists = {name: ragged(np.array([0, a.size]), a.ravel()) for name, a in arrays.items()}
    shapes = {name: json.dumps(array.shape) for name, array in arrays.items()}
    with appending(file) as append:
        append(pa.record_batch(lists, metadata=shapes))


def load(file: Location) -> dict[str, Array]:
    batch = read(file)
    shapes = {name.decode(): json.loads(shape) for name, shape in batch.schema.metadata.items()}
    return {name: view(batch[name].values).reshape(shape) for name, shape in shapes.items()}


def whole(column: Any) -> Any:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


class _Memory:
    def __init__(self, array: Array) -> None:
        self.owner = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def view(column: pa.Array | pa.ChunkedArray) -> Array:
    """A column's own memory, which must not be written to.

    It is not flagged read-only, because Numba would compile each kernel again for every
    combination of read-only and writable arguments.
    """
    array = whole(column).to_numpy(zero_copy_only=False)
    return np.asarray(_Memory(array)) if len(array) else array.copy()


def ragged(offsets: Array, values: Array | pa.Array) -> pa.LargeListArray:
    return pa.LargeListArray.from_arrays(offsets, values)


def unragged(lists: pa.Array) -> tuple[Array, Array]:
    """Offsets from zero, and the flat values."""
    offsets = view(lists.offsets).astype(np.int64)
    return offsets - offsets[0], view(lists.flatten())


def prefixed(batch: pa.RecordBatch | pa.Table, prefix: str) -> dict[str, pa.Array]:
    """The columns whose names start with the prefix, under their full names."""
    return {name: whole(batch[name]) for name in batch.schema.names if name.startswith(prefix)}


def regrouped(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Consecutive batches as tables of at least `rows` rows, but for the last."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += len(batch)
        if size >= rows:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if size:
        yield pa.Table.from_batches(held)


def pack(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def unpack(parcels: Sequence[pa.Buffer]) -> list[pa.RecordBatch]:
    return [pa.ipc.open_stream(parcel).read_next_batch() for parcel in parcels]
