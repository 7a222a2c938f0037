import datetime as dt
import decimal
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rankgate import readers
from rankgate.config.schema import Log
from rankgate.errors import ConfigError, InputError
from rankgate.readers import Column
from tests.readers.reading import US, T, read, saved

HEADER = "user,item,timestamp\n"
KUAISHOU = {
    "kuairec": (
        "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio\n"
        f"1,2,30,10,2020-07-05 00:08:23.438,20200705,{T}.438,3.0\n",
        ("1", "2", T * US + 438_000, 3.0),
    ),
    "kuairand": (
        f"user_id,video_id,date,hourmin,time_ms,is_click,is_like\n1,2,20220408,1900,{T}438,1,0\n",
        ("1", "2", T * US + 438_000, 1.0),
    ),
    "kuaishou": (
        f"user_id,photo_id,time_ms,effective_view,photo_kmeans_cluster_id\n1,2,{T}438,0,9\n",
        ("1", "2", T * US + 438_000, "9", 0.0),
    ),
}


def test_ids_stay_as_written(tmp_path):
    ids = ["007", "07", "7", "1", "4294967297", "9007199254740992", "9007199254740993"]
    ids += ["NA", "null", "None", "<script>", "=1+1"]
    rows, rejected = read(saved(tmp_path, HEADER + "".join(f"{i},{i},{T}\n" for i in ids)))
    assert (rows, rejected) == ([(i, i, T * US) for i in ids], [])


@pytest.mark.parametrize("odd", ["07", "-0", "0x7", "+7", "7 ", "7.0"])
def test_an_id_among_plain_numbers_stays_as_written(tmp_path, odd):
    ids = [*map(str, range(100)), odd]
    rows, _ = read(saved(tmp_path, HEADER + "".join(f"{i},x,{T}\n" for i in ids)))
    assert [row[0] for row in rows] == ids


def test_each_bad_row_is_quarantined_with_its_own_text(tmp_path):
    body = f'a,x,{T}\n\nb,x\nc,x,-\n,,\nd,x,{T},extra\n,x,{T}\ne,"x,{T}\nf,"x",{T}\ng,x,15'
    rows, rejected = read(saved(tmp_path, HEADER + body))
    assert [row[0] for row in rows] == ["a", "f"]
    assert dict(rejected) == {
        "b,x": "has 2 fields, not 3",
        "c,x,-": "timestamp is not a plausible time",
        f"d,x,{T},extra": "has 4 fields, not 3",
        f",x,{T}": "user is empty",
        f'e,"x,{T}': "a quote is not closed",
        "g,x,15": "timestamp is not a plausible time",
    }


def test_a_quote_in_tab_separated_text_may_be_a_plain_character(tmp_path):
    rows, _ = read(saved(tmp_path, f'user\titem\tts\na\t"Heat" (1995)\t{T}\nb\t12" LP\t{T}\n'))
    assert {row[1] for row in rows} == {'"Heat" (1995)', '12" LP'}


def test_two_stray_quotes_in_tab_separated_text_swallow_no_rows(tmp_path):
    text = f'user\titem\tts\na\t"Heat\t{T}\nb\tx\t{T}\nc\tLP 12"\t{T}\n'
    assert {row[1] for row in read(saved(tmp_path, text))[0]} == {'"Heat', "x", 'LP 12"'}


@pytest.mark.parametrize("piece_bytes", [7, 23, 64, 1000])
def test_pieces_never_start_inside_a_quoted_field(tmp_path, piece_bytes):
    notes = [f"x\nfake,row,{T},y", "\nleading", 'say ""hi""\n', "plain", ",\n,"] * 6
    text = "".join(f'u{n},i,{T},"{note}"\n' for n, note in enumerate(notes))
    path = saved(tmp_path, "A title\n\nuser,item,ts,note\n" + text)
    expected = [(f"u{n}", "i", T * US, note.replace('""', '"')) for n, note in enumerate(notes)]
    assert read(path, keep="note", piece_bytes=piece_bytes) == (expected, [])


def test_a_quoted_field_may_straddle_the_blocks_of_an_archive(tmp_path):
    text = "user,item,ts\n" + f'u,"a\nb\nc",{T}\n' * 200
    log = Log(path=str(saved(tmp_path, gzip.compress(text.encode()))))
    (piece,) = readers.plan_log(log, readers.list_files(log), timezone="UTC")
    raws = list(piece.raw(["item"], size=50))
    assert [item for raw in raws for item in raw.table["item"].to_pylist()] == ["a\nb\nc"] * 200


