"""Published runs: immutable folders under `<store>/runs/<name>/<date>/<run id>/`.

A run exists once its `result.json` does, which is written last. Beside it, `summary.json` holds
the little that histories and trends need, and `outline.json` all but the slices, which can be huge.
A date's `current.json` names its current run.
"""

import datetime as dt
import itertools
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from filelock import FileLock
from pydantic_core import from_json, to_json

from rankgate.errors import InputError
from rankgate.store import leases
from rankgate.store.location import Location
from rankgate.store.tables import Facts, Store, fingerprint

RESULT = "result.json"
_SUMMARY = "summary.json"
_OUTLINE = "outline.json"
_CURRENT = "current.json"
# The sections that decide which requests are scored and how. The others only say where and when.
_PROTOCOL = (
    "seed", "timezone", "log", "items", "window", "filter", "split", "history", "candidates",
)  # fmt: skip


def folder_name(name: str) -> str:
    """The name itself if it is safe in a path and a URL; different names never share a folder."""
    slug = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")
    return name if slug == name else f"{slug or 'run'}-{fingerprint(name)[:8]}"


def protocol_settings(config: Facts) -> Facts:
    """The part of a config on which the metrics depend, apart from the models and the date."""
    settings = {
        section: {key: item for key, item in value.items() if key not in ("path", "end")}
        if isinstance(value := config.get(section), dict)
        else value
        for section in _PROTOCOL
    }
    metrics = config.get("metrics") or {}
    return settings | {"metrics": {key: metrics.get(key) for key in ("ties", "gauc_weight")}}


def summarise(result: Facts) -> Facts:
    copied = ("name", "date", "run_id", "created", "status", "report", "primary", "baseline")
    return {
        **{key: result.get(key) for key in (*copied, "candidates_digest")},
        "data": result.get("data") or {},
        "models": result.get("models") or {},
        "model_versions": {
            name: info.get("version") for name, info in (result.get("model_info") or {}).items()
        },
        # Without dates, which change each night in settings such as `trained_through`.
        "model_digests": {
            name: fingerprint(re.sub(r"\d{4}-\d\d-\d\d", "", to_json(settings).decode()))
            for name, settings in ((result.get("config") or {}).get("models") or {}).items()
        },
        "protocol_digest": fingerprint(protocol_settings(result.get("config") or {})),
        "failed_checks": [
            check["check"]
            for check in result.get("gate") or []
            if not check["passed"] and check.get("blocking", True)
        ],
        "failed_models": list(result.get("failures") or {}),
        "regressed_models": [
            name
            for name, guard in (result.get("guard") or {}).items()
            if guard["verdict"] == "regressed"
        ],
    }


def committed(root: Location, date: str | None = None) -> dict[str, list[str]]:
    """The ids of the whole runs under `root`, by date, oldest date first."""
    found: dict[str, list[str]] = {}
    for info in (root / date if date else root).listing(recursive=True):
        parts = info.path.removeprefix(root.path).strip("/").split("/")
        if parts[2:] == [RESULT]:
            found.setdefault(parts[0], []).append(parts[1])
    return found


def write_facts(file: Location, facts: Facts) -> None:
    file.write_bytes(to_json(facts, inf_nan_mode="null"))


