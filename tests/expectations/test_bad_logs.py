"""The checks that a log itself can fail."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankgate.expectations.checks import Check
from rankgate.expectations.gate import judge
from rankgate.synthetic import FIRST_SECOND
from tests.expectations.stages import Staged, failures

HEADER = "user,item,category,behavior,timestamp\n"


@pytest.fixture(scope="module")
def by_day(shop):
    """The shop's lines for each of its nine days."""
    days = [[] for _ in range(9)]
    for line in Path(shop["log"]["path"]).read_text().splitlines(keepends=True):
        if 0 <= (day := (int(line.rpartition(",")[2]) - FIRST_SECOND) // 86_400) < 9:
            days[day].append(line)
    return days


@pytest.fixture
def failed(cluster, shop, by_day, tmp_path):
    def gate(changed, *sets):
        (tmp_path / "log").mkdir(exist_ok=True)
        for day, lines in (dict(enumerate(by_day)) | changed).items():
            (tmp_path / "log" / f"{day}.csv").write_text(HEADER + "".join(lines))
        settings = shop | {"log": {"path": str(tmp_path / "log")}}
        return failures(Staged.of(cluster, tmp_path / "store", settings, *sets).gate().entries)

    return gate


def test_the_rejected_share_is_judged_file_by_file(failed, by_day):
    found = failed({2: by_day[2] + ["1,2,3,pv,-\n"] * 60})
    assert set(found) == {"rejected_share"}
    [offender] = found["rejected_share"]["offenders"]
    assert f"2.csv: 60 of {len(by_day[2]) + 60:,} rows" in offender
    assert "1,2,3,pv,-" in offender
    assert 60 / sum(map(len, by_day)) < 0.01


def test_a_day_with_only_stray_rows_is_missing(failed, by_day):
    found = failed({3: by_day[3][:2]})
    assert set(found) == {"no_missing_day"}
    assert found["no_missing_day"]["offenders"] == ["2017-11-28"]
    assert found["no_missing_day"]["retryable"]


def test_every_empty_day_is_missing_even_when_most_are(failed):
    found = failed({day: [] for day in range(5)})
    assert found["no_missing_day"]["offenders"] == [f"2017-11-{day}" for day in range(25, 30)]


def test_the_test_day_is_no_part_of_the_volume_that_it_is_held_against(failed, by_day):
    found = failed({8: by_day[8] * 3}, "window.days=2")
    usual = sum(",pv," in line for line in by_day[7])
    assert found["test_volume"]["observed"].endswith(f"against {usual:,}")


@pytest.mark.parametrize("lines", [lambda own: own[::3], lambda own: own * 3])
def test_a_partial_or_repeated_test_day(failed, by_day, lines):
    found = failed({8: lines(by_day[8])})
    assert found["test_volume"]["offenders"] == ["2017-12-03"]
    assert all(entry["retryable"] for entry in found.values())


def test_a_test_day_with_a_header_and_no_rows_is_waited_for(failed, suite):
    anything = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "user"}}
    found = failed({8: []}, suite("test", anything))
    assert set(found) == {
        "no_missing_day", "test_volume", "splits_not_empty", "min_users",
        "own: expect_table_row_count_to_be_between(test)",
    }  # fmt: skip
    assert all(entry["retryable"] for entry in found.values())


def test_an_empty_core_names_the_largest_k(cluster, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(f"user,item,timestamp\n1,a,{FIRST_SECOND}\n2,b,{FIRST_SECOND + 1}\n")
    settings = {"log": {"path": str(log)}, "filter": {"min_user_events": 2, "min_item_events": 2}}
    core = failures(Staged.of(cluster, tmp_path, settings).gate().entries)["core_not_empty"]
    assert core["observed"].startswith("of 2 events, the rounds left 0")
    assert core["advice"].startswith("The largest k that leaves any is 1:")
    assert not core["retryable"]


def test_ml_100k_has_too_few_users_on_its_last_day(cluster, data, tmp_path):
    log = {"path": str(data / "ml-100k" / "u.data"), "format": "movielens"}
    settings = {"log": log, "split": {"validation": "1d", "test": "1d"}}
    found = failures(Staged.of(cluster, tmp_path, settings).gate().entries)
    assert found["min_users"]["observed"].endswith("with 517 requests from 11 users")
    assert "test period longer" in found["min_users"]["advice"]


@pytest.mark.parametrize(
    ("value", "passes"), [(0, True), (2, True), (-1, False), (2.001, False), (float("nan"), False)]
)
def test_bounds_are_inclusive_and_a_missing_value_fails(value, passes):
    check = Check("some", value, 0, 2, "", "", "")
    assert judge([check]).passed == check.holds == passes


def test_one_fault_where_none_is_allowed_is_waited_for_if_it_may_be_late_data():
    assert Check("some", 1, 0, 0, "", "", "", retryable=True).awaits_data


def test_a_kept_column_that_follows_the_item_fails_until_it_is_kept_with_the_items(
    evaluate, shop, tmp_path
):
    rows = pd.read_csv(shop["log"]["path"], names=HEADER.strip().split(","))
    random = np.random.default_rng(0)
    rows["brand"] = (rows["item"] % 7).where(random.random(len(rows)) > 0.01, 9)
    rows["country"] = rows["user"] % 3
    rows["page"] = np.where(random.random(len(rows)) < 0.3, rows["item"] % 2, 2)
    rows["coupon"] = np.where(random.random(len(rows)) < 0.02, "yes", "")
    rows.to_csv(path := tmp_path / "wide.csv", index=False)
    settings = shop | {"log": {"path": str(path), "keep": ["brand", "country", "page", "coupon"]}}

    found = failures(evaluate(settings)["gate"])
    assert {name: own["offenders"] for name, own in found.items()} == {
        "kept_hides_target": ["brand"]
    }
    advised = f"items.path={path}", "items.keep=brand", "log.keep=['country', 'page', 'coupon']"
    result = evaluate(settings, *advised, "metrics.by=brand")
    assert result.status == "passed"
    assert len(result["slices"]["brand"]) >= 7
