"""What an object store does differently, on a real S3 server."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from rankgate.store import Location, Store, arrays
from rankgate.store.pruning import prune
from rankgate.store.runs import Runs
from tests.operations.servers import s3_bucket

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with s3_bucket(tmp_path_factory.mktemp("s3")) as (bucket, _):
        yield bucket


def test_a_failed_writer_leaves_the_object_as_it_was(bucket):
    (bucket / "file").write_bytes(b"whole")
    with suppress(KeyError), (bucket / "file").writing() as stream:
        stream.write(b"half")
        raise KeyError
    del stream
    gc.collect()
    assert (bucket / "file").read_bytes() == b"whole"


def test_an_object_that_goes_between_two_requests_is_not_found(bucket, monkeypatch):
    file, s3 = bucket / "going", bucket.fs
    file.write_bytes(b"{}")

    def open_and_lose(path, **options):
        stream = s3.open_input_stream(path, **options)
        s3.delete_file(path)
        return stream

    racing = SimpleNamespace(open_input_stream=open_and_lose, get_file_info=s3.get_file_info)
    with monkeypatch.context() as patch, pytest.raises(FileNotFoundError):
        patch.setattr(Location, "fs", racing)
        file.read_bytes()
    with pytest.raises(FileNotFoundError):
        file.move(bucket / "elsewhere")


def test_a_run_killed_while_publishing_is_pruned_unless_a_publisher_is_at_work(bucket):
    store = Store(bucket / "pruned")
    runs = Runs(store, "shop")
    whole, cut = runs.folder("2024-01-01", "whole"), runs.folder("2024-01-01", "cut")
    for file in (whole / "report.html", whole / "result.json", cut / "report.html"):
        file.write_bytes(b"{}")
    time.sleep(1.1)  # S3 keeps times in seconds
    with runs.locked():
        assert prune(store, 3).leftovers == 0
    assert prune(store, 3).leftovers == 1
    assert (cut.listing(), len(whole.listing())) == ([], 2)


def test_a_publisher_waits_for_the_pruning_of_its_runs(bucket):
    runs = Runs(Store(bucket / "waiting"), "shop")

    def publish():
        with runs.locked():
            return True

    with ThreadPoolExecutor(1) as pool:
        with runs.alone() as alone:
            published = pool.submit(publish)
            assert alone and not wait([published], 1.5).done
        assert published.result()


@pytest.mark.parametrize("size", [0, 1_000, 3_000_000])
def test_arrays_come_back_whether_they_travel_whole_or_in_parts(bucket, size):
    arrays.save(bucket / "arrays.arrow", values=np.arange(size))
    assert np.array_equal(arrays.load(bucket / "arrays.arrow")["values"], np.arange(size))
