"""Every sampler, kind of model and command, on a log and on one of ten times the size.

The command line's figures are of a whole process. Python's are of one call on a running Spark
session and Prefect server, so no start-up hides how the work grows. A job's store starts empty.
"""

import contextlib
import datetime as dt
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

import rankgate
from benchmarks import logs, stand_ins
from benchmarks.logs import WORK
from benchmarks.measuring import (
    ENVIRONMENT,
    IDLE,
    RANKGATE,
    ROWS,
    Measured,
    configured,
    measure,
    parser,
    warm_up,
)
from rankgate.config.schema import Spark
from rankgate.flows.orchestrator import prefect_api
from rankgate.reporting import verdict
from rankgate.spark_jobs.session import spark_session
from rankgate.store import Location, Store
from rankgate.store.runs import Runs

SUITE = {
    "name": "ids",
    "expectations": [
        {"type": "expect_column_values_to_match_regex", "kwargs": {"column": "item", "regex": "^."}}
    ],
}
LOGGED = {
    "log": {"columns": {"request": "slate", "label": "clicked"}},
    "protocol": "all-traffic",
    "candidates": {"sampling": "logged"},
}
FEW = {"candidates": {"negatives": 9}}  # for what writes or sends every candidate as text


@dataclass
class Case:
    """One size of one feature: what to give the command, and the same as a call."""

    command: list[object]
    call: Callable[[], Any] | None = None
    empty_store: bool = True


@dataclass
class Setting:
    name: str
    rows: int
    stack: contextlib.ExitStack

    def __post_init__(self) -> None:
        self.folder = WORK / "features" / self.name
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.stack.callback(shutil.rmtree, self.folder)

    def config(self, path: Path | None = None, /, **settings: Any) -> Path:
        return configured(self.folder, path or logs.other_shop(self.rows), settings)

    def run(self, path: Path | None = None, /, **settings: Any) -> Case:
        config = self.config(path, **settings)
        return Case(["run", config], lambda: rankgate.run(config, quiet=True))

    def model(self, **model: Any) -> Case:
        return self.run(models={"own": model})

    def exported(self, **settings: Any) -> Path:
        measure(RANKGATE, "export", self.config(**settings), "--to", self.folder / "export")
        return self.folder / "export"

    def export(self, *options: object) -> Case:
        return Case(["export", self.config(**FEW), "--to", self.folder / "export", *options])

    def metrics(self, file: Path, frame: Callable[[Path], Any] = str) -> Case:
        rows = frame(file)
        return Case(["metrics", file] if frame is str else [], lambda: rankgate.metrics(rows))


def _scores(at: Setting) -> Case:
    table = stand_ins.score_table(at.exported(**FEW), at.folder / "scores")
    return at.run(models={"own": {"scores": table}}, **FEW)


def _suite(at: Setting) -> Case:
    (at.folder / "suite.json").write_text(json.dumps(SUITE))
    return at.run(gate={"suites": [{"path": "suite.json"}]})


def _given_splits(at: Setting) -> Case:
    export = at.exported(**FEW)
    parts = (f"--{part}={export / part / 'events'}" for part in ("train", "validation", "test"))
    return Case(["gate", *parts])


