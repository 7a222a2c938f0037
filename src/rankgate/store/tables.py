"""The store's stage tables: immutable folders of Arrow files, each under a fingerprint."""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from rankgate.errors import ConfigError
from rankgate.store.location import Location

FORMAT = 1
# Part of every fingerprint. Raise a stage's number when its output changes for the same input.
STAGE_VERSIONS = {
    "ingest": 2, "items": 1, "events": 2, "core": 1, "split": 1, "requests": 1,
    "facts": 2, "model": 1, "scores": 1, "metrics": 1,
}  # fmt: skip

DAY = 86_400
REMEMBERED_DAYS = 90  # the facts of a pruned file that no run has asked about

Facts = dict[str, Any]


def fingerprint(*inputs: Any) -> str:
    text = json.dumps(to_jsonable_python(inputs, inf_nan_mode="strings"), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Table:
    """A stage's output. `facts` is the small summary that its manifest holds."""

    stage: str
    key: str
    folder: Location
    facts: Facts
    reused: bool = False


def mark_of(folder: Location) -> Location:
    """An empty file, rewritten whenever the folder is used."""
    return folder.parent / f"{folder.name}.used"


def memory_of(manifest: Location) -> Location:
    """Where a manifest's facts stay once its files are pruned."""
    return manifest.parent / manifest.name.replace(".json", ".memory")


class Store:
    """A writer fills a folder of its own, and commits by writing the manifest that names it."""

    def __init__(self, root: Location) -> None:
        self.root = root
        marker = root / "rankgate-store.json"
        try:
            if not marker.exists():
                marker.write_json({"format": FORMAT})
            found = marker.read_json()["format"]
        except OSError as error:
            raise ConfigError(f"Cannot use the store {root}: {error}") from None
        if found > FORMAT:
            raise ConfigError(
                f"The store {root} has format {found}, and this rankgate reads up to {FORMAT}. "
                "Upgrade rankgate, or set `store` to another folder."
            )

    def key(self, stage: str, *inputs: Any) -> str:
        return fingerprint(stage, STAGE_VERSIONS[stage], *inputs)

    def find(self, stage: str, key: str) -> Table | None:
        """The stored table, which from now on counts as used."""
        table = self._read(stage, key, self._manifest(stage, key))
        return table if table and self.hold(table) else None

    def recall(self, stage: str, key: str) -> Table | None:
        """A table for its facts alone. Its files may be gone, unless `hold` says otherwise."""
        manifest = self._manifest(stage, key)
        if table := self._read(stage, key, manifest):
            return table
        memory = memory_of(manifest)
        table = self._read(stage, key, memory)
        if table and time.time() - memory.modified() > REMEMBERED_DAYS / 3 * DAY:
            memory.write_json({"folder": table.folder.name, "facts": table.facts})
        return table

    def stored(self, stage: str) -> list[Table]:
        """All of a stage's tables. One must be held before its files are read."""
        names = [info.base_name for info in (self.root / "tables" / stage).listing()]
        keys = [name.removesuffix(".json") for name in names if name.endswith(".json")]
        tables = self.root.map(lambda key: self._read(stage, key, self._manifest(stage, key)), keys)
        return list(filter(None, tables))

    def hold(self, table: Table) -> bool:
        """Mark a table as used. If it is still stored after that, pruning will leave it."""
        mark_of(table.folder).write_bytes(b"")
        stored = self._read(table.stage, table.key, self._manifest(table.stage, table.key))
        return stored is not None and stored.folder == table.folder

    def begin(self, stage: str) -> Location:
        """A new folder, which no reader sees until it is committed."""
        folder = self.root / "tables" / stage / uuid.uuid4().hex
        mark_of(folder).write_bytes(b"")
        return folder

    def commit(self, stage: str, key: str, folder: Location, facts: Facts) -> Table:
        self._manifest(stage, key).write_json({"folder": folder.name, "facts": facts})
        return Table(stage, key, folder, facts)

    def table(self, stage: str, inputs: Any, write: Callable[[Location], Facts]) -> Table:
        """The stage's table for these inputs, written now unless the store has it."""
        key = self.key(stage, inputs)
        if found := self.find(stage, key):
            return found
        with self.drafting(stage) as folder:
            return self.commit(stage, key, folder, write(folder))

    @contextmanager
    def drafting(self, stage: str) -> Iterator[Location]:
        """A new folder that is removed if its writer fails."""
        folder = self.begin(stage)
        try:
            yield folder
        except BaseException:
            with suppress(OSError):
                folder.delete()
                mark_of(folder).delete()
            raise

    def _read(self, stage: str, key: str, manifest: Location) -> Table | None:
        try:
            content = manifest.read_json()
        except FileNotFoundError:
            return None
        folder = self.root / "tables" / stage / content["folder"]
        return Table(stage, key, folder, content["facts"], reused=True)

    def _manifest(self, stage: str, key: str) -> Location:
        return self.root / "tables" / stage / f"{key}.json"
