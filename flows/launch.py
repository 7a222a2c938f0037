"""Starting what a run needs, all at once: Spark, a Prefect API and Great Expectations."""

import datetime as dt
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rankgate.config import Config
from rankgate.config.redaction import described
from rankgate.errors import ConfigError
from rankgate.expectations.suites import read_suites
from rankgate.flows import webhook
from rankgate.flows.interrupts import sure_interrupts
from rankgate.flows.orchestrator import prefect_api
from rankgate.reporting.progress import Progress
from rankgate.spark_jobs.cluster import Cluster
from rankgate.spark_jobs.ingest import has_new_files, with_format
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.window import days_to_read
from rankgate.store import Facts, Location, Store
from rankgate.store.leases import lease
from rankgate.store.pruning import prune

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from rankgate.spark_jobs.export import Export

MAX_BACKFILL_DAYS = 3_660


@contextmanager
def started(
    config: Config, first: dt.date | None, last: dt.date | None, spark: "SparkSession | None" = None
) -> Iterator[Job]:
    """A job for the dates from `first` to `last`. Nothing that it starts outlives it."""
    read_suites(config.gate.suites)
    config = with_format(config)
    store = Store(Location.of(config.store))
    with (
        sure_interrupts(),
        _retaining(store, config.retention.days),
        Cluster.of(config, spark) as cluster,
    ):
        job = Job(config, store, cluster)
        if has_new_files(job, days_to_read(config, first, last)):
            cluster.warm_up()
        with prefect_api():
            threading.Thread(target=importlib.import_module, args=["great_expectations"]).start()
            yield job


@contextmanager
def _retaining(store: Store, days: float) -> Iterator[None]:
    """A job that fails prunes too: it may have failed on a full disk."""
    try:
        with lease(store.root):
            yield
    finally:
        try:
            prune(store, days)
        except OSError as error:
            print(f"rankgate: nothing was pruned: {described(error)}", file=sys.stderr)


def require_window(config: Config, command: str) -> None:
    if not config.window.days:
        raise ConfigError(
            f"{command} needs window.days, the number of days that each run sees. "
            "Add it to the config, such as [window] days = 30."
        )


def run_once(
    config: Config,
    date: dt.date | None,
    progress: Progress,
    spark: "SparkSession | None" = None,
    *,
    gate_only: bool = False,
    export: "Export | None" = None,
) -> Facts:
    date = date or config.window.end
    with (
        webhook.telling_errors(config, f"{config.name} {date}" if date else config.name),
        progress.starting() as ready,
        started(config, date, date, spark) as job,
    ):
        from rankgate.flows.evaluate import execute
        from rankgate.flows.stages import Run

        ready()
        run = Run(job, progress, date, gate_only, export)
        execute(run)
    webhook.tell(config, [run.result])
    return run.result


def run_backfill(
    config: Config,
    first: dt.date,
    last: dt.date,
    progress: Progress,
    spark: "SparkSession | None" = None,
    *,
    concurrency: int = 2,
) -> list[Facts]:
    require_window(config, "backfill")
    count = (last - first).days + 1
    if count < 1:
        raise ConfigError(f"--from {first} is after --to {last}.")
    if count > MAX_BACKFILL_DAYS:
        raise ConfigError(f"A backfill takes {MAX_BACKFILL_DAYS:,} dates at most, not {count:,}.")
    with (
        webhook.telling_errors(config, f"{config.name} {first} to {last}"),
        progress.starting() as ready,
        started(config, first, last, spark) as job,
    ):
        from rankgate.flows.backfill import run_dates

        ready()
        return run_dates(
            job, progress, [first + dt.timedelta(n) for n in range(count)], concurrency
        )
