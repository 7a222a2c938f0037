"""From paths, folders, globs and URIs to a list of files."""

import datetime as dt
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from pyarrow import fs

from rankgate.config.schema import Source
from rankgate.errors import InputError
from rankgate.readers.columns import normalised
from rankgate.store import Location

# What writers and desktops leave beside data. Any other name that starts with "_" is data.
_MARKER = re.compile(
    r"\..*|~\$.*|.*\.crc|.*\._COPYING_|.*_\$folder\$|_(started|committed)_.*|_SUCCESS.*"
    r"|_(common_)?metadata|_spark_metadata|_temporary|__MACOSX|Thumbs\.db|desktop\.ini"
)
_TABLE_LOGS = frozenset({"_delta_log", ".hoodie"})
_DATA = (fs.FileType.File, fs.FileType.NotFound)  # the second is a broken link
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class SourceFile:
    location: Location
    size: int
    modified: str
    identity: tuple[str | int, ...]
    partitions: dict[str, str] = field(hash=False)


def is_marker(relative_path: str) -> bool:
    return any(_MARKER.fullmatch(part) for part in relative_path.split("/"))


def list_files(
    source: Source,
    *,
    partition: str | None = None,
    days: tuple[dt.date | None, dt.date | None] = (None, None),
) -> list[SourceFile]:
    """Each file once, in order of path; with `partition`, only those of `days`, ends included."""
    files: dict[object, SourceFile] = {}
    for path in source.path:
        base = Location.of(path)
        try:
            matched = base.map(functools.partial(_files_in, base), _matches(base))
            infos = [info for own in matched for info in own]
            for info in infos:
                file = _described(replace(base, path=info.path), info)
                if partition is None or _is_within(day_of(file, partition), days):
                    if info.type == fs.FileType.NotFound:
                        raise InputError(
                            f"{info.path} is a broken link. Restore what it led to, or remove it."
                        )
                    same = file.location if base.root else Path(info.path).resolve()
                    files.setdefault(same, file)
        except OSError as error:
            raise InputError(f"Cannot list {base}: {error}") from None
        if not infos:
            raise InputError(f"No file matches {base}. Check the path.")
    return sorted(files.values(), key=lambda file: file.location)


def _matches(base: Location) -> list[fs.FileInfo]:
    literal = base.info()
    if literal.type != fs.FileType.NotFound:
        return [literal]
    if not _WILDCARD.search(base.path):
        return []
    parents = _matches(base.parent)
    folders = [info.path for info in parents if not info.is_file]
    if base.name == "**":
        below = [
            info
            for folder in folders
            for info in _without_markers(replace(base, path=folder), recursive=True)
            if not info.is_file
        ]
        return [*base.fs.get_file_info(folders), *below]

    def within(folder: str) -> list[fs.FileInfo]:
        inside = replace(base, path=folder)
        if (named := (inside / base.name).info()).type != fs.FileType.NotFound:
            return [named]
        listed = _without_markers(inside, recursive=False)
        return [info for info in listed if fnmatchcase(info.base_name, base.name)]

    broken = [info for info in parents if info.type == fs.FileType.NotFound]
    return broken + [info for own in base.map(within, folders) for info in own]


def _files_in(base: Location, match: fs.FileInfo) -> list[fs.FileInfo]:
    if match.type in _DATA:
        return [match]
    if match.type == fs.FileType.Unknown:
        raise InputError(f"{match.path} is a pipe or a device. Save its rows to a file first.")
    folder = replace(base, path=match.path)
    return [info for info in _without_markers(folder, recursive=True) if info.type in _DATA]


def _without_markers(folder: Location, *, recursive: bool) -> Iterator[fs.FileInfo]:
    for info in [*folder.listing(recursive=recursive), *_broken_links(folder, recursive)]:
        if info.base_name in _TABLE_LOGS:
            raise InputError(
                f"{folder} is a Delta or Hudi table, whose files include deleted rows. "
                'Read it through the Spark catalogue, with format = "table".'
            )
        if not is_marker(info.path[len(folder.path) :]):
            yield info


def _broken_links(folder: Location, recursive: bool) -> Iterator[fs.FileInfo]:
    """Arrow's listing leaves these out, and a run would go on without their rows."""
    local = not folder.root and Path(folder.path).is_dir()
    for entry in list(os.scandir(folder.path)) if local else ():
        if entry.is_dir() and recursive:
            yield from _broken_links(folder / entry.name, recursive)
        elif entry.is_symlink() and not Path(entry).exists():
            yield fs.FileInfo(entry.path, fs.FileType.NotFound)


def _described(location: Location, info: fs.FileInfo) -> SourceFile:
    nanoseconds = info.mtime_ns or 0
    identity: tuple[str | int, ...] = (str(location), info.size, nanoseconds)
    if info.is_file and not location.root:  # a copy that keeps the other time still moves this
        identity += (Path(location.path).stat().st_ctime_ns,)
    folders = -1 if info.is_file else None  # a broken link may have led to a partition
    pairs = (folder.partition("=") for folder in location.path.split("/")[:folders])
    partitions = {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }
    modified = dt.datetime.fromtimestamp(nanoseconds // 10**9, dt.UTC).isoformat()
    return SourceFile(location, info.size, modified, identity, partitions)


def day_of(file: SourceFile, partition: str) -> dt.date:
    values = {normalised(key): value for key, value in file.partitions.items()}
    day = re.match(r"\d{4}-\d\d-\d\d|\d{8}", values.get(normalised(partition), ""))
    try:
        return dt.date.fromisoformat(day[0] if day else "")
    except ValueError:
        raise InputError(
            f"{file.location} is not in a folder named like {partition}=2024-05-31. "
            "Narrow log.path, or correct log.partition."
        ) from None


def _is_within(day: dt.date, days: tuple[dt.date | None, dt.date | None]) -> bool:
    return (days[0] or day) <= day <= (days[1] or day)
