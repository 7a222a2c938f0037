import json
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.operations import day
from rankgate.config import load
from rankgate.errors import ConfigError
from rankgate.flows.launch import run_backfill
from rankgate.reporting.progress import Progress
from rankgate.store import Location, Store
from rankgate.store.pruning import prune
from rankgate.store.runs import Runs
from tests.operations.nights import Shop, assert_same, result_of

# Its scores depend on the date that it is built for, and it knows one date that it fails on.
DATED_MODEL = """
import zlib

class Dated:
    def __init__(self, date, broken):
        assert date != broken
        self.date = date

    def __call__(self, batch):
        items = batch["candidates"].flatten().to_pylist()
        return [zlib.crc32(f"{item} {self.date}".encode()) * int(item) % 1009 for item in items]
"""


def with_dated_model(shop, broken=""):
    (shop.folder / "dated.py").write_text(DATED_MODEL)
    return (
        "models.dated.python=dated:Dated",
        "models.dated.version=1",
        f"models.dated.options={{date='{{date}}', broken='{broken}'}}",
    )


def skipped(results):
    return [result["skipped"] for result in results]


def prune_everything(shop):
    prune(Store(Location.of(shop.store)), 0)
    assert not list(shop.store.glob("tables/*/*/*"))


def test_dates_side_by_side_shuffle_the_whole_window_once(daily):
    daily.backfill(3, 5, concurrency=3)
    events = Store(Location.of(daily.store)).stored("events")
    read = sorted(table.facts["parts_read"] for table in events)
    assert read in ([1, 1, 4], [1, 2, 4])  # the second, if a date takes its turn early


def test_only_dates_that_are_not_current_run_even_after_pruning(daily):
    middle = daily.run(4)
    results = daily.backfill(3, 5)
    assert [result["date"] for result in results] == [str(day(n)) for n in (3, 4, 5)]
    assert skipped(results) == [False, True, False]
    assert results[1]["run_id"] == middle["run_id"]
    assert json.loads((daily.store / "runs/shop/latest.json").read_text())["date"] == str(day(5))

    prune_everything(daily)
    assert skipped(daily.backfill(3, 5)) == [True] * 3
    assert not daily.parsed()
    assert daily.run(4)["run_id"] == middle["run_id"]
    assert sorted(daily.parsed().values()) == [file.name for file in daily.files[1:5]]


def test_a_window_of_which_one_file_was_pruned_parses_it_again(daily):
    expected = daily.run(4)
    prune_everything(daily)
    daily.run(3)
    assert daily.files[4].name not in daily.parsed().values()
    assert daily.run(4)["run_id"] == expected["run_id"]
    assert daily.files[4].name in daily.parsed().values()


def partition(shop):
    for number, file in enumerate(shop.files):
        (file.parent / f"dt={day(number)}").mkdir()
        shop.files[number] = file.rename(file.parent / f"dt={day(number)}" / file.name)


@pytest.mark.slow
def test_the_tables_on_disk_do_not_grow_with_the_dates(spark, prefect_url, tmp_path, monkeypatch):
    from rankgate.flows import backfill

    shop, sets = Shop(tmp_path, days=11, spark=spark), ["log.partition=dt"]
    partition(shop)
    with shop.files[0].open("a") as damaged:
        damaged.write("not a row\n" * 100)
    monkeypatch.setattr(backfill, "DATES_PER_INGEST", 2)
    commit, made, stored = Store.commit, Counter(), []

    def watched_commit(store, stage, *rest):
        made[stage] += 1
        stored.append({s: len(list(shop.store.glob(f"tables/{s}/*/"))) for s in made})
        return commit(store, stage, *rest)

    monkeypatch.setattr(Store, "commit", watched_commit)
    results = shop.backfill(3, 10, *sets)
    assert [result["status"] for result in results] == ["gate_failed"] + ["passed"] * 7
    assert (made["ingest"], made["requests"]) == (11, 8)
    assert max(count.get("requests", 0) for count in stored) <= backfill.KEPT_DATES + 2
    assert len(list(shop.store.glob("tables/requests/*/"))) == backfill.KEPT_DATES
    assert sorted(shop.parsed().values()) == [f.name for f in [shop.files[0], *shop.files[5:]]]
    assert Path(results[0]["inputs"][0]["quarantine"]).is_dir()

    assert skipped(shop.backfill(4, 10, *sets)) == [True] * 7
    again = shop.run(10, *sets)
    assert {"events", "candidates"} <= {own["stage"] for own in again["stages"] if own["reused"]}
    assert_same(shop.run(4, *sets), results[1])


