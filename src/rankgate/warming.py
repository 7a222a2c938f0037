"""An installation's one-off work: compiled kernels, the charts' script and Spark's classes."""

import tempfile
from pathlib import Path

from rankgate import api, demo
from rankgate.config import load
from rankgate.config.schema import Spark
from rankgate.spark_jobs import class_archive


def warm_up() -> Path:
    """Run one date of the demo, which needs all of those, and return the archive's path."""
    with (
        tempfile.TemporaryDirectory(prefix="rankgate-") as folder,
        class_archive.recording() as own,
    ):
        spark = Spark(conf={"spark.driver.extraJavaOptions": own})
        api.run(load(demo.furnish(Path(folder))).model_copy(update={"spark": spark}))
    return class_archive.archive_file()
