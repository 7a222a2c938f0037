"""A run's window, with its files safe from pruning."""

import threading

from rankgate.flows.stages import Run
from rankgate.spark_jobs.ingest import ingest
from rankgate.spark_jobs.window import Window, choose_window, days_to_read
from rankgate.store import Table

_PARSING = threading.Lock()  # neighbouring dates of a backfill miss the same files


def hold_window(run: Run, files: list[Table]) -> Window:
    """Only the window's files count as used. Those whose rows were pruned are parsed again."""
    config, store = run.job.config, run.job.store
    window = choose_window(config, files, run.date)
    if all(store.root.map(store.hold, [file for file in window.files if file.reused])):
        return window
    days, needed = days_to_read(config, run.date, run.date), {file.key for file in window.files}
    with _PARSING:
        files = run.stage("ingest: pruned files", ingest, days, needed)
    return hold_window(run, files)
