import subprocess
import sys

import pytest

from rankgate.kernels.segments import search

OUTER = """
from rankgate.kernels.compiled import kernel
from sums.inner import step

@kernel
def first(values):
    return step(values[0]) * {}
"""
INNER = """
from rankgate.kernels.compiled import kernel

@kernel
def step(value):
    return value + {}
"""
CALL = """
import os, sys
import numpy as np
from sums.outer import first

def die_before_storing(event, given):
    if event == "os.rename" and "first" in given[1] and given[1].endswith(".nbc"):
        os._exit(0)

if sys.argv[2] == "killed":
    sys.addaudithook(die_before_storing)
print(first(np.array([2], sys.argv[1])), "stored" if first.stats.cache_hits else "compiled")
"""


@pytest.fixture
def call(tmp_path):
    """Install two kernels, of which one calls the other, and use them in a new process."""
    (package := tmp_path / "sums").mkdir()

    def run(dtype, *, times=1, plus=0, end="normal"):
        for name, text in ("__init__", ""), ("outer", OUTER), ("inner", INNER):
            file, text = package / f"{name}.py", text.format(times if name == "outer" else plus)
            if not file.exists() or file.read_text() != text:
                file.write_text(text)
        command = [sys.executable, "-B", "-c", CALL, dtype, end]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    return run


def test_a_kernel_that_a_task_names_is_the_cached_one(cluster):
    assert cluster.fold([0], lambda _: search.stats.cache_path) == search.stats.cache_path


def test_a_kill_while_storing_leaves_no_other_code_in_a_kernels_place(call):
    assert call("int64") == "2 compiled"
    assert call("float64", times=10, end="killed") == ""
    assert call("float64", times=10) == "20.0 compiled"


def test_each_signature_is_stored_until_a_kernel_that_it_calls_changes(call):
    assert (call("int64"), call("float64")) == ("2 compiled", "2.0 compiled")
    assert call("int64") == "2 stored"
    assert call("int64", plus=10) == "12 compiled"
