"""The benchmarks' inputs. Each is made once, and kept under its name and size."""

import functools
import gzip
import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from rankgate.synthetic import FIRST_SECOND, Shape, tables, write_log

WORK = Path(__file__).parent.absolute() / "work"
_PLAIN = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")


def _kept(suffix: str) -> Callable[[Callable[[Path, int], None]], Callable[[int], Path]]:
    def decorate(write: Callable[[Path, int], None]) -> Callable[[int], Path]:
        @functools.wraps(write)
        def made(rows: int) -> Path:
            path = WORK / "logs" / f"{write.__name__}-{rows}{suffix}"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write(draft := path.with_name(f"draft-{path.name}"), rows)
                draft.rename(path)
            return path

        return made

    return decorate


def _write(path: Path, parts: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        for table in parts:
            pyarrow.csv.write_csv(table, file, _PLAIN)


def _with(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def _clicks(users: Any, items: Any) -> pa.Table:
    seconds = FIRST_SECOND + np.random.default_rng(0).integers(9 * 86_400, size=len(users))
    columns = [users, items, np.ones(len(users), int), pa.repeat("pv", len(users)), seconds]
    return pa.table(columns, ["user", "item", "category", "behavior", "timestamp"])


@_kept(".csv")
def taobao(path: Path, rows: int) -> None:
    write_log(path, rows)


@_kept(".csv")
def kuaishou(path: Path, rows: int) -> None:
    """The SURGE paper's log has about 250 clicks for each user and 50 for each item."""
    write_log(path, rows, mean_length=250, items=rows // 50, days=7)


@_kept(".csv")
def other_shop(path: Path, rows: int) -> None:
    """Another seed, shorter histories, and a catalogue that grows as fast as the log."""
    write_log(path, rows, mean_length=70, items=rows // 25, seed=11)


@_kept(".csv")
def small_catalogue(path: Path, rows: int) -> None:
    """The same 500 items at any size, since ranking them all costs requests times items."""
    write_log(path, rows, mean_length=40, items=500, seed=12)


@_kept(".csv")
def slates(path: Path, rows: int) -> None:
    """Slates of ten as they were shown, with the score that each item was served with."""
    random, slate = np.random.default_rng(13), np.arange(rows // 10)
    served = random.beta(1, 6, 10 * len(slate)).round(4)
    columns = {
        "user": random.integers(len(slate) // 20, size=len(slate)).repeat(10),
        "item": (random.random(len(served)) ** 2 * (rows // 50)).astype(int),
        "timestamp": FIRST_SECOND + random.integers(9 * 86_400, size=len(slate)).repeat(10),
        "slate": slate.repeat(10),
        "clicked": (random.random(len(served)) < served).astype(int),
        "pctr": served,
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def with_text_ids(table: pa.Table) -> pa.Table:
    def spelled(column: pa.ChunkedArray) -> pa.Array:
        encoded = column.combine_chunks().dictionary_encode()
        digests = (hashlib.md5(b"%d" % n).digest() for n in encoded.dictionary.to_pylist())
        return pa.array(str(uuid.UUID(bytes=digest)) for digest in digests).take(encoded.indices)

    return _with(table, user=spelled(table["user"]), item=spelled(table["item"]))


@_kept(".csv")
def text_ids(path: Path, rows: int) -> None:
    _write(path, map(with_text_ids, tables(Shape(rows))))


@_kept(".csv")
def many_categories(path: Path, rows: int) -> None:
    made = tables(Shape(rows))
    _write(path, (_with(t, category=t["item"].to_numpy() % 10_000) for t in made))


@_kept(".csv")
def whole_catalogue(path: Path, items: int) -> None:
    """A user for every ten items. Each has 50 events, and each item 5."""
    order = np.random.default_rng(0).permutation(items)
    events = np.arange(5 * items)
    _write(path, [_clicks(events // 50, order[events % items])])


@_kept(".csv")
def popular_item(path: Path, rows: int) -> None:
    """A third of the rows are on one item."""

    def skewed(table: pa.Table) -> pa.Table:
        return _with(table, item=np.where(np.arange(len(table)) % 3, table["item"].to_numpy(), 1))

    _write(path, map(skewed, tables(Shape(rows))))


@_kept(".csv")
def long_histories(path: Path, rows: int) -> None:
    """A thousand users at any size, so that the histories grow with the log."""
    write_log(path, rows, mean_length=max(rows // 1_000, 30))


@_kept(".csv")
def many_items(path: Path, rows: int) -> None:
    """An item for every four rows."""

    def spread() -> Iterator[pa.Table]:
        done = 0
        for table in tables(Shape(rows)):
            yield _with(table, item=(done + np.arange(len(table))) % (rows // 4))
            done += len(table)

    _write(path, spread())


@_kept("")
def small_files(path: Path, rows: int) -> None:
    """A file for every 4,000 rows."""
    path.mkdir(exist_ok=True)
    parts = (t.slice(at, 4_000) for t in tables(Shape(rows)) for at in range(0, len(t), 4_000))
    for number, part in enumerate(parts):
        _write(path / f"{number:05}.csv", [part])


@_kept(".csv.gz")
def one_gzip(path: Path, rows: int) -> None:
    with taobao(rows).open("rb") as plain, gzip.open(path, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)


@_kept(".csv")
def slow_core(path: Path, rows: int) -> None:
    """Beside the usual log lies a band in which user n has items n to n + 9.

    The 10-core takes nine users off each of its ends in a round: 500 rounds at 20 million rows.
    """
    users = 10**9 + np.arange(rows // 2_222).repeat(10)
    _write(path, [*tables(Shape(rows)), _clicks(users, users + np.arange(len(users)) % 10)])


@_kept(".csv")
def robot(path: Path, rows: int) -> None:
    """One user has half of the rows, all on different items."""
    half = np.arange(rows // 2)
    _write(path, [*tables(Shape(len(half))), _clicks(np.zeros_like(half), half + 1)])


@_kept(".parquet")
def scored(path: Path, rows: int) -> None:
    _write_scored(path, rows, positives=1)


@_kept(".parquet")
def balanced(path: Path, rows: int) -> None:
    _write_scored(path, rows, positives=50)


def _write_scored(path: Path, rows: int, positives: int) -> None:
    """Lists of 100; a user has six of them on average."""
    random, step = np.random.default_rng(0), 10_000
    users = (random.random(rows // 100) < 1 / 6).cumsum()
    types = {"user": pa.int64(), "request": pa.int64(), "label": pa.int8(), "score": pa.float32()}
    with pq.ParquetWriter(path, schema := pa.schema(types)) as writer:
        for start in range(0, len(users), step):
            request = np.arange(start, min(start + step, len(users))).repeat(100)
            label = np.arange(len(request)) % 100 < positives
            score = (random.normal(size=len(request)) + label).astype(np.float32)
            columns = [users[request], request, label.astype(np.int8), score]
            writer.write_table(pa.table(columns, schema=schema))
