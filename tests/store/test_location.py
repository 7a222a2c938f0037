import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankgate.store import Location


def test_an_object_that_is_replaced_while_it_is_read_is_read_again(tmp_path, monkeypatch):
    file, info = Location(str(tmp_path / "current.json"), root="file:///"), Location.info
    (tmp_path / "current.json").write_bytes(b"old")

    def replaced_meanwhile(location):
        (tmp_path / "current.json").write_bytes(b"newer")
        return info(location)

    monkeypatch.setattr(Location, "info", replaced_meanwhile)
    assert file.read_bytes() == b"newer"


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), Location.of(tmp_path / "file").writing() as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_uri_keeps_its_settings_and_shows_no_credentials():
    file = Location.of("s3://id:hush@bucket/store?region=eu-west-1") / "runs"
    assert str(file) == "s3://bucket/store/runs"
    assert Location.of(file.uri) == file


def test_requests_to_an_object_store_wait_side_by_side_and_answer_in_order():
    together = threading.Barrier(8, timeout=60)

    def ask(number):
        together.wait()
        if number >= 6:
            raise OSError(number)
        return number

    answers = Location.of("s3://bucket/store").map(ask, range(8))
    assert [next(answers) for _ in range(6)] == [0, 1, 2, 3, 4, 5]
    with pytest.raises(OSError, match="6"):
        next(answers)


def test_a_folder_that_appears_while_it_is_listed_is_empty(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        for number in range(3_000):
            folder = tmp_path / str(number)
            made, location = pool.submit(folder.mkdir), Location.of(folder)
            while not made.done():
                assert location.listing() == []
