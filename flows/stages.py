"""A run in progress: each stage is a Prefect task that is timed and shown."""

import datetime as dt
import functools
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

from rankgate.errors import RankgateError
from rankgate.flows import crashes
from rankgate.reporting.progress import Progress
from rankgate.spark_jobs.export import Export
from rankgate.spark_jobs.job import Job
from rankgate.store import Facts, Table

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class Run:
    job: Job
    progress: Progress
    date: dt.date | None = None
    gate_only: bool = False
    export: Export | None = None  # where and what to export once the gate has passed
    files: list[Table] | None = None  # already ingested, as in a backfill
    inputs: str | None = None  # the digest by which a backfill knows that a date is current
    trend: bool = True  # a backfill rebuilds it once, at its end
    await_turn: Callable[[], None] = lambda: None  # returns once the earlier dates are published
    # A backfill's dates group their events in turn, so that each can start from the last one's.
    grouping: threading.Lock = field(default_factory=threading.Lock)
    interrupted: threading.Event = field(default_factory=threading.Event)
    stages: list[Facts] = field(default_factory=list)
    result: Facts = field(default_factory=dict)

    def stage(
        self,
        name: str,
        work: Callable[Concatenate[Job, P], R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R:
        """The store decides what is reused: Prefect's cache sees neither files nor called code."""
        if self.interrupted.is_set():
            raise RankgateError(f"Interrupted before {name}.")
        crashes.watch(self.job.store.root)
        started = time.perf_counter()
        with self.progress.stage(name) as shown:
            named = _stage.with_options(name=name.partition(":")[0], task_run_name=lambda: name)
            output: R = named(functools.partial(work, self.job, *args, **kwargs))
            tables = output if isinstance(output, list) else [output]
            shown.reused = all(getattr(table, "reused", False) for table in tables)
        seconds = round(time.perf_counter() - started, 3)
        self.stages.append({"stage": name, "seconds": seconds, "reused": shown.reused})
        return output


@task(cache_policy=NO_CACHE, persist_result=False)
def _stage(work: Callable[[], Any]) -> Any:
    return work()


# Prefect stores a flow's parameters, and a run holds a Spark session and perhaps secrets.
CURRENT_RUN: ContextVar[Run] = ContextVar("run")
