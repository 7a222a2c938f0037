"""The two shapes of Spark job that the stages are made of: a fold and a shuffle.

Tasks read and write the store themselves, through pyarrow. What crosses the JVM is a few large
Arrow parcels and not rows, which it would convert one by one.
"""

import functools
import itertools
import math
import pickle
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa

from rankgate.config import Config
from rankgate.config.schema import Spark
from rankgate.spark_jobs import failures
from rankgate.spark_jobs.session import require_java, spark_session
from rankgate.store import fingerprint

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

U = TypeVar("U")
R = TypeVar("R")
Batches = Iterable[pa.RecordBatch]
Parcels = Iterable[tuple[int, pa.Buffer]]
_FAN_IN = 16  # with more tasks than this, executors merge results before the driver does


def add(left: Any, right: Any) -> Any:
    """Merge two results: numbers and arrays add, lists join, dicts and tuples merge by member."""
    if isinstance(left, dict):
        return left | {k: add(left[k], v) if k in left else v for k, v in right.items()}
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    return left + right


def parcel_row(shard: int, data: pa.Buffer | bytes) -> pa.RecordBatch:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    column = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pa.record_batch({"shard": pa.array([shard], pa.int32()), "parcel": column})


def _parcels(batches: Batches) -> Iterator[tuple[int, pa.Buffer]]:
    for batch in batches:
        for shard, parcel in zip(batch["shard"].to_pylist(), batch["parcel"], strict=True):
            yield shard, parcel.as_buffer()


def _results(batches: Batches) -> Iterator[Any]:
    return (pickle.load(pa.input_stream(parcel, "lz4")) for _, parcel in _parcels(batches))


def _packed(result: Any) -> pa.Buffer:
    """The JVM holds several copies of a result, and arrays over a catalogue are mostly alike."""
    return pa.compress(pickle.dumps(result, protocol=5), "lz4")


def map_batches(frame: "DataFrame", work: Callable[[Batches], Batches], schema: Any) -> "DataFrame":
    def task(batches: Batches) -> Batches:
        with failures.in_task():
            yield from work(batches)

    return frame.mapInArrow(task, schema)


def map_parcels(frame: "DataFrame", work: Callable[[Batches], Parcels]) -> "DataFrame":
    from pyspark.sql import types as T

    schema = T.StructType().add("shard", T.IntegerType()).add("parcel", T.BinaryType())
    return map_batches(frame, lambda b: itertools.starmap(parcel_row, work(b)), schema)


def numbers(batches: Batches) -> list[int]:
    """The numbers that `Cluster.numbered` gave this task."""
    return [number for batch in batches for number in batch["id"].to_pylist()]


