"""Fields of JSON lines that a file's head lacks: rare ones are found, and misspelt ones are not."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow.compute as pc

from rankgate.config.schema import Source
from rankgate.readers.columns import Column, Wanted, matched, normalised
from rankgate.readers.conversion import reading
from rankgate.readers.files import list_files
from rankgate.readers.jsonl import FieldTypes, JsonLines
from rankgate.readers.streams import Stream, lines_of, streams_of

_BLOCK_BYTES = 1 << 22


@dataclass
class SparseFields:
    """All of a source's files are searched, since one night's file may lack a rare field."""

    source: Source
    _found: FieldTypes = field(default_factory=dict)
    _sought: set[str] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)  # files are planned side by side

    def find(self, wanted: Wanted, near: Stream, *, literals: bool) -> FieldTypes:
        """The wanted fields that any line has. Each is sought once, up to its first line."""
        with self._lock:
            left = {key: column for key, column in wanted.items() if key not in self._sought}
            self._seek(left, near, literals)
            self._sought.update(wanted)
            return {own: self._found[own] for own in matched(wanted, list(self._found)).values()}

    def _seek(self, left: dict[str, Column], near: Stream, literals: bool) -> None:
        blocks = self._blocks(near)
        while left and (block := next(blocks, None)):
            lines = lines_of(block)
            for key, column in list(left.items()):
                pattern = "|".join(map(_as_key, column.names(key)))
                likely = lines.filter(pc.match_substring_regex(lines, pattern, ignore_case=True))
                for line in likely:  # the name may be that of a nested field
                    types = JsonLines.sniff(line.as_py().encode(), literals=literals).types
                    if own := matched({key: column}, list(types)).get(key):
                        self._found[own] = types[own]
                        del left[key]
                        break

    def _blocks(self, near: Stream) -> Iterator[bytes]:
        yield from near.blocks(_BLOCK_BYTES)
        for file in reversed(list_files(self.source)):
            with reading(str(file.location)):
                for stream in streams_of(file.location, file.size, self.source.encoding):
                    if stream.container != "parquet" and str(stream) != str(near):
                        yield from stream.blocks(_BLOCK_BYTES)


def _as_key(name: str) -> str:
    """A pattern for every spelling of the name as a key. JSON may escape all but ASCII words."""
    letters = re.sub(r"[^a-z0-9]+", "?", normalised(name))
    spelt = r"[\s_-]*".join(".*" if letter == "?" else letter for letter in letters)
    return rf"""["'][\s_#-]*{spelt}[\s_-]*["']\s*:"""
