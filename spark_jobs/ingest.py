"""Ingest: parse each raw file or catalogue table once."""

import datetime as dt
import heapq
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from rankgate import readers
from rankgate.config import Config
from rankgate.errors import InputError
from rankgate.spark_jobs import failures
from rankgate.spark_jobs.cluster import Batches, numbers
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.parts import write_parts
from rankgate.store import Facts, Location, Table, arrays

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Days = tuple[dt.date | None, dt.date | None]


def ingest(job: Job, days: Days = (None, None), needed: Collection[str] = ()) -> list[Table]:
    """A table per source. With `log.partition`, only those of the given days.

    A file whose rows were pruned is known by its facts alone, unless its key is `needed`.
    """
    log, store = job.config.log, job.store
    if log.format == "table":
        return [_ingest_table(job, name) for name in log.path]
    files = {_key(job, file.identity): file for file in _files(job, days)}
    stored = store.root.map(
        lambda key: (store.find if key in needed else store.recall)("ingest", key), files
    )
    tables = {table.key: table for table in stored if table}
    new = {key: file for key, file in files.items() if key not in tables}
    pieces = readers.plan_log(
        log, list(new.values()), timezone=job.config.timezone, scores=job.config.logged_scores
    )
    columns = {table.facts["path"]: table.facts["columns"] for table in tables.values()}
    columns |= {str(piece.file.location): list(piece.columns) for piece in pieces}
    readers.check_same_columns(columns)

    with ExitStack() as drafts:
        begun = store.root.map(lambda _: drafts.enter_context(store.drafting("ingest")), new)
        folders = dict(zip((file.location for file in new.values()), begun, strict=True))
        parts = _parse_pieces(job, pieces, folders) if pieces else {}

    def commit(key: str) -> Table:
        file = new[key]
        path, folder = str(file.location), folders[file.location]
        facts = {"path": path, "size": file.size, "modified": file.modified}
        facts["day"] = log.partition and str(readers.day_of(file, log.partition))
        facts |= {"columns": columns.get(path, []), "parts": parts.get(path, [])}
        return store.commit("ingest", key, folder, facts)

    tables |= {table.key: table for table in store.root.map(commit, new)}
    return [tables[key] for key in files]


def with_format(config: Config) -> Config:
    """The config, with `log.format` filled in where the files are those of a known data set."""
    if config.log.format is not None:
        return config
    log = readers.recognised(config.log, readers.list_files(config.log))
    return config.model_copy(update={"log": log})


def has_new_files(job: Job, days: Days) -> bool:
    if job.config.log.format == "table":
        return True
    keys = (_key(job, file.identity) for file in _files(job, days))
    return not all(job.store.root.map(lambda key: job.store.recall("ingest", key), keys))


def _files(job: Job, days: Days) -> list["readers.SourceFile"]:
    return readers.list_files(job.config.log, partition=job.config.log.partition, days=days)


def _key(job: Job, identity: Any) -> str:
    settings = job.config.log.model_dump(exclude={"path"})
    return job.store.key(
        "ingest", identity, settings, job.config.timezone, job.config.logged_scores
    )


def _parse_pieces(
    job: Job, pieces: list["readers.Piece"], folders: dict[Location, Location]
) -> dict[str, list[Facts]]:
    loads: list[tuple[int, int, list[readers.Piece]]] = [
        (0, task, []) for task in range(min(len(pieces), job.cluster.cores * 2))
    ]
    for piece in sorted(pieces, key=lambda piece: -piece.size):
        size, task, own = loads[0]
        own.append(piece)
        heapq.heapreplace(loads, (size + piece.size + 1, task, own))

    def parse(batches: Batches) -> Iterator[tuple["readers.Parsed", str, Location]]:
        for number in numbers(batches):
            for piece in loads[number][2]:
                for parsed in readers.read_table(piece):
                    yield parsed, str(piece.file.location), folders[piece.file.location]

    return write_parts(job, job.cluster.numbered(len(loads), tasks_per_core=2), parse)


def open_table(
    job: Job, name: str, columns: Callable[[list[str]], list[str]] = list
) -> tuple["DataFrame", int, str]:
    """Some columns of a catalogue table, with the count and a digest of their rows.

    A catalogue keeps no version that every kind of table has, so the rows stand for one.
    """
    from pyspark.errors import AnalysisException, ParseException
    from pyspark.sql import functions as F

    try:
        frame = job.cluster.session.table(name)
        frame = frame.select(*columns(frame.columns))
    except (AnalysisException, ParseException) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"Cannot read the table {name}: {cause}") from None
    content = F.sum(F.xxhash64(F.to_json(F.struct("*"))).cast("decimal(38,0)"))
    with failures.on_driver():
        rows, digest = frame.select(F.count("*"), content).collect()[0]
    return frame, rows, str(digest)


def _ingest_table(job: Job, name: str) -> Table:
    log, timezone, scores = job.config.log, job.config.timezone, job.config.logged_scores
    frame, rows, digest = open_table(
        job, name, lambda own: readers.needed_columns(log, own, scores)
    )

    def write(folder: Location) -> Facts:
        def parse(batches: Batches) -> Iterator[tuple["readers.Parsed", str, Location]]:
            for table in arrays.regrouped(batches, 1_000_000):
                parsed = readers.parse_table(
                    table, log, timezone=timezone, scores=scores, name=name
                )
                yield parsed, name, folder

        parts = write_parts(job, frame, parse)[name] if rows else []
        return {"path": name, "size": None, "modified": None, "columns": [], "parts": parts}

    return job.store.table("ingest", _key(job, [name, rows, digest]), write)
