import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# It prints where the JVM found SparkContext.
JOB = """
from rankgate.config.schema import Spark
from rankgate.spark_jobs.cluster import Cluster

conf = {"spark.driver.extraJavaOptions": "-Xlog:class+load:file=classes.log"}
with Cluster(Spark(conf=conf)) as cluster:
    assert cluster.fold([1, 2], lambda n: n) == 3
print(*(line for line in open("classes.log") if " org.apache.spark.SparkContext source" in line))
"""


def test_runs_use_the_archive_and_do_without_a_damaged_one(tmp_path, prefect_url):
    cache = tmp_path / "a user's cache"

    def python(*words):
        own = os.environ | {"XDG_CACHE_HOME": str(cache)}
        line = [sys.executable, *words]
        done = subprocess.run(line, cwd=tmp_path, env=own, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    python("-m", "rankgate", "warm-up")
    (archive,) = cache.glob("rankgate/spark-*")
    assert list(tmp_path.iterdir()) == [cache]
    assert "shared objects file" in python("-c", JOB).stdout

    archive.chmod(0o600)
    with archive.open("r+b") as file:
        file.seek(archive.stat().st_size // 3)
        file.write(bytes(1_000_000))
    without = python("-c", JOB)
    assert "spark-core" in without.stdout
    assert "cds" not in without.stderr
