import subprocess
import sys

import pytest

from rankgate.spark_jobs.failures import SparkFailure, on_driver

SCRIPT = """
import numpy, psutil
from rankgate.config.schema import Spark
from rankgate.spark_jobs.cluster import Cluster
from rankgate.spark_jobs.failures import SparkFailure

try:
    with Cluster(Spark(master="local[2]", conf={"spark.driver.memory": "512m"})) as cluster:
        print(cluster.fold([1, 2], lambda n: numpy.full(20_000_000, n)).sum())
        jvm = cluster.session.sparkContext._gateway.proc.pid
        cluster.fold([0], lambda _: psutil.Process(jvm).kill())
except SparkFailure as error:
    print(error)
"""


def test_results_over_a_large_catalogue_fit_a_small_heap_and_a_dead_jvm_is_named():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.startswith("60000000\nSpark's JVM has ended."), done.stdout + done.stderr


def test_a_call_that_java_refuses_is_not_taken_for_a_dead_jvm(spark):
    with pytest.raises(SparkFailure, match=r"A Spark job failed.*no_such_method"), on_driver():
        spark.sparkContext._jsc.no_such_method()


IDLING = """
import os, psutil
from rankgate.config.schema import Spark
from rankgate.spark_jobs.cluster import Cluster

with Cluster(Spark(master="local[1]")) as cluster:
    psutil.Process(cluster.fold([0], lambda _: os.getpid())).wait(300)
    print(cluster.fold([1, 2], int))
"""


@pytest.mark.slow
def test_a_worker_that_spark_ends_for_idling_goes_quietly():
    done = subprocess.run([sys.executable, "-c", IDLING], capture_output=True, text=True)
    assert done.stdout == "3\n"
    assert "Traceback" not in done.stderr
