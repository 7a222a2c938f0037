"""The Python API. Heavy libraries are imported only when a function is called."""

import datetime as dt
import os
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rankgate.config import Config, load
from rankgate.config.load import validated
from rankgate.config.schema import Compare, GaucWeight, Metrics, Ties
from rankgate.errors import ConfigError, InputError
from rankgate.result import Result

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config


def run(
    config: ConfigSource,
    date: dt.date | str | None = None,
    spark: "SparkSession | None" = None,
    *,
    quiet: bool = False,
) -> Result:
    """Run the whole job and publish it. `date` is the last day of data used.

    A failed gate or model is a result with that `status`. A bad config or unreadable input raises
    a `rankgate.errors.RankgateError`. The caller's Spark session is used and left running.
    """
    settings, day = config if isinstance(config, Config) else load(config), as_date(date)

    from rankgate.flows.launch import run_once
    from rankgate.reporting.progress import Progress

    return Result(run_once(settings, day, Progress(quiet=quiet), spark))


def metrics(
    frame: Any,
    *,
    user: str | None = None,
    request: str | None = None,
    label: str | None = None,
    score: str | Sequence[str] = (),
    k: int | Sequence[int] = (2, 10),
    ties: Ties = "average",
    gauc_weight: GaucWeight = "clicks",
    primary: str = "gauc",
    by: str | Sequence[str] = (),
    baseline: str | None = None,
    guard: str | Sequence[str] = (),
    max_drop: float = 0.005,
    encoding: str = "utf-8",
    spark: "SparkSession | None" = None,
    scratch: str | os.PathLike[str] | None = None,
) -> Result:
    """Metrics of scored, labelled rows: a Spark, pandas or Arrow frame, or one or more paths.

    A list is the rows of one (user, request), or of one user. Each score column is a model.
    On a cluster, `scratch` is a folder or URI that the executors can reach too.
    """
    settings = validated(
        Metrics, {"k": k, "ties": ties, "gauc_weight": gauc_weight, "primary": primary, "by": by}
    )
    rules = validated(Compare, {"baseline": baseline, "guard": guard, "max_drop": max_drop})
    scores = (score,) if isinstance(score, str) else tuple(score)
    try:
        rules.check_names(list(scores) or ["score"])
    except ValueError as error:
        raise ConfigError(str(error)) from None

    from rankgate.flows.interrupts import sure_interrupts
    from rankgate.spark_jobs.cluster import Cluster
    from rankgate.spark_jobs.scored_input import Columns, Rows
    from rankgate.spark_jobs.scored_rows import measure_rows
    from rankgate.store import Location

    columns = Columns(user, request, label, scores, tuple(dict.fromkeys(settings.by)))
    in_spark = hasattr(frame, "mapInArrow")
    with sure_interrupts(), ExitStack() as stack:
        cluster = stack.enter_context(Cluster(session=frame.sparkSession if in_spark else spark))
        cluster.warm_up()
        if scratch is None and not cluster.shares_this_machine:
            raise ConfigError(
                "On a cluster, pass scratch=: a folder or URI that executors reach too."
            )
        folder = Location.of(scratch or tempfile.gettempdir()) / f"rankgate-{uuid.uuid4().hex}"
        if not folder.root:
            Path(folder.path).mkdir(mode=0o700, parents=True)
        stack.callback(folder.delete)
        if in_spark:
            rows = Rows.of_frame(frame, columns)
        else:
            files = _as_files(frame, columns.wanted, folder)
            rows = Rows.of_files(cluster, files, columns, encoding)
        return Result(measure_rows(cluster, rows, columns, settings, rules, folder))


def as_date(date: dt.date | str | None) -> dt.date | None:
    try:
        day = (
            None
            if date is None
            else dt.date.fromisoformat(str(date)[:10] if isinstance(date, dt.date) else date)
        )
    except ValueError:
        raise ConfigError(f"{date!r} is not a date. Write it as 2017-12-03.") from None
    if day and not 1900 <= day.year <= 2999:
        raise ConfigError(f"{day} is outside the years 1900 to 2999.")
    return day


def _as_files(frame: Any, wanted: Any, folder: Any) -> list[str]:
    """Paths as they are. A frame in memory reaches the tasks as a Parquet file."""
    if isinstance(frame, str | os.PathLike | list | tuple):
        return [os.fspath(path) for path in (frame if isinstance(frame, list | tuple) else [frame])]

    import pyarrow as pa
    import pyarrow.parquet as pq

    from rankgate import readers

    try:
        is_pandas = hasattr(frame, "iloc")
        table = frame if is_pandas else pa.table(frame)
        available = [str(name) for name in (frame.columns if is_pandas else table.column_names)]
        names = list(dict.fromkeys(readers.resolved(wanted, available, "The frame").values()))
        table = (
            pa.Table.from_pandas(frame[names], preserve_index=False)
            if is_pandas
            else table.select(names)
        )
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The frame cannot be read as a table: {error}") from None
    with (folder / "frame.parquet").writing() as stream:
        pq.write_table(
            table, stream, compression="none", use_dictionary=False, write_statistics=False
        )
    return [(folder / "frame.parquet").uri]
