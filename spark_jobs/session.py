"""A Spark session of our own, sized from the machine."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from rankgate.config.redaction import without_secrets
from rankgate.config.schema import Spark
from rankgate.errors import ConfigError
from rankgate.spark_jobs import class_archive

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_GIB = 2**30

# The JVM schedules tasks and moves parcels of Arrow bytes; the rows are worked on in Python.
_EVERYWHERE = {
    "spark.app.name": "rankgate",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.maxResultSize": "0",
    "spark.sql.adaptive.enabled": "false",  # every partition count is set by the job
    "spark.buffer.size": str(2**20),
}
_LOCAL = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.shuffle.compress": "false",  # no network lies between the two sides
    "spark.shuffle.file.buffer": "256k",
    "spark.python.daemon.module": "rankgate.spark_jobs.worker_daemon",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",  # a socket's path has about 100 bytes at most
}
_JAVA_OPTIONS = "-XX:+UseSerialGC -XX:-UsePerfData"


def require_java(settings: Spark) -> None:
    home = os.environ.get("JAVA_HOME")
    if not settings.remote and not shutil.which("java", path=home and str(Path(home, "bin"))):
        where = f"JAVA_HOME ({home}) holds no Java" if home else "Java was not found"
        raise ConfigError(
            f"{where}: install Java 17 or 21, such as with `apt install openjdk-17-jre-headless` "
            "or `brew install openjdk@17`."
        )


def _defaults(master: str | None, rows_in_jvm: bool) -> dict[str, str]:
    memory = psutil.virtual_memory().total
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    cores = max(1, min(allowed, memory // _GIB - 2))  # a worker takes under 1 GiB
    conf = {**_EVERYWHERE, "spark.master": master or f"local[{cores}]"}
    logging = Path(__file__).with_name("log4j2.properties").as_uri()
    conf["spark.driver.defaultJavaOptions"] = f"-Dlog4j2.configurationFile={logging}"
    conf["spark.driver.memory"] = f"{max(1024 + 256 * cores, memory // 6 >> 20)}m"  # a ceiling
    if conf["spark.master"].partition("[")[0] == "local":
        conf |= _LOCAL
        conf["spark.driver.defaultJavaOptions"] += (
            f" {_JAVA_OPTIONS} {class_archive.java_options()}"
        )
    if not rows_in_jvm:  # with no hot loop, compiling plans and optimising code only cost time
        conf["spark.sql.codegen.wholeStage"] = "false"
        conf["spark.driver.defaultJavaOptions"] += " -XX:TieredStopAtLevel=1"
    return conf


@contextmanager
def spark_session(settings: Spark, *, rows_in_jvm: bool = False) -> Iterator["SparkSession"]:
    """The process's running session, which is left running; or a new one, which is stopped."""
    from pyspark.sql import SparkSession

    if not settings.remote and SparkSession._instantiatedSession:
        yield SparkSession._instantiatedSession
        return
    require_java(settings)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    stopping = threading.Event()
    with ExitStack() as stack:
        try:
            if settings.remote:
                builder = SparkSession.builder.remote(settings.remote.get_secret_value())
                session = builder.config(map=settings.conf).create()
            else:
                builder = SparkSession.builder.config(
                    map=_defaults(settings.master, rows_in_jvm) | settings.conf
                )
                stack.enter_context(_jvm(builder._options, stopping))
                session = builder.getOrCreate()
        except ImportError as error:
            raise ConfigError("spark.remote needs: pip install 'rankgate[connect]'") from error
        except Exception as error:
            cause = without_secrets(" ".join(str(error).splitlines()[:2]))
            raise ConfigError(f"Spark did not start; it needs Java 17 or 21. {cause}") from error
        stack.callback(_stop, session)
        stack.callback(stopping.set)
        yield session


def _stop(session: "SparkSession") -> None:
    with suppress(ConnectionError):  # its JVM has died, and the job's own error says so
        session.stop()


@contextmanager
def _jvm(options: dict[str, str], stopping: threading.Event) -> Iterator[None]:
    """PySpark would keep its JVM until Python exits, and the next session with the old settings."""
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway

    if SparkContext._gateway:  # the caller's own
        yield
        return
    reader, writer = os.pipe()
    threading.Thread(target=_relay, args=[reader, stopping], daemon=True).start()
    with os.fdopen(writer, "wb") as errors:
        conf = SparkConf(loadDefaults=False).setAll(list(options.items()))
        gateway = launch_gateway(conf, {"stdout": errors, "stderr": errors})  # type: ignore[no-untyped-call]
    SparkContext._ensure_initialized(gateway=gateway)
    try:
        yield
    finally:
        SparkContext._gateway = SparkContext._jvm = None
        gateway.shutdown()
        if gateway.proc:
            gateway.proc.communicate()  # it exits when its input closes


def _relay(descriptor: int, stopping: threading.Event) -> None:
    """What the JVM and users' models print.

    Left out are the warning that Spark causes at each start, and the traces of idle workers whose
    sockets it closes as it stops.
    """
    with os.fdopen(descriptor, errors="replace") as lines:
        for line in lines:
            if not stopping.is_set() and not line.startswith("WARNING: Using incubator modules"):
                sys.stderr.write(line)
