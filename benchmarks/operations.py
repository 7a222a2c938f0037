"""Time a backfill and a following night against cold runs, on a log of daily files.

    python -m benchmarks.operations --rows 20000000

Every figure is the wall time of a whole `rankgate` process. A cold run starts from an empty store.
All runs report to one running Prefect server, as scheduled ones do, unless --private-server.
"""

import argparse
import datetime as dt
import functools
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import logs, measuring, readers
from rankgate.flows.orchestrator import prefect_api
from rankgate.synthetic import FIRST_SECOND, Shape, tables

FIRST_DAY = dt.date(2017, 11, 25)
CONFIG = """\
timezone = "Asia/Shanghai"
store = "store"

[log]
path = "logs"
format = "taobao"
where = "behavior = 'pv'"

[window]
days = {window}
"""
# Taobao's bare numbers are the cheapest text to parse. Services more often log the second form.
FORMS = {
    "csv": (lambda table: table, readers.lines(readers.ROW)),
    "jsonl.gz": (logs.with_text_ids, readers.lines(readers.JSON.replace("<user>", '"<user>"'))),
}


def day(number: int) -> dt.date:
    return FIRST_DAY + dt.timedelta(number)


def write_days(folder: Path, shape: Shape, form: str = "csv") -> list[Path]:
    """A synthetic log as a file for each day, oldest first."""
    folder.mkdir(parents=True)
    files = [folder / f"{day(number)}.{form}" for number in range(shape.days)]
    with_ids, text_of = FORMS[form]
    opened = functools.partial(gzip.open, compresslevel=1) if form.endswith(".gz") else open
    with ExitStack() as stack:
        streams = [stack.enter_context(opened(file, "wb")) for file in files]
        for table in map(with_ids, tables(shape)):
            numbers = (np.asarray(table["timestamp"]) - FIRST_SECOND) // 86_400
            for number, stream in enumerate(streams):
                stream.write(text_of(table.filter(numbers == number)))
    return files


class Bench:
    """A config whose log folder holds a chosen run of the daily files."""

    def __init__(self, folder: Path, files: list[Path], window: int, model: str | None) -> None:
        self.folder, self.files = folder, files
        (folder / "logs").mkdir()
        models = f'[models.{model}]\nbuiltin = "{model}"\n' if model else ""
        (folder / "bench.toml").write_text(CONFIG.format(window=window) + models)

    def reset(self, first: int, last: int) -> None:
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        for file in (self.folder / "logs").iterdir():
            file.unlink()
        for number in range(first, last + 1):
            self.deliver(number)

    def deliver(self, number: int) -> None:
        (self.folder / "logs" / self.files[number].name).symlink_to(self.files[number])

    def timed(self, command: str, *options: object) -> tuple[float, object]:
        line = [
            sys.executable,
            "-m",
            "rankgate",
            command,
            "bench.toml",
            "--json",
            *map(str, options),
        ]
        os.sync()  # or the last run's files would be written out during this one
        started = time.perf_counter()
        done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{command} exited with {done.returncode}:\n{done.stderr[-2000:]}")
        print(f"{seconds:7.1f} s  {command} {' '.join(map(str, options))}", file=sys.stderr)
        return round(seconds, 1), json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000, help="rows in one window")
    parser.add_argument("--window", type=int, default=30, help="days in a window")
    parser.add_argument("--dates", type=int, default=30, help="dates to backfill")
    parser.add_argument("--cold", type=int, default=3, help="dates run cold, and as a next night")
    parser.add_argument("--concurrency", type=int, default=2)
    parser.add_argument("--form", choices=FORMS, default="csv", help="of the daily files")
    parser.add_argument("--model", help="one built-in model, in place of the default two")
    parser.add_argument("--private-server", action="store_true", help="each run starts its own")
    given = parser.parse_args()
    first, last = given.window, given.window + given.dates - 1
    measuring.warm_up()

    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="rankgate-benchmark-"))
        os.environ.pop("PREFECT_API_URL", None)
        os.environ["PREFECT_HOME"] = f"{scratch}/prefect"
        if not given.private_server:
            stack.enter_context(prefect_api())
            from prefect.settings import get_current_settings

            os.environ["PREFECT_API_URL"] = get_current_settings().api.url
        shape = Shape(given.rows * (last + 1) // given.window, days=last + 1)
        files = write_days(Path(scratch, "days"), shape, given.form)
        bench = Bench(Path(scratch), files, given.window, given.model)

        cold, nights = {}, {}
        for number in dict.fromkeys(np.linspace(last, first, given.cold).astype(int).tolist()):
            bench.reset(number - given.window, number - 1)
            bench.timed("run", "--date", day(number - 1))
            bench.deliver(number)
            nights[number] = bench.timed("run", "--date", day(number))
            bench.reset(number - given.window + 1, number)
            cold[number] = bench.timed("run", "--date", day(number))

        figures: dict[str, object] = {**vars(given), "events": cold[last][1]["data"]["events"]}
        cold_seconds, night_seconds = ([s for s, _ in own.values()] for own in (cold, nights))
        figures |= {"cold_seconds": cold_seconds, "next_night_seconds": night_seconds}
        figures["next_night_over_cold"] = round(sum(night_seconds) / sum(cold_seconds), 3)
        others = [result for _, result in nights.values()]
        if given.dates > 1:
            bench.reset(1, last)
            span = "--from", day(first), "--to", day(last), "--concurrency", given.concurrency
            seconds, backfilled = bench.timed("backfill", *span)
            others += [backfilled[number - first] for number in cold]
            all_cold = statistics.mean(cold_seconds) * given.dates
            figures["backfill_seconds"] = seconds
            figures["backfill_over_mean_cold_times_dates"] = round(seconds / all_cold, 3)
            figures["backfill_when_current_seconds"] = bench.timed("backfill", *span)[0]

    digests = {result["date"]: result["candidates_digest"] for _, result in cold.values()}
    if any(result["candidates_digest"] != digests[result["date"]] for result in others):
        sys.exit("The runs of one date do not have the same candidates.")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