def _recommenders(at: Setting) -> Case:
    """Every line repeats a history, so a quarter of the log makes gigabytes."""
    config = at.config(logs.other_shop(at.rows // 4), **FEW)
    return Case(["export", config, "--to", at.folder / "export", "--format=recommenders"])


def _train(at: Setting) -> Case:
    config = at.config(logs.small_catalogue(at.rows // 50), gate={"min_users": 0}, **FEW)
    return Case(["train", config, "din", "--to", at.folder / "model", "--option=epochs=1"])


def _of_many_files(at: Setting, command: str, *options: str) -> dict[str, Any]:
    config = at.config(logs.small_files(at.rows // 4), **FEW)
    return measure(RANKGATE, command, config, "--json", *options).output


def _diff(at: Setting) -> Case:
    """A result grows with its files."""
    ids = [_of_many_files(at, "run", f"--set=metrics.k=[{k}]")["run_id"] for k in (5, 10)]
    return Case(["diff", at.folder / "bench.toml", *ids], empty_store=False)


def _prune(at: Setting) -> Case:
    _of_many_files(at, "gate")
    return Case(["prune", at.folder / "bench.toml", "--days=0"], empty_store=False)


def _history(at: Setting) -> Case:
    """One run, stored again under other dates: ten years of them at the full size."""
    config = at.config(logs.other_shop(200_000), gate={"min_users": 0})
    result = measure(RANKGATE, "run", config, "--json").output
    runs = Runs(Store(Location.of(at.folder / "store")), result["name"])
    for back in range(1, 3_650 * at.rows // ROWS):
        date = str(dt.date.fromisoformat(result["date"]) - dt.timedelta(back))
        runs.commit(result | {"date": date}, verdict(result))
        runs.make_current(date, result["run_id"])
    return Case(["history", config], empty_store=False)


def _spark_frame(file: Path) -> Any:
    from pyspark.sql import SparkSession

    return SparkSession.active().read.parquet(str(file))


FEATURES: dict[str, Callable[[Setting], Case]] = {
    **{
        f"sampler-{name}": lambda at, name=name: at.run(candidates={"sampling": name})
        for name in ("popularity", "recent", "uniform", "category")
    },
    "pool-available": lambda at: at.run(candidates={"pool": "available"}),
    "logged-with-column": lambda at: at.run(
        logs.slates(at.rows), **LOGGED, models={"served": {"column": "pctr"}}
    ),
    "full-ranking": lambda at: at.run(
        logs.small_catalogue(at.rows), candidates={"negatives": "all"}
    ),
    "last-item": lambda at: at.run(split={"kind": "last-item", "validation": 1, "test": 1}),
    "core-on-train": lambda at: at.run(filter={"on": "train"}),
    "every-slicing": lambda at: at.run(
        metrics={"by": ["history_length", "category", "item_popularity", "cold_item", "repeat"]}
    ),
    "own-suite": _suite,
    **{
        f"model-{name}": lambda at, name=name: at.model(builtin=name)
        for name in ("random", "item-knn", "markov")
    },
    "model-python": lambda at: at.run(models=IDLE),
    "model-onnx": lambda at: at.model(onnx=stand_ins.onnx_file(at.folder)),
    "model-mlflow": lambda at: at.model(mlflow=stand_ins.mlflow_folder(at.folder)),
    "model-http": lambda at: at.run(
        models={"own": {"http": at.stack.enter_context(stand_ins.service())}}, **FEW
    ),
    "model-scores": _scores,
    "init": lambda at: Case(["init", logs.other_shop(at.rows), "--to", at.folder / "made.toml"]),
    "gate": lambda at: Case(["gate", at.config()]),
    "gate-given-splits": _given_splits,
    "export": lambda at: at.export(),
    "export-train-negatives": lambda at: at.export("--train-negatives", 1),
    "export-recbole": lambda at: at.export("--format", "recbole"),
    "export-recommenders": _recommenders,
    "train": _train,
    "history": _history,
    "diff": _diff,
    "prune": _prune,
    "metrics": lambda at: at.metrics(logs.scored(5 * at.rows)),
    "metrics-half-positive": lambda at: at.metrics(logs.balanced(5 * at.rows)),
    "metrics-arrow": lambda at: at.metrics(logs.scored(at.rows), pq.read_table),
    "metrics-pandas": lambda at: at.metrics(
        logs.scored(at.rows), lambda file: pq.read_table(file).to_pandas()
    ),
    "metrics-spark": lambda at: at.metrics(logs.scored(at.rows), _spark_frame),
}
COMMANDS_ONLY = ("init", "gate", "export", "train", "history", "diff", "prune")


def timed(name: str, rows: int, ways: str) -> tuple[Measured | None, Measured | None]:
    """Through the command line, and through Python."""
    command = call = None
    with contextlib.ExitStack() as stack:
        case = FEATURES[name](at := Setting(name, rows, stack))
        if case.command and "command" in ways:
            if case.empty_store:
                shutil.rmtree(at.folder / "store", ignore_errors=True)
            command = measure(RANKGATE, *case.command, "--json")
        if case.call and "python" in ways:
            shutil.rmtree(at.folder / "store", ignore_errors=True)
            started = time.perf_counter()
            result = case.call()
            call = Measured(time.perf_counter() - started, 0, result.to_dict())
            if result.status != "passed":
                raise SystemExit(f"{name}: {result}")
    return command, call


def _cells(small: Measured | None, large: Measured | None, unit: str) -> Iterator[str]:
    if small and large:
        one, ten = getattr(small, unit), getattr(large, unit)
        yield from (f"{one:.1f}", f"{ten:.1f}")
    else:
        yield from ("", "")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("names", nargs="*", metavar="FEATURE", help=", ".join(FEATURES))
    options.add_argument("--through", choices=["command", "python"], default="command, python")
    options.add_argument("--stages", action="store_true", help="also print each stage's seconds")
    asked = options.parse_args()
    if unknown := set(asked.names) - set(FEATURES):
        options.error(f"no such feature: {', '.join(unknown)}")
    os.environ.pop("PREFECT_API_URL", None)
    os.environ.update(ENVIRONMENT)
    warm_up()
    rows = round(ROWS * asked.scale)
    print(
        "| Feature | Command, s | 10x | GiB | 10x | Python, s | 10x |", "| --- " * 7 + "|", sep="\n"
    )
    with contextlib.ExitStack() as stack:
        if "python" in asked.through:  # an idle session would share its pages with the commands'
            stack.enter_context(spark_session(Spark(), rows_in_jvm=True))
            stack.enter_context(prefect_api())
        for name in asked.names or FEATURES:
            if "python" in asked.through and not name.startswith(COMMANDS_ONLY):
                timed(name, 200_000, "python")  # loads this feature's kernels and libraries
            (command, call), (large, large_call) = (
                timed(name, size, asked.through) for size in (rows // 10, rows)
            )
            cells = [
                *_cells(command, large, "seconds"),
                *_cells(command, large, "gib"),
                *_cells(call, large_call, "seconds"),
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            if asked.stages:
                print(call or command, large_call or large, sep="\n", flush=True)


if __name__ == "__main__":
    main()
