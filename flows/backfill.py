"""Many dates on one Spark session, a subflow for each that is not current."""

import contextvars
import datetime as dt
import itertools
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any

from prefect import flow
from prefect.client.schemas import State
from prefect.states import Completed, Failed

from rankgate import reporting
from rankgate.config.redaction import described
from rankgate.errors import InputError, RankgateError
from rankgate.expectations.checks import rejected_share
from rankgate.flows import currency, webhook
from rankgate.flows.evaluate import execute
from rankgate.flows.publication import site_of
from rankgate.flows.stages import Run
from rankgate.reporting.day_bar import day_bar
from rankgate.reporting.progress import Progress
from rankgate.spark_jobs.ingest import ingest
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.window import choose_window, days_to_read
from rankgate.store import Facts, Table
from rankgate.store.loans import Borrower, Loans
from rankgate.store.runs import Runs

KEPT_DATES = 3  # the last to have run keep their tables, for the next date or run to start from
DATES_PER_INGEST = 31  # of a partitioned log


@dataclass
class Backfill:
    job: Job
    progress: Progress
    dates: list[dt.date]  # oldest first
    concurrency: int = 1
    results: list[Facts] = field(default_factory=list)
    interrupted: threading.Event = field(default_factory=threading.Event)
    grouping: threading.Lock = field(default_factory=threading.Lock)
    loans: Loans = field(default_factory=Loans)
    finished: deque[Borrower] = field(default_factory=deque)

    @property
    def runs(self) -> Runs:
        return Runs(self.job.store, self.job.config.name)

    def retire(self, borrower: Borrower) -> None:
        self.finished.append(borrower)
        if len(self.finished) > KEPT_DATES:
            self.finished.popleft().give_back()


_CURRENT: contextvars.ContextVar[Backfill] = contextvars.ContextVar("backfill")


@flow(name="rankgate-backfill", flow_run_name="{name} {first} to {last}", persist_result=False)
def backfill(name: str, first: str, last: str) -> State[Any]:
    plan = _CURRENT.get()
    stretches = _ingested(plan)
    opening = next(stretches)  # its progress is shown before the bar takes the terminal
    with day_bar(plan.progress.console, len(plan.dates)) as show:
        pool = ThreadPoolExecutor(plan.concurrency)
        try:
            for dates, files in itertools.chain([opening], stretches):
                days: list[Future[Facts]] = []
                for date in dates:
                    # A subflow finds its parent in the context, which a new thread lacks.
                    context = contextvars.copy_context()
                    days.append(pool.submit(context.run, _day, plan, files, date, days[-1:]))
                for day in days:
                    plan.results.append(day.result())
                    show(plan.results[-1])
        finally:
            plan.interrupted.set()
            pool.shutdown(cancel_futures=True)
    reporting.publish_trend(plan.runs, site_of(plan.job.config))

    if troubled := [result["date"] for result in plan.results if result["status"] != "passed"]:
        return Failed(name="DaysFailed", message=f"Did not pass: {', '.join(troubled)}")
    return Completed(message="Every date passed.")


def run_dates(job: Job, progress: Progress, dates: list[dt.date], concurrency: int) -> list[Facts]:
    """A result for each date; that of a date that raised is its `error` and `exit_code`."""
    plan = Backfill(job, progress, dates, concurrency)
    token = _CURRENT.set(plan)
    try:
        # Users' models redirect standard output, which threads cannot be trusted to undo in order.
        with redirect_stdout(sys.stderr):
            state = backfill(job.config.name, str(dates[0]), str(dates[-1]), return_state=True)
    finally:
        _CURRENT.reset(token)
    if state.name != "DaysFailed":
        state.result()
    webhook.tell(job.config, [result for result in plan.results if not result["skipped"]])
    return plan.results


def _ingested(plan: Backfill) -> Iterator[tuple[list[dt.date], list[Table] | None]]:
    """Stretches of dates, each with its files. Without partitions, any date may need any file."""
    job, log = plan.job, plan.job.config.log
    length = DATES_PER_INGEST if log.partition and log.format != "table" else len(plan.dates)
    before = Borrower(job.store, plan.loans)
    for start in range(0, len(plan.dates), length):
        dates, store = plan.dates[start : start + length], Borrower(job.store, plan.loans)
        run = Run(replace(job, store=store), Progress(quiet=True) if start else plan.progress)
        try:
            files = run.stage("ingest", ingest, days_to_read(job.config, dates[0], dates[-1]))
        except InputError:
            if not log.partition:
                raise
            files = None  # a bad file spoils only the windows that hold its day
        for file in files or ():
            limit = job.config.gate.max_rejected_share
            if store.borrow(file) and not rejected_share([file.facts], limit).holds:
                job.store.hold(file)  # the failed gate will point at its quarantine
        before.give_back()
        before = store
        yield dates, files


def _day(
    plan: Backfill, files: list[Table] | None, date: dt.date, before: list[Future[Facts]]
) -> Facts:
    """Dates are worked on side by side but published in order, since each looks at its past."""

    def await_turn() -> None:
        wait(before)

    store = Borrower(plan.job.store, plan.loans)
    run = Run(replace(plan.job, store=store), Progress(quiet=True), date, files=files, trend=False)
    run.await_turn, run.grouping, run.interrupted = await_turn, plan.grouping, plan.interrupted
    try:
        if files and (current := _current(plan, run, files, date, await_turn)):
            return current | {"skipped": True}
        execute(run)
        return run.result | {"skipped": False}
    except Exception as error:
        return {
            "name": plan.job.config.name,
            "date": str(date),
            "status": "error",
            "error": described(error),
            "exit_code": error.exit_code if isinstance(error, RankgateError) else 1,
            "skipped": False,
        }
    finally:
        await_turn()  # the next date waits for this one alone
        if run.stages:
            plan.retire(store)


def _current(
    plan: Backfill, run: Run, files: list[Table], date: dt.date, await_turn: Callable[[], None]
) -> Facts | None:
    job, runs = plan.job, plan.runs
    run.inputs = currency.inputs_digest(job, choose_window(job.config, files, date))
    if not (found := currency.stamped(runs, date, run.inputs)):
        return None
    if job.config.compare.max_drop_vs_previous is not None:
        await_turn()
    if not currency.has_same_past(found, currency.guarded_past(job, runs, date)):
        return None
    stored = runs.find(date, found["run_id"])
    return stored and reporting.publish(stored, runs, site_of(job.config), trend=False)