class Cluster:
    """Starts Spark when a job first needs it, so that a run that reuses everything starts none."""

    def __init__(
        self,
        settings: Spark | None = None,
        session: "SparkSession | None" = None,
        *,
        rows_in_jvm: bool = False,
    ):
        self._settings, self._rows_in_jvm = settings or Spark(), rows_in_jvm
        self._given = session
        self._started: Future[SparkSession] | None = None
        self._shipped: set[Path] = set()
        self._lock = threading.Lock()
        self._exit = ExitStack()
        if session is None:
            require_java(self._settings)

    @classmethod
    def of(cls, config: Config, session: "SparkSession | None") -> Self:
        """Users' suites and catalogue tables are the only work that Spark does row by row."""
        rows_in_jvm = bool(config.gate.suites) or config.log.format == "table"
        return cls(config.spark, session, rows_in_jvm=rows_in_jvm)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._started:
            self._started.exception()
        self._exit.close()

    def warm_up(self) -> "Future[SparkSession]":
        """Start Spark in the background."""
        with self._lock:
            if self._started is None:
                self._started = _in_thread(self._start)
            return self._started

    def _start(self) -> "SparkSession":
        session = self._given or self._exit.enter_context(
            spark_session(self._settings, rows_in_jvm=self._rows_in_jvm)
        )
        with failures.on_driver():
            if not _is_local(session):
                session.addArtifacts(str(_package_zip()), pyfile=True)
            elif session.sparkContext.pythonExec == "python3":  # PySpark's guess, when not told
                session.sparkContext.pythonExec = sys.executable
            if self._given:
                return session
            # The first job loads the JVM's classes and starts the workers.
            map_parcels(session.range(1, numPartitions=1), lambda _: []).toArrow()
        return session

    @property
    def session(self) -> "SparkSession":
        return self.warm_up().result()

    @property
    def shares_this_machine(self) -> bool:
        return (
            _is_local(self._given or self.session)
            if self._given or self._settings.remote or self._settings.master
            else True
        )

    @functools.cached_property
    def cores(self) -> int:
        if _is_local(self.session):
            return self.session.sparkContext.defaultParallelism
        with failures.on_driver():
            numbered = self.session.range(2**14).selectExpr("spark_partition_id() AS task")
            tasks = numbered.selectExpr("max(task)").collect()
        return int(tasks[0][0]) + 1

    def ship(self, bundle: Callable[[], Path | None]) -> None:
        """Send a file, named by its content, to executors that are not on this machine."""
        session = self.session
        if not _is_local(session) and (file := bundle()):
            with self._lock, failures.on_driver():
                if file not in self._shipped:
                    session.addArtifacts(str(file), file=True)
                    self._shipped.add(file)

    def numbered(self, count: int, tasks_per_core: int = 1) -> "DataFrame":
        """The numbers below `count`, dealt out to tasks."""
        return self.session.range(count, numPartitions=min(count, self.cores * tasks_per_core))

    def fold(
        self, units: Sequence[U], work: Callable[[U], R], merge: Callable[[R, R], R] = add
    ) -> R:
        """Do the work for each of one or more units, and merge the results."""
        return self.fold_runs(units, lambda run: functools.reduce(merge, map(work, run)), merge)

    def fold_runs(
        self, units: Sequence[U], work: Callable[[list[U]], R], merge: Callable[[R, R], R] = add
    ) -> R:
        """As `fold`, for work that takes all of a task's units at once."""
        frame = self.numbered(len(units))
        return self.reduce(frame, lambda b: [work([units[i] for i in numbers(b)])], merge)

    def scatter(self, units: Sequence[U], send: Callable[[U], Parcels], shards: int) -> "DataFrame":
        """The sending half of a shuffle."""

        def sending(batches: Batches) -> Parcels:
            for number in numbers(batches):
                if number == 0:
                    yield from ((shard, b"") for shard in range(shards))
                if units:
                    yield from send(units[number])

        return map_parcels(self.numbered(max(len(units), 1)), sending)

    def exchange(
        self,
        sent: "DataFrame",
        shards: int,
        receive: Callable[[int, list[pa.Buffer]], R],
        merge: Callable[[R, R], R] = add,
    ) -> R:
        """Bring each shard's parcels together. Each must be sent one, if an empty one."""
        return self.exchange_runs(
            sent,
            shards,
            lambda run: functools.reduce(merge, itertools.starmap(receive, run)),
            merge,
        )

    def exchange_runs(
        self,
        sent: "DataFrame",
        shards: int,
        receive: Callable[[Iterator[tuple[int, list[pa.Buffer]]]], R],
        merge: Callable[[R, R], R] = add,
    ) -> R:
        """As `exchange`, for work that takes all of a task's shards, one after another."""

        def receiving(batches: Batches) -> Iterator[tuple[int, R]]:
            met = 0

            def arrivals() -> Iterator[tuple[int, list[pa.Buffer]]]:
                nonlocal met
                for shard, parcels in itertools.groupby(_parcels(batches), lambda row: row[0]):
                    met += 1
                    yield shard, [parcel for _, parcel in parcels if parcel.size]

            rest = arrivals()
            for first in rest:
                result = receive(itertools.chain([first], rest))
                yield met, result

        # Coalescing lays partitions end to end, so that a task meets one shard after another.
        frame = sent.repartitionById(shards, "shard").coalesce(self.cores)
        met, result = self.reduce(frame, receiving, lambda a, b: (a[0] + b[0], merge(a[1], b[1])))
        if met != shards:
            raise failures.SparkFailure(f"Spark delivered {shards} shards in {met} pieces.")
        return result

    def reduce(
        self,
        frame: "DataFrame",
        work: Callable[[Batches], Iterable[R]],
        merge: Callable[[R, R], R] = add,
    ) -> R:
        """Merge the results that `work` makes of each partition of a frame."""

        def merged(results: Iterable[R]) -> Parcels:
            rest = iter(results)
            for first in rest:
                yield 0, _packed(functools.reduce(merge, rest, first))

        partial = map_parcels(frame, lambda batches: merged(work(batches)))
        if self.cores > _FAN_IN:
            fewer = partial.repartition(math.isqrt(self.cores))
            partial = map_parcels(fewer, lambda batches: merged(_results(batches)))
        with failures.on_driver():
            # Interrupted, toArrow still waits for its job. Our own session is stopped instead.
            collected = partial.toArrow() if self._given else _in_thread(partial.toArrow).result()
        result: R = functools.reduce(merge, _results(collected.to_batches()))
        return result


def _in_thread(work: Callable[[], R]) -> Future[R]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


def _is_local(session: "SparkSession") -> bool:
    connect = type(session).__module__.startswith("pyspark.sql.connect")
    return not connect and str(session.sparkContext.master).partition("[")[0] == "local"


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="rankgate-")


@functools.cache
def _package_zip() -> Path:
    """This package's source, so that executors run the driver's version of it."""
    root = Path(__file__).parents[1]
    files = sorted([*root.glob("*.py"), *root.glob("*/*.py"), *root.glob("*/*.toml")])
    name = fingerprint([file.read_text("utf-8") for file in files])
    archive = Path(_scratch().name, f"rankgate-{name}.zip")
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as package:
        for file in files:
            package.write(file, file.relative_to(root.parent))
    return archive
