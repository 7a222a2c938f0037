"""The Parquet export again as the text files that other libraries read."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankgate.errors import InputError
from rankgate.kernels import segments
from rankgate.store import Location, arrays
from rankgate.store.arrays import view

FOLDERS = ("recbole", "recommenders")
_NAMES = {"train": "train", "validation": "valid", "test": "test"}
_NO_CATEGORY = "default_cat"  # Recommenders' own name for an unknown category
_EVENTS_AT_ONCE = 1_000_000


def convert(format: str, export: Location, parts: Sequence[str]) -> None:
    to = export / format
    for part in parts:
        if format == "recbole":
            header = "user_id:token\titem_id:token\ttimestamp:float"
            lines = map(_interactions, _read(export / part / "events"))
            _write_lines(to / f"recbole.{_NAMES[part]}.inter", header, lines)
        elif (export / part / "requests").exists():
            _write_lines(
                to / f"{_NAMES[part]}_data", None, _sequences(export / part, part == "train")
            )
    if format == "recbole":
        items = (
            [_field(b["item"]), _field(b["category"].fill_null(""))]
            for b in _read(export / "items")
        )
        _write_lines(to / "recbole.item", "item_id:token\tcategory:token", items)


def _read(folder: Location) -> Iterator[pa.RecordBatch]:
    for info in folder.listing():
        with folder.fs.open_input_file(info.path) as file:
            yield from pq.ParquetFile(file).iter_batches(
                2_000 if folder.name == "requests" else 500_000
            )


def _field(texts: pa.Array, separators: str = '\t\r\n"') -> pa.Array:
    """Neither format can quote, so an id that holds a separator would silently shift columns."""
    data = bytes(texts.buffers()[2] or b"")  # searching all at once is many times faster
    if any(mark in data for mark in separators.encode()) and (
        odd := texts.filter(pc.match_substring_regex(texts, f"[{separators}]"))
    ):
        raise InputError(
            f"{odd[0].as_py()!r} holds a character that this format cannot. Export as Parquet."
        )
    return texts


def _seconds(times: pa.Array) -> pa.Array:
    micros = view(times.cast(pa.int64()))
    whole = pa.array(micros // 10**6).cast(pa.string())
    if not (rest := micros % 10**6).any():
        return whole
    fraction = pc.utf8_lpad(pa.array(rest).cast(pa.string()), 6, "0")
    return pc.if_else(rest == 0, whole, pc.binary_join_element_wise(whole, fraction, "."))


def _interactions(events: pa.RecordBatch) -> list[pa.Array]:
    return [_field(events["user"]), _field(events["item"]), _seconds(events["timestamp"])]


def _categories(requests: pa.RecordBatch, items: str, field: str) -> pa.Array:
    if field in requests.schema.names:
        return requests[field].flatten().fill_null(_NO_CATEGORY)
    return pa.repeat(_NO_CATEGORY, len(requests[items].flatten()))


def _sequences(folder: Location, positives_only: bool) -> Iterator[list[pa.Array]]:
    """label, user, item, category, time, and the history's items, categories and times.

    A request's positive comes first, as Recommenders expects. It draws its own training negatives.
    """
    labels, held = (
        (view(batch["label"]) for batch in _read(folder / "labels")),
        np.empty(0, np.int8),
    )
    sizes: set[int] = set()
    for requests in _read(folder / "requests"):
        offsets = view(requests["candidates"].offsets).astype(np.int64)
        while len(held) < offsets[-1]:
            held = np.concatenate([held, next(labels)])
        label, held = held[: offsets[-1]], held[offsets[-1] :]
        owner = segments.owners(offsets)
        sizes.update(np.unique(np.diff(offsets)).tolist())
        if not positives_only and (len(sizes) > 1 or label.sum() != len(requests)):
            raise InputError(
                f"Recommenders reads {folder.name} lines in groups of one size with one click, and "
                "these requests differ. Ask for fewer negatives, sampled, or export as Parquet."
            )
        order = np.flatnonzero(label) if positives_only else np.lexsort((-label, owner))

        past = (
            requests["history"].flatten(),
            _categories(requests, "history", "history_categories"),
            _seconds(requests["history_timestamps"].flatten()),
        )
        joined = [
            pc.binary_join(
                pa.ListArray.from_arrays(requests["history"].offsets, _field(own, ",\t\r\n")), ","
            )
            for own in past
        ]
        categories = _categories(requests, "candidates", "candidate_categories")
        # Every line repeats its request's history.
        events = np.diff(view(requests["history"].offsets)).astype(np.int64)[owner[order]]
        for start, stop in segments.batches(segments.offsets_of(events), _EVENTS_AT_ONCE):
            rows = order[start:stop]
            yield [
                pa.array(label[rows]).cast(pa.string()),
                _field(requests["user"].take(owner[rows]), "\t\r\n"),
                _field(requests["candidates"].flatten().take(rows), "\t\r\n"),
                _field(categories.take(rows), "\t\r\n"),
                _seconds(requests["timestamp"].take(owner[rows])),
                *(column.take(owner[rows]) for column in joined),
            ]


def _write_lines(file: Location, header: str | None, batches: Iterable[list[pa.Array]]) -> None:
    with file.writing() as stream:
        stream.write(f"{header}\n".encode() if header else b"")
        for columns in batches:
            lines = pc.binary_join_element_wise(
                pc.binary_join_element_wise(*columns, "\t"), "", "\n"
            )
            stream.write(
                pc.binary_join(arrays.ragged(np.array([0, len(lines)]), lines), "")[0].as_buffer()
            )
