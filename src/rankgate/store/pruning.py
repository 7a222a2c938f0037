"""Removing the stage tables that nobody has used lately, and what killed jobs left behind.

No lock is needed against a job that takes up a table meanwhile. The job marks the table as used
and then reads its manifest; pruning removes the manifest and then reads the mark. So either the job
finds no table and makes one, or pruning finds a new mark and leaves the files.
"""

import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from pyarrow.fs import FileInfo

from rankgate.store import leases
from rankgate.store.location import Location
from rankgate.store.runs import RESULT, Runs
from rankgate.store.tables import DAY, REMEMBERED_DAYS, STAGE_VERSIONS, Store, mark_of, memory_of

_FOLDER = re.compile(r"([0-9a-f]{32})(\.used)?")
_MANIFEST = re.compile(r"[0-9a-f]{24}\.json")
_DRAFT = re.compile(r"\..+\.[0-9a-f]{32}\.draft")
_IN_RUN = re.compile(r"\d{4}-\d\d-\d\d/[^/]+(?=/)")


@dataclass
class Pruned:
    tables: int = 0
    leftovers: int = 0
    bytes: int = 0
    kept: int = 0


def prune(store: Store, days: float, *, dry_run: bool = False) -> Pruned:
    with leases.lease(store.root):
        busy_since = min(leases.running(store.root).values())
        sweep = _Sweep(busy_since, time.time() - days * DAY, dry_run, Pruned())
        for stage in STAGE_VERSIONS:
            sweep.stage(store.root / "tables" / stage)
        for info in (store.root / "runs").listing():
            if not info.is_file:
                sweep.unpublished(Runs(store, info.base_name))
    return sweep.pruned


def withdraw(manifest: Location) -> None:
    """No job finds the table from now on. The facts of a parsed file are remembered."""
    if manifest.parent.name == "ingest":
        with suppress(FileNotFoundError):  # moved, since the disk may be full
            manifest.move(memory_of(manifest))
    manifest.delete()


@dataclass
class _Sweep:
    busy_since: float  # whatever was touched since may belong to a running job
    wanted_since: float
    dry_run: bool
    pruned: Pruned

    def stage(self, root: Location) -> None:
        last_used: dict[str, float] = {}
        listed: list[Location] = []
        for info in root.listing():
            file = root / info.base_name
            if match := _FOLDER.fullmatch(file.name):
                # A folder is listed before its mark.
                last_used[match[1]] = _seconds(info) if match[2] else 0
            elif _MANIFEST.fullmatch(file.name):
                listed.append(file)
            elif (
                info.extension == "memory" and _seconds(info) < time.time() - REMEMBERED_DAYS * DAY
            ) or (_DRAFT.fullmatch(file.name) and _seconds(info) < self.busy_since):
                self._remove(file)
        named = zip(root.map(_folder_named, listed), listed, strict=True)
        manifests = {name: file for name, file in named if name}
        for name in last_used.keys() | manifests.keys():
            manifest, used = manifests.get(name), last_used.get(name, 0)
            if used < self.busy_since and not (manifest and used >= self.wanted_since):
                self._table(root / name, manifest)
            elif manifest:
                self.pruned.kept += 1

    def _table(self, folder: Location, manifest: Location | None) -> None:
        if manifest and not self.dry_run:
            withdraw(manifest)
        if mark_of(folder).modified() < self.busy_since:
            self._remove(folder)
            self._remove(mark_of(folder))
            self.pruned.tables += bool(manifest)
            self.pruned.leftovers += not manifest

    def unpublished(self, runs: Runs) -> None:
        """The files of runs that were killed before their `result.json`."""
        if not any(self._abandoned(runs)):
            return
        with runs.alone() as alone:  # a rerun could be finishing the same folder
            if alone:
                drafts, folders = self._abandoned(runs)
                for target in [*drafts, *folders]:
                    self._remove(target)
                self.pruned.leftovers += len(folders)

    def _abandoned(self, runs: Runs) -> tuple[list[Location], list[Location]]:
        drafts = []
        by_run: dict[str, list[FileInfo]] = defaultdict(list)
        for info in runs.root.listing(recursive=True):
            if _DRAFT.fullmatch(info.base_name) and _seconds(info) < self.busy_since:
                drafts.append(replace(runs.root, path=info.path))
            if match := _IN_RUN.match(info.path, len(runs.root.path) + 1):
                by_run[match[0]].append(info)
        return drafts, [
            runs.root / name
            for name, files in by_run.items()
            if all(_seconds(f) < self.busy_since and f.base_name != RESULT for f in files)
        ]

    def _remove(self, target: Location) -> None:
        info = target.info()
        files = [info] if info.is_file else target.listing(recursive=True)
        self.pruned.bytes += sum(file.size or 0 for file in files)
        if not self.dry_run:
            target.delete()


def _folder_named(manifest: Location) -> str | None:
    try:
        return str(manifest.read_json()["folder"])
    except FileNotFoundError:
        return None


def _seconds(info: FileInfo) -> float:
    return float((info.mtime_ns or 0) / 1e9)