def test_each_file_has_its_own_unit_and_column_order(tmp_path):
    saved(tmp_path, f"{HEADER}a,x,{T}\n", "1.csv")
    saved(tmp_path, f"Timestamp, Item ,USER\n{T}001,y,b\n", "2.csv")
    assert read(tmp_path)[0] == [("a", "x", T * US), ("b", "y", T * US + 1000)]


def test_tiny_times_need_a_unit(tmp_path):
    path = saved(tmp_path, f"{HEADER}a,x,9\na,y,10\na,z,11\n")
    with pytest.raises(InputError, match="timestamp_unit"):
        read(path)
    assert [row[2] for row in read(path, timestamp_unit="s")[0]] == [9 * US, 10 * US, 11 * US]


def test_the_unit_is_found_past_a_long_run_of_empty_times(tmp_path):
    rows, rejected = read(saved(tmp_path, HEADER + "a,x,\n" * 20_000 + f"b,y,{T}000\n"))
    assert (rows, len(rejected)) == ([("b", "y", T * US)], 20_000)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("2017-11-25", {}, T * US),
        ("20171125", {}, T * US),
        ("2017-11-24T16:00:00.000001Z", {}, T * US + 1),
        ("2017-11-24 16:00:00 UTC", {}, T * US),
        ("2017-11-24 11:00:00 -0500", {}, T * US),
        ("25/11/2017 00:00", {}, T * US),
        ("11/25/2017 12:00:01 AM", {}, (T + 1) * US),
        ("25|11|17 00:00:00.25", {"timestamp_format": "%d|%m|%y %H:%M:%S.%f"}, T * US + 250_000),
        (f"{T}123456789", {}, T * US + 123_456),
        (f"{T}.000001", {}, T * US + 1),
        ("201711250001", {}, (T + 60) * US),
        ("24.11.2017T16:00Z", {"timestamp_format": "%d.%m.%YT%H:%MZ"}, T * US),
        ("24 Nov 2017 16:00 GMT", {"timestamp_format": "%d %b %Y %H:%M %Z"}, T * US),
        ("2122867355", {}, 2_122_867_355 * US),
    ],
)
def test_forms_of_time(tmp_path, text, settings, expected):
    path = saved(tmp_path, f"{HEADER}a,x,{text}\n")
    assert read(path, timezone="Asia/Shanghai", **settings) == ([("a", "x", expected)], [])


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("2017-02-28 10:00", "2017-02-29 10:00"),
        ("2017-02-28 10:00", "2017-02-28 10"),
        ("28/02/2017", "31/02/2017"),
        (T, T // 10),
        (T, -T),
        (T, T * 1000),
    ],
)
def test_times_that_cannot_be_are_quarantined(tmp_path, good, bad):
    rows, rejected = read(saved(tmp_path, f"{HEADER}a,x,{good}\nb,x,{good}\nc,x,{bad}\n"))
    assert (len(rows), [text for text, _ in rejected]) == (2, [f"c,x,{bad}"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}a,x,01/02/2024\n", "day or the month"),
        (f"{HEADER}a,x,1.51154E+12\n", "spreadsheet"),
        (f"{HEADER}a,x,43063.6666666667\n", "day numbers"),
        ("user,item\na,x\n", "no column 'timestamp'"),
        (f"{HEADER}a,x,{T}\n".encode("utf-16"), "`encoding`, such as .utf-16"),
        (f"user,thing,timestamp\na,x,{T}\n", "log.columns.item"),
        (f"user,item,item,timestamp\na,x,y,{T}\n", "two columns"),
        (f"1,2,{T}\n", "no header"),
        ('[{"user": 1}]', "not JSON lines"),
        (gzip.compress((HEADER + f"a,x,{T}\n" * 99).encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"(?s)log.csv.*{message}"):
        read(saved(tmp_path, content))


def test_a_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="longer than 16 MiB"):
        read(saved(tmp_path, gzip.compress(HEADER.encode() + b"x" * (17 << 20), 1)))


# gzip stamps the time unless told, and parallel workers must agree on the tests' names.
@pytest.mark.parametrize(
    "content", ["", "\n\n", HEADER, HEADER.strip(), gzip.compress(b"", mtime=0)]
)
def test_a_file_with_no_rows(tmp_path, content):
    assert read(saved(tmp_path, content)) == ([], [])


def test_text_in_another_encoding_is_never_garbled(tmp_path):
    path = saved(tmp_path, f"{HEADER}é,x,{T}\nb,x,{T}\n".encode("latin-1"))
    rows, rejected = read(path)
    assert len(rows) == 1 and "encoding" in rejected[0][1]
    assert read(path, encoding="latin-1")[0][0][0] == "é"


def test_the_odd_file_is_named():
    columns = {"a": ["x", "y"], "odd": ["x", "z"], "c": ["y", "x"], "empty": []}
    with pytest.raises(InputError, match=r"^odd .* lacks 'y' and adds 'z'"):
        readers.check_same_columns(columns)


def test_order_values_sort_as_numbers(tmp_path):
    values = ["-3", "1.25", "1.5", "2", "10", "9007199254740992", "9007199254740993"]
    body = "".join(f"a,x,{T},{value}\n" for value in [*values, "first"])
    rows, rejected = read(saved(tmp_path, "user,item,ts,n\n" + body), columns={"order": "n"})
    keys = [row[3] for row in rows]
    assert (keys, len(keys), len(rejected)) == (sorted(set(keys)), len(values), 1)


def test_irregular_json_lines_among_regular_ones(tmp_path):
    regular = [json.dumps({"user": n, "item": "x", "ts": T}) for n in range(300)]
    odd = [json.dumps({"user": user, "item": 7, "ts": f"{T}"}) for user in ("007", 2**70)]
    bad = [regular[0] * 2, '{"user": 1, "item":', "null", '{"user": 1, "item": "x", "ts": "-"}']
    bad.append('{"user": ' + "[" * 5000 + "]" * 5000 + "}")
    text = "\n".join([*regular[:150], *odd, "", *bad, *regular[150:]])
    rows, rejected = read(saved(tmp_path, text, "log.jsonl"))
    assert sorted(row[0] for row in rows) == sorted([*map(str, range(300)), "007", str(2**70)])
    assert {text for text, _ in rejected} == {line[:2000] for line in bad}


def test_parquet_types(tmp_path):
    moment = dt.datetime.fromtimestamp(T, dt.UTC)
    table = pa.table({"uid": [2**63 - 1, None], "sku": [7.0, 8.0], "ts": [moment, moment]})
    pq.write_table(table, tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True)
    rows, rejected = read(tmp_path, timezone="Asia/Shanghai")
    assert (rows, rejected[0][1]) == ([(str(2**63 - 1), "7", T * US)], "uid is empty")


@pytest.mark.parametrize(
    ("sql", "types"),
    [
        ("rating > 4 and item = '007'", {"rating": "double", "item": "string"}),
        ("played > length or not seen", {"played": "double", "length": "double", "seen": "bool"}),
        ("a / b >= 0.5 and c in (1, 2)", {"a": "double", "b": "double", "c": "double"}),
        ("coalesce(n, 0) > -1 and lower(`a b`) like 'x%'", {"n": "double", "a b": "string"}),
        ("dt between '2024-01-01' and '2024-02-01' and ok = true", {"dt": "string", "ok": "bool"}),
    ],
)
def test_a_condition_types_its_columns(sql, types):
    columns = readers.condition(Log(path="x", where=sql)).columns
    assert {name: str(kind) for name, kind in columns.items()} == types


@pytest.mark.parametrize("sql", ["a = ", "a = 1; b = 2", "a in (select 1)", "(" * 3000, "a = 'x"])
def test_a_bad_condition(sql):
    with pytest.raises(ConfigError, match=r"log\.where"):
        readers.condition(Log(path="x", where=sql))


def test_a_condition_reads_numbers_and_partition_folders(tmp_path):
    body = "".join(f"a,x,{T},{rating}\n" for rating in ("4.5", "", "NaN", "good"))
    saved(tmp_path, "user,item,ts,rating\n" + body, "shop=a%20b/part.csv")
    rows, rejected = read(tmp_path, where="rating > 4 and shop = 'a b'")
    assert [row[3:] for row in rows] == [(4.5, "a b"), (None, "a b"), (None, "a b")]
    assert [reason for _, reason in rejected] == ["rating is not a number"]


@pytest.mark.parametrize("format", KUAISHOU)
def test_kuaishou_layouts_never_pass_for_plain_clicks(tmp_path, format):
    text, row = KUAISHOU[format]
    path = saved(tmp_path, text)
    assert read(path, format=format) == ([row], [])
    log = Log(path=str(path))
    assert readers.recognised(log, readers.list_files(log)).format == format
    with pytest.raises(InputError, match=format):
        read(path)


@pytest.mark.parametrize("ids", ["A2SUAM1J3GNN3B,0000013714", "0000013714,A2SUAM1J3GNN3B"])
def test_amazon_ratings_in_either_order(tmp_path, ids):
    rows, _ = read(saved(tmp_path, f"{ids},5.0,{T}\n"), format="amazon")
    assert rows == [("A2SUAM1J3GNN3B", "0000013714", T * US)]


def test_a_catalogue_table_is_converted_like_a_file():
    log = Log(path="shop.clicks", format="table", keep=("Device",))
    table = pa.table({"uid": [1], "sku": ["x"], "ts": [T], "device": ["tv"], "other": [0]})
    needed = readers.needed_columns(log, table.column_names)
    assert needed == ["uid", "sku", "ts", "device"]
    rows = readers.parse_table(table.select(needed), log, timezone="UTC", name="clicks").rows
    assert rows.to_pylist() == [{"user": "1", "item": "x", "time": T * US, "keep:Device": "tv"}]


def test_score_files(tmp_path):
    path = saved(tmp_path, "User;Label;Score\na;1.0;0,5\na;false;nan\na;2;1\na;0;\n")
    wanted = {"user": Column(None, "id"), "request": Column(None, "id", required=False)}
    wanted |= {"label": Column(None, "label"), "model": Column("score", "number")}
    (piece,) = readers.plan_table([str(path)], wanted)
    (parsed,) = readers.read_table(piece)
    assert parsed.rows.column_names == list(piece.found) == ["user", "label", "model"]
    assert parsed.rows["label"].to_pylist() == [1, 0, 0]
    assert str(parsed.rows["model"].to_pylist()) == "[0.5, nan, None]"
    assert parsed.rejected["reason"].to_pylist() == ["Label is not 0 or 1"]


def read_parquet(folder, settings=None, **columns):
    table = pa.table({"user": ["a", "b"], "item": ["x", "y"], "ts": [T, T]} | columns)
    pq.write_table(table, folder / "log.parquet")
    return read(folder / "log.parquet", **settings or {})


def test_a_zone_name_other_than_utc_is_not_taken_for_local_time(tmp_path):
    path = saved(tmp_path, f"{HEADER}a,x,2017-11-24 11:00 EST\n")
    with pytest.raises(InputError, match="do not fit"):
        read(path, timestamp_format="%Y-%m-%d %H:%M %Z")


def test_ids_that_were_rounded_do_not_merge(tmp_path):
    body = f"1.23457E+17,x,{T}\n1.2345678901234568e+17,x,{T}\n1e17,x,{T}\n"
    rows, rejected = read(saved(tmp_path, HEADER + body))
    assert [row[0] for row in rows] == ["1e17"]
    assert ["rounded" in reason for _, reason in rejected] == [True, True]
    for ids in (np.array([7, 2**53 + 1], np.float64), np.array([7, 2**24 + 1], np.float32)):
        rows, rejected = read_parquet(tmp_path, item=ids)
        assert rows == [("a", "7", T * US)] and "item was rounded" in rejected[0][1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"ts": np.array([T, T + 5], np.float32)}, "32-bit floats"),
        ({"item": [b"\xff\x00", b"a"]}, "'item' holds bytes"),
    ],
)
def test_parquet_columns_that_cannot_serve(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_parquet(tmp_path, **columns)


def test_labels_may_be_decimals(tmp_path):
    labels = pa.array([decimal.Decimal(0), decimal.Decimal(1)], pa.decimal128(38, 10))
    rows, _ = read_parquet(tmp_path, {"columns": {"label": "y"}}, y=labels)
    assert [row[3] for row in rows] == [0, 1]


@pytest.mark.parametrize("other", ["a", 2.0])
def test_nan_in_json_is_no_id(tmp_path, other):
    lines = (json.dumps({"user": user, "item": 1, "ts": T}) for user in (float("nan"), other))
    rows, rejected = read(saved(tmp_path, "\n".join(lines), "log.jsonl"))
    assert (len(rows), rejected[0][1]) == (1, "user is empty")


def test_a_quote_escaped_as_spark_does_is_named(tmp_path):
    _, rejected = read(saved(tmp_path, f'{HEADER}a,"12\\" LP",{T}\n'))
    assert "escape=" in rejected[0][1]


@pytest.mark.parametrize("kept", ["SKU", "clicked", "aisle"])
def test_a_kept_column_cannot_give_the_answer_away(tmp_path, kept):
    path = saved(tmp_path, f"user,sku,ts,clicked,aisle\na,x,{T},1,toys\n")
    with pytest.raises(ConfigError, match="what was clicked"):
        read(path, keep=kept, columns={"label": "clicked", "category": "aisle"})
