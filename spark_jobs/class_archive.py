"""Spark's classes in the form that a JVM maps into memory, instead of loading each from its jar.

The JVM checks the archive against itself, the jars and a checksum. If any differs, as after an
upgrade, it loads the classes as usual.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from rankgate.errors import RankgateError
from rankgate.store import fingerprint

_QUIET = "-Xlog:cds*=off"


def archive_file() -> Path:
    """One for each installation of PySpark."""
    found = find_spec("pyspark")
    name = f"spark-{fingerprint(found and found.origin)}.jsa"
    return platformdirs.user_cache_path("rankgate") / name


def java_options() -> str:
    """None without an archive, since naming a missing one turns off the JDK's own as well."""
    if not os.access(file := archive_file(), os.R_OK):
        return ""
    return f"{_QUIET} -XX:+VerifySharedSpaces {_option('SharedArchiveFile', file)}"


@contextmanager
def recording() -> Iterator[str]:
    """Options for a JVM that ends inside the block. What it loads becomes the archive."""
    file = archive_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        yield f"{_QUIET} -XX:SharedArchiveFile= {_option('ArchiveClassesAtExit', draft)}"
        if not draft.exists():
            raise RankgateError(
                "Java made no archive of Spark's classes. It cannot when a folder with files in it "
                "is on the class path, as SPARK_CONF_DIR is. Runs work without one."
            )
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _option(name: str, file: Path) -> str:
    """Quoted as Spark's launcher reads it."""
    escaped = str(file).replace("\\", "\\\\").replace('"', '\\"')
    return f'"-XX:{name}={escaped}"'