@pytest.mark.parametrize(
    ("sets", "last", "complaint"),
    [
        ([], 3, "needs window.days"),
        (["window.days=4"], -1, "is after"),
        (["window.days=4"], 4000, "at most"),
    ],
)
def test_a_bad_range_is_refused(sets, last, complaint):
    with pytest.raises(ConfigError, match=complaint):
        run_backfill(load({"log": {"path": "x.csv"}}, sets), day(0), day(last), Progress())


@pytest.mark.slow
def test_a_backfill_equals_single_runs_and_runs_on_logs_cut_off_at_each_date(daily):
    # With no drop allowed, a date's verdict turns on which earlier dates were published before it.
    sets = (*with_dated_model(daily), "compare.max_drop_vs_previous=0.0")
    together = daily.backfill(3, 6, *sets, concurrency=4)
    assert {result["status"] for result in together} == {"passed", "regressed"}
    for number, result in enumerate(together, 3):
        single = daily.run(number, *sets, "store=single")
        assert_same(result, single)
        assert (result["guard"], result["run_id"]) == (single["guard"], single["run_id"])
        known = json.dumps([str(file) for file in daily.files[: number + 1]])
        assert_same(result, daily.run(number, *sets, "store=cut", f"log.path={known}"))


@pytest.mark.slow
def test_a_date_runs_again_when_its_model_its_config_or_its_guarded_past_changes(daily):
    sets = (*with_dated_model(daily), "compare.max_drop_vs_previous=0.5")
    daily.backfill(4, 4, *sets)
    assert skipped(daily.backfill(4, 4, *sets, "retention.days=9")) == [True]
    assert skipped(daily.backfill(3, 4, *sets)) == [False, False]
    (daily.folder / "dated.py").write_text(DATED_MODEL.replace("1009", "1013"))
    assert skipped(daily.backfill(3, 3, *sets)) == [False]
    assert skipped(daily.backfill(3, 3, *sets, "seed=1")) == [False]


@pytest.mark.slow
def test_a_late_file_changes_only_the_dates_whose_windows_hold_its_rows(
    spark, prefect_url, tmp_path
):
    shop = Shop(tmp_path, days=9, spark=spark)
    rows = shop.files[4].read_text().splitlines(keepends=True)
    shop.files[4].write_text("".join(rows[200:]))
    before = shop.backfill(3, 8)
    (shop.folder / "logs/late.csv").write_text("".join(rows[:200]))
    after = shop.backfill(3, 8)

    changed = [a["run_id"] != b["run_id"] for a, b in zip(before, after, strict=True)]
    assert changed == [False, True, True, True, True, False]
    assert skipped(after) == [not change for change in changed]
    runs = Runs(Store(Location.of(shop.store)), "shop")
    for old, new in zip(before, after, strict=True):
        assert_same(runs.resolve(old["run_id"]), old)
        assert runs.current(old["date"])["run_id"] == new["run_id"]


@pytest.mark.slow
def test_the_next_night_parses_one_file_and_old_files_stay_pruned(daily):
    deliver = daily.withhold(6)
    keep_little = "retention.days=1e-9"
    daily.run(5)
    before = daily.parsed()
    deliver()
    daily.run(6)
    assert [name for folder, name in daily.parsed().items() if folder not in before] == [
        daily.files[6].name
    ]

    daily.run(6, keep_little)
    assert not daily.parsed()
    daily.run(6)
    assert sorted(daily.parsed().values()) == [file.name for file in daily.files[3:]]


@pytest.mark.slow
def test_the_command_goes_on_past_bad_days_and_exits_by_precedence(daily, hook):
    partition(daily)
    (daily.folder / f"logs/dt={day(0)}/cut.csv.gz").write_bytes(b"\x1f\x8b\x08 cut short")
    sets = [*with_dated_model(daily, broken=day(4)), "log.partition=dt"]
    options = [f"--from={day(3)}", f"--to={day(7)}", "--json", *(f"--set={s}" for s in sets)]

    results = result_of(daily.start("backfill", *options), code=2)
    statuses = [result["status"] for result in results]
    assert statuses == ["error", "model_failed", "passed", "passed", "gate_failed"]
    assert "cut.csv.gz" in results[0]["error"]
    (text,) = hook.texts
    assert [str(day(number)) in text for number in (3, 4, 7)] == [True] * 3
    assert len(text.splitlines()) == 3
