"""Files cut into pieces on the driver, and pieces read in tasks."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import pyarrow.parquet as pq

from rankgate.config.schema import Source
from rankgate.errors import InputError
from rankgate.readers import dialects
from rankgate.readers.columns import (
    NEVER_NULL,
    Wanted,
    check_same_columns,
    column_set,
    matched,
    resolved,
)
from rankgate.readers.conversion import Conversion, Parsed, Raw, reading
from rankgate.readers.datasets import dataset_of
from rankgate.readers.delimited import Delimited
from rankgate.readers.files import SourceFile, list_files
from rankgate.readers.jsonl import JsonLines
from rankgate.readers.parquet import Parquet, row_group_spans
from rankgate.readers.sparse import SparseFields
from rankgate.readers.streams import Stream, streams_of
from rankgate.readers.times import Clock

PIECE_BYTES = 32 << 20
_HEAD_BYTES = (1 << 15, 1 << 23)  # the longer head is read if the short one settles nothing
_COMPRESSION_RATIO = 4
Layout = Delimited | JsonLines | Parquet
T = TypeVar("T")


@dataclass(frozen=True)
class Piece:
    file: SourceFile
    size: int  # estimated bytes once uncompressed
    stream: Stream
    layout: Layout | None = None  # None for an empty file
    conversion: Conversion | None = None
    span: tuple[int, int] | None = None  # bytes, or row groups

    @property
    def names(self) -> tuple[str, ...]:
        """The file's columns as it spells them."""
        return self.layout.names if self.layout else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return () if isinstance(self.layout, JsonLines) else column_set(self.names)

    @property
    def found(self) -> dict[str, str]:
        """The file's own name for each wanted column that it has."""
        return dict(self.conversion.found) if self.conversion else {}

    def raw(self, sources: Sequence[str], size: int = 2 * PIECE_BYTES) -> Iterator[Raw]:
        if self.layout:
            size = size if self.span else min(size, PIECE_BYTES)
            with reading(str(self.stream)):
                yield from self.layout.read(self.stream, sources, self.span, size)