class Runs:
    """The published runs of one config."""

    def __init__(self, store: Store, name: str, *, gate_only: bool = False) -> None:
        # A run that stops after the gate must not take the place of its date's metrics.
        self.name = f"{name}.gate" if gate_only else name
        self.root = store.root / "runs" / folder_name(self.name)
        self._store = store.root
        self._summaries: dict[tuple[str, str], Facts] = {}  # a run never changes

    def folder(self, date: dt.date | str, run_id: str) -> Location:
        return self.root / str(date) / run_id

    def find(self, date: dt.date | str, run_id: str) -> Facts | None:
        try:
            return self._read(str(date), run_id)
        except FileNotFoundError:
            return None

    def outline(self, date: dt.date | str, run_id: str) -> Facts:
        """A stored run's result without its slices."""
        return self._read(str(date), run_id, _OUTLINE)

    def current(self, date: dt.date | str) -> Facts | None:
        day = str(date)
        ids = self._ids(day)
        return self._read(day, self._current_id(day, ids)) if ids else None

    def resolve(self, date_or_run_id: dt.date | str) -> Facts:
        """The run that a user means by a date, `latest`, a run id or the start of one."""
        wanted, listed = str(date_or_run_id), committed(self.root)
        if not listed:
            raise InputError(f"{self.name} has no runs in {self.root}. Start with `rankgate run`.")
        day = max(listed) if wanted == "latest" else wanted
        if day in listed:
            return self._read(day, self._current_id(day, listed[day]))
        runs = [(day, run_id) for day, ids in listed.items() for run_id in ids]
        matches = [run for run in runs if run[1] == wanted] or [
            run for run in runs if wanted and run[1].startswith(wanted)
        ]
        if len(matches) == 1:
            return self._read(*matches[0])
        shown = (matches or runs)[-10:]
        more = len(matches or runs) - len(shown)
        raise InputError(
            f"{self.name} has {'several runs that match' if matches else 'no run for'} {wanted!r}. "
            f"Give one of these dates or run ids: {', '.join(f'{d} ({r})' for d, r in shown)}."
            + (f" `rankgate history` lists the {more:,} earlier runs too." if more else "")
        )

    def dates(self) -> list[str]:
        """Each date that has a run, in ISO form, oldest first."""
        return list(committed(self.root))

    def summaries(self) -> list[Facts]:
        """Every run, by date and then by age, each with a `current` flag."""
        return self._summarise(committed(self.root).items())

    def previous(self, date: dt.date | str, count: int) -> list[Facts]:
        """The current runs of the `count` latest earlier dates, oldest first.

        `models` is empty for a date whose gate failed.
        """
        days = [info.base_name for info in self.root.listing() if not info.is_file]
        earlier = ((day, ids) for day in days[::-1] if day < str(date) and (ids := self._ids(day)))
        latest = list(itertools.islice(earlier, count))[::-1]
        return [summary for summary in self._summarise(latest) if summary["current"]]

    def commit(self, result: Facts, verdict: str) -> None:
        folder = self.folder(result["date"], result["run_id"])
        write_facts(folder / _SUMMARY, summarise(result) | {"verdict": verdict})
        write_facts(folder / _OUTLINE, result | {"slices": {}})
        write_facts(folder / RESULT, result)

    def make_current(self, date: dt.date | str, run_id: str) -> None:
        (self.root / str(date) / _CURRENT).write_json({"run_id": run_id})

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps pruning out and, where the file system has locks, other publishers too."""
        if self.root.root:
            with leases.lease(self._store, "publishing"):
                while leases.running(self._store, "sweeping"):
                    time.sleep(1)
                yield
        else:
            self.root.fs.create_dir(self.root.path)
            with FileLock((self.root / ".lock").path):
                yield

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Keeps publishers out, or gives False if one is at work on an object store.

        Each side takes its lease and then looks for the other's, so at least one sees the other.
        """
        if self.root.root:
            with leases.lease(self._store, "sweeping"):
                yield not leases.running(self._store, "publishing")
        else:
            with self.locked():
                yield True

    def _ids(self, date: str) -> list[str]:
        return committed(self.root, date).get(date, [])

    def _read(self, date: str, run_id: str, name: str = RESULT) -> Facts:
        content: Facts = from_json((self.folder(date, run_id) / name).read_bytes())
        return content

    def _summary(self, date: str, run_id: str) -> Facts:
        if (date, run_id) not in self._summaries:
            self._summaries[date, run_id] = self._read(date, run_id, _SUMMARY)
        return self._summaries[date, run_id]

    def _current_id(self, date: str, ids: list[str]) -> str:
        pointer = self.root / date / _CURRENT
        if len(ids) > 1 and pointer.exists():
            named: str = from_json(pointer.read_bytes())["run_id"]
            if named in ids:
                return named
        return self._by_age(date, ids)[-1]  # its only run, or the pointer was never written

    def _by_age(self, date: str, ids: list[str]) -> list[str]:
        return sorted(ids, key=lambda run_id: self._summary(date, run_id)["created"] or "")

    def _summarise(self, listed: Iterable[tuple[str, list[str]]]) -> list[Facts]:
        def of_date(entry: tuple[str, list[str]]) -> list[Facts]:
            date, ids = entry
            current = self._current_id(date, ids)
            return [
                self._summary(date, run_id) | {"current": run_id == current}
                for run_id in self._by_age(date, ids)
            ]

        return [summary for summaries in self.root.map(of_date, listed) for summary in summaries]
