"""A file or folder on any file system that pyarrow reaches."""

import functools
import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeVar

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem

from rankgate.config.redaction import without_secrets
from rankgate.errors import ConfigError

_URI = re.compile(r"(\w+)://([^/?]*)(.*?)(\?\w+=.*)?")
_UPLOAD_BYTES = 16 << 20
_REQUESTS_AT_ONCE = 24  # pyarrow keeps 25 connections to S3
U = TypeVar("U")
R = TypeVar("R")


@functools.cache
def _file_system(root: str) -> FileSystem:
    if not root:
        return LocalFileSystem()
    # With this, a small object is written in one request instead of three.
    option = f"{'&' if '?' in root else '?'}allow_delayed_open=true" * root.startswith("s3:")
    try:
        return FileSystem.from_uri(root + option)[0]
    except (pa.ArrowException, OSError) as error:
        raise ConfigError(without_secrets(f"Cannot open {root}: {error}")) from None


@dataclass(frozen=True, order=True)
class Location:
    """Cheap to pickle: a Spark task opens the file system anew, with its own credentials."""

    path: str
    root: str = ""  # the URI that opens the file system; empty for local files

    @classmethod
    def of(cls, where: str | os.PathLike[str]) -> Self:
        match = _URI.fullmatch(str(where))
        if not match:
            return cls(os.path.normpath(Path(where).absolute()))
        scheme, host, path, query = match.groups("")
        if scheme == "file":
            return cls(path)
        scheme = "s3" if scheme == "s3a" else scheme
        bucket = host.rpartition("@")[2] if scheme in ("s3", "gs", "gcs") else ""
        return cls((bucket + path).rstrip("/"), f"{scheme}://{host}{query}")

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        """The location without credentials, for messages and results."""
        return f"{self.root.partition('://')[0]}://{self.path}" if self.root else self.path

    @property
    def uri(self) -> str:
        """What `Location.of` turns back into this location. It may hold credentials."""
        if not self.root:
            return self.path
        start, mark, query = self.root.partition("?")
        bucket = start.rpartition("@")[2].rpartition("/")[2]
        return f"{start}{self.path.removeprefix(bucket)}{mark}{query}"

    @property
    def fs(self) -> FileSystem:
        return _file_system(self.root)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Self:
        return replace(self, path=str(PurePosixPath(self.path).parent))

    def map(self, work: Callable[[U], R], units: Iterable[U]) -> Iterator[R]:
        """`map`, for work that waits on this file system. Results and errors come in order.

        An object store answers slowly, but many requests at a time.
        """
        if self.root:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                yield from pool.map(work, units)
        else:
            yield from map(work, units)

    def info(self) -> FileInfo:
        return self.fs.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != FileType.NotFound)

    def modified(self) -> float:
        """In Unix seconds; 0 if there is no such file."""
        return float((self.info().mtime_ns or 0) / 1e9)

    def listing(self, *, recursive: bool = False) -> list[FileInfo]:
        selector = FileSelector(self.path, allow_not_found=True, recursive=recursive)
        try:
            found = self.fs.get_file_info(selector)
        except FileNotFoundError:  # Arrow fails on a folder that is made while it looks for it
            found = self.fs.get_file_info(selector)
        return sorted(found, key=lambda info: info.path)

    def read_bytes(self) -> bytes:
        while True:
            with self._present(), self.fs.open_input_stream(self.path, compression=None) as stream:
                content = bytes(stream.read())
            # An object store is asked for the size and then for that many bytes, so a file that
            # is replaced in between comes back cut short.
            if not self.root or len(content) == self.info().size:
                return content

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """A stream to a file that appears whole or not at all."""
        if self.root.startswith(("s3:", "gs:", "gcs:")):  # an upload is visible only once closed
            # pyarrow cannot abort an upload, and completes one that is dropped. So it starts last.
            with tempfile.TemporaryFile() as spool:
                yield pa.PythonFile(spool, mode="w")
                spool.seek(0)
                with self.fs.open_output_stream(self.path, compression=None) as stream:
                    while block := spool.read(_UPLOAD_BYTES):
                        stream.write(block)
            return
        self.fs.create_dir(self.parent.path)
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}.draft"
        try:
            with self.fs.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            draft.move(self)
        except BaseException:
            draft.delete()
            raise

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as stream:
            stream.write(data)

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, allow_nan=False).encode())

    def move(self, to: Self) -> None:
        with self._present():
            self.fs.move(self.path, to.path)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            if self.info().type == FileType.Directory:
                self.fs.delete_dir(self.path)
            else:
                self.fs.delete_file(self.path)

    @contextmanager
    def _present(self) -> Iterator[None]:
        """S3 reports an object that goes between two requests as a plain OSError."""
        try:
            yield
        except OSError as error:
            if self.root and type(error) is OSError and not self.exists():
                raise FileNotFoundError(str(self)) from error
            raise