@dataclass(frozen=True)
class Planner:
    source: Source
    wanted: Wanted
    clock: Clock = field(default_factory=Clock)
    pad: bool = False
    of_items: bool = False
    piece_bytes: int = PIECE_BYTES

    def pieces(self, files: Sequence[SourceFile]) -> list[Piece]:
        """At least one piece for each file, so that empty files are accounted for."""
        planned = files[0].location.map(self._pieces_of, files) if files else ()
        return [piece for own in planned for piece in own]

    def _pieces_of(self, file: SourceFile) -> list[Piece]:
        with reading(str(file.location)):
            streams = streams_of(file.location, file.size, self.source.encoding)
            own = [piece for stream in streams for piece in self._cut(file, stream)]
        check_same_columns({str(piece.stream): piece.columns for piece in own})
        return own or [Piece(file, 0, Stream(file.location, 0))]

    def _cut(self, file: SourceFile, stream: Stream) -> list[Piece]:
        named_parquet = self.source.format == "parquet" or stream.file_name.endswith(".parquet")
        if stream.container == "parquet" or (named_parquet and stream.size):
            return _patiently(lambda size: self._cut_parquet(file, stream, size))
        whole = _patiently(lambda size: self._sniff_text(file, stream, size))
        if not stream.splittable or not whole.layout:
            return [whole]
        count = max(round(stream.size / self.piece_bytes), 1)
        top = whole.layout.header_bytes if isinstance(whole.layout, Delimited) else 0
        inner = (stream.size * place // count for place in range(1, count))
        cuts = [0, *(cut for cut in inner if cut > top), stream.size]
        return [replace(whole, size=stop - at, span=(at, stop)) for at, stop in pairwise(cuts)]

    def _cut_parquet(self, file: SourceFile, stream: Stream, sample_bytes: int) -> list[Piece]:
        with stream.file() as handle:
            metadata = pq.read_metadata(handle)
        layout = Parquet.sniff(metadata)
        conversion = self._conversion(file, layout, str(stream))
        if source := conversion.time_source:
            sources = [source] if source in layout.names else conversion.sources
            sample = layout.read(stream, sources, None, sample_bytes)
            conversion = _tuned(conversion, sample, stream, sample_bytes)
        spans = row_group_spans(metadata, len(conversion.sources), self.piece_bytes)
        return [Piece(file, size, stream, layout, conversion, span) for span, size in spans]

    def _sniff_text(self, file: SourceFile, stream: Stream, sample_bytes: int) -> Piece:
        name, head = str(stream), stream.head(sample_bytes)
        size = stream.size * (1 if stream.container in (None, "zip") else _COMPRESSION_RATIO)
        if not head.strip():
            if len(head) > _HEAD_BYTES[-1]:
                raise InputError(f"{name} starts with megabytes of blank lines. Remove them.")
            return Piece(file, 0, stream)
        if head.count(b"\x00", 0, 512) * 8 > min(len(head), 512):
            raise InputError(
                f"{name} is neither Parquet nor text in {stream.encoding}. "
                'Set `encoding`, such as "utf-16" for Windows Unicode text, or unpack the file.'
            )
        layout: JsonLines | Delimited
        if self._is_json(head, stream):
            layout = JsonLines.sniff(head, literals=self.of_items)
            if not layout.names or re.match(rb"\s*\[", head):
                raise InputError(
                    f"{name} is not JSON lines. Write one whole object on each line, "
                    "as `jq -c '.[]'` does for an array."
                )
            layout = self._with_sparse_fields(layout, file, stream)
        else:
            dataset = dataset_of(self.source.format, stream.file_name)
            layouts = dataset.item_layouts if self.of_items else dataset.layouts
            layout = dialects.sniff(head, self.source, self.wanted, dataset, layouts, name)
        conversion = self._conversion(file, layout, name)
        if self.of_items and "category" not in conversion.found and sample_bytes == _HEAD_BYTES[0]:
            raise _UnsettledError
        if conversion.time_source:
            sample = layout.parse(iter([head]), conversion.sources, at_top=True)
            conversion = _tuned(conversion, sample, stream, sample_bytes)
        return Piece(file, size, stream, layout, conversion)

    def _is_json(self, head: bytes, stream: Stream) -> bool:
        if self.source.format in ("csv", "jsonl"):
            return self.source.format == "jsonl"
        named = re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", stream.file_name.lower())
        return bool(named or re.match(rb"""\s*(\[\s*)?\{\s*["']""", head))

    @cached_property
    def _sparse(self) -> SparseFields:
        return SparseFields(self.source)

    def _with_sparse_fields(self, layout: JsonLines, file: SourceFile, stream: Stream) -> JsonLines:
        present = matched(self.wanted, [*layout.names, *file.partitions])
        absent = {
            key: column
            for key, column in self.wanted.items()
            if key not in present and column.required and column.kind not in NEVER_NULL
        }
        later = self._sparse.find(absent, stream, literals=layout.literals)
        return replace(layout, types=layout.types | later)

    def _conversion(self, file: SourceFile, layout: Layout, name: str) -> Conversion:
        own = matched(self.wanted, layout.names)
        absent = {key: column for key, column in self.wanted.items() if key not in own}
        folders = matched(absent, list(file.partitions))
        constants = {key: file.partitions[key] for key in folders.values()}
        wanted = {key: column for key, column in self.wanted.items() if key not in folders}
        found = resolved(wanted, layout.names, name) | folders
        text = layout if isinstance(layout, Delimited) else Delimited(",", ())
        clock = replace(self.clock, decimal_comma=text.delimiter == ";")
        return Conversion(self.wanted, found, clock, constants, text.padded, self.pad)


def plan_table(paths: Sequence[str], wanted: Wanted, *, encoding: str = "utf-8") -> list[Piece]:
    """Pieces of any table with a header. All of its files must have the same wanted columns."""
    source = Source(path=tuple(map(str, paths)), encoding=encoding)
    pieces = Planner(source, wanted).pieces(list_files(source))
    check_same_columns({str(piece.stream): list(piece.found) for piece in pieces})
    return pieces


def read_table(piece: Piece) -> Iterator[Parsed]:
    if piece.conversion:
        with reading(str(piece.stream)):
            for raw in piece.raw(piece.conversion.sources):
                parsed = piece.conversion(raw)
                if parsed.rows.num_rows or parsed.rejected.num_rows:
                    yield parsed


class _UnsettledError(InputError):
    """The short head of a file was not enough."""


def _tuned(conversion: Conversion, raws: Iterator[Raw], stream: Stream, size: int) -> Conversion:
    sample = next((raw.table for raw in raws if raw.table.num_rows), None)
    if sample is not None and conversion.has_times(sample):
        return conversion.tuned(sample, str(stream))
    if size == _HEAD_BYTES[0]:
        raise _UnsettledError
    return conversion


def _patiently(attempt: Callable[[int], T]) -> T:
    try:
        return attempt(_HEAD_BYTES[0])
    except InputError:
        return attempt(_HEAD_BYTES[1])
