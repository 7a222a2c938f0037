"""Carrying an error out of a Spark task as its message, without the JVM's trace."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from rankgate import errors
from rankgate.config.redaction import without_secrets
from rankgate.errors import RankgateError

_NO_ANSWER = ("Py4JError", "Py4JNetworkError")  # unless they quote Java's trace


class SparkFailure(RankgateError):
    """A job failed for a reason that no task reported."""


class WorkerCrash(SparkFailure):
    """The Python process of a task ended."""


@contextmanager
def in_task() -> Iterator[None]:
    try:
        yield
    except (RankgateError, OSError) as error:
        kind = type(error).__name__ if isinstance(error, RankgateError) else "RankgateError"
        sealed = json.dumps([kind, str(error)]).encode().hex()
        raise RuntimeError(f"rankgate-error:{sealed}") from None


@contextmanager
def on_driver() -> Iterator[None]:
    try:
        yield
    except RankgateError:
        raise
    except Exception as error:
        text = str(error)
        if sealed := re.search(r"rankgate-error:([0-9a-f]+)", text):
            kind, message = json.loads(bytes.fromhex(sealed[1]))
            raise getattr(errors, kind, RankgateError)(message) from None
        if "worker exited unexpectedly" in text:
            raise WorkerCrash("A Spark worker crashed, or ran out of memory.") from error
        unanswered = type(error).__name__ in _NO_ANSWER and "Trace:" not in text
        if unanswered or isinstance(error, ConnectionError | EOFError):
            raise SparkFailure(
                "Spark's JVM has ended. If it ran out of memory, raise spark.driver.memory in "
                "spark.conf."
            ) from error
        causes = re.findall(r"^[^\s].*(?:Error|Exception)\b.*", text, re.MULTILINE) or [text]
        raise SparkFailure(without_secrets(f"A Spark job failed: {causes[-1][:500]}")) from error
