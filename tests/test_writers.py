import csv
import gzip
import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ebbtide as et

FORMATS = ["csv", "jsonl", "parquet"]
ROWS = [
    {"at": datetime(2024, 5, 1, 9, 0, 0, 250), "day": date(2024, 5, 1), "n": -1, "x": 0.1, "ok": True, "text": text}
    for text in ["plain", 'a "b", c', "two\r\nlines", " padded ", "", "é;\t\x01\\"]
] + [{"at": None, "day": None, "n": None, "x": 1e300, "ok": None, "text": "NA"}]


def write(stream, format, path, **options):
    return getattr(stream, f"write_{format}")(path, **options)


@pytest.mark.parametrize("suffix", [*FORMATS, "csv.gz", "jsonl.gz"])
def test_what_is_written_is_read_back(tmp_path, suffix):
    format, path = suffix.removesuffix(".gz"), tmp_path / f"out.{suffix}"
    assert write(et.stream(ROWS), format, path).rows_out == len(ROWS)
    assert getattr(et, f"read_{format}")(path).collect().to_list() == ROWS
    assert list(tmp_path.iterdir()) == [path]


def test_other_programs_read_the_same_text(tmp_path):
    texts = [row["text"] for row in ROWS]
    et.stream(ROWS).write_csv(tmp_path / "out.csv.gz")
    with gzip.open(tmp_path / "out.csv.gz", "rt", encoding="utf-8", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == texts
    et.stream(ROWS).write_jsonl(tmp_path / "out.jsonl")
    assert [json.loads(line)["text"] for line in (tmp_path / "out.jsonl").read_bytes().splitlines()] == texts


def test_zones_decimals_and_nested_values_as_text(tmp_path):
    at = datetime(2024, 5, 1, 9, tzinfo=ZoneInfo("Asia/Kolkata"))
    stream = et.stream([{"at": at, "sum": Decimal("1.50"), "nan": math.nan, "in": {"tags": ["a", None]}}])
    stream.write_jsonl(tmp_path / "out")
    assert (tmp_path / "out").read_text() == (
        '{"at":"2024-05-01T09:00:00.000000+05:30","sum":1.50,"nan":null,"in":{"tags":["a",null]}}\n'
    )
    stream.write_csv(tmp_path / "out")
    assert (tmp_path / "out").read_text() == (
        'at,sum,nan,in\n2024-05-01 09:00:00.000000+05:30,1.50,NaN,"{""tags"":[""a"",null]}"\n'
    )


@pytest.mark.parametrize("format", FORMATS)
def test_rows_keep_their_order_on_several_threads(tmp_path, format):
    table = pa.table({"n": pa.arange(0, 600_000)})
    write(et.stream(table), format, tmp_path / "out", threads=2)
    assert getattr(et, f"read_{format}")(tmp_path / "out").collect().to_arrow().equals(table)


def test_a_run_that_starts_again_writes_each_row_once(tmp_path):
    (tmp_path / "in.csv").write_text("n\n" + "1\n" * 1_000_000 + "2.5\n")
    assert et.read_csv(tmp_path / "in.csv").write_csv(tmp_path / "out.csv").rows_out == 1_000_001
    assert (tmp_path / "out.csv").read_text() == "n\n" + "1.0\n" * 1_000_000 + "2.5\n"


def test_formulas_are_defused_and_numbers_are_not(tmp_path):
    formulas, harmless = ["=1+1", "@SUM(A1)", "+A1", "-1+2", " =1", "\tx", "-inf"], ["-5", "+1.5e3", "-", "a=b"]
    stream = et.stream({"=name": formulas + harmless, "n": [-1] * 11})

    def cells(**options):
        stream.write_csv(tmp_path / "out.csv", **options)
        with (tmp_path / "out.csv").open(newline="") as file:
            return [list(column) for column in zip(*csv.reader(file), strict=True)]

    assert cells() == [["'" + text for text in ["=name", *formulas]] + harmless, ["n"] + ["-1"] * 11]
    assert cells(escape_formulas=False)[0] == ["=name", *formulas, *harmless]


def test_no_results_still_give_the_columns(tmp_path):
    nothing = et.stream({"a": [1], "b": ["x"]}).filter("a > 1")
    nothing.write_csv(tmp_path / "out.csv")
    nothing.write_parquet(tmp_path / "out.parquet")
    assert (tmp_path / "out.csv").read_text() == "a,b\n"
    assert pq.read_table(tmp_path / "out.parquet").column_names == ["a", "b"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_failed_run_leaves_the_old_file_and_nothing_else(tmp_path, format):
    def failing():
        yield from [{"n": 1}] * 20_000
        raise ZeroDivisionError

    (path := tmp_path / "out").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write(et.stream(failing()), format, path)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_replacing_a_file_keeps_its_permissions_and_links(tmp_path):
    (target := tmp_path / "target.csv").write_text("n\n1\n2\n")
    target.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    et.read_csv(link).filter("n > 1").write_csv(link)
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "n\n2\n", 0o600)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_is_an_os_error(format):
    with pytest.raises(OSError, match="No space left"):
        write(et.stream(ROWS), format, "/dev/full")


def test_a_missing_folder_raises_before_any_row_is_read(tmp_path):
    rows = iter(ROWS)
    with pytest.raises(FileNotFoundError, match=r"out\.csv"):
        et.stream(rows).write_csv(tmp_path / "absent" / "out.csv")
    assert list(rows) == ROWS


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (15.0, "15.0"),
        (1e7, "1.0E7"),
        (-0.00012, "-1.2E-4"),
        (math.inf, "Infinity"),
        (None, "null"),
        (True, "true"),
        (["a", "b"], "[a, b]"),
        (datetime(1970, 1, 1), "1970-01-01T00:00"),
        (datetime(1970, 1, 1, 0, 0, 10), "1970-01-01T00:00:10"),
        (datetime(1969, 12, 31, 23, 59, 0, 120_000), "1969-12-31T23:59:00.120"),
        (datetime(2024, 5, 1, 9, 0, 0, 1, UTC), "2024-05-01T09:00:00.000001Z"),
    ],
)
def test_print_spells_values_as_flink_does(capsys, value, text):
    et.stream([{"k": "u1", "v": value}]).print()
    assert capsys.readouterr().out == f"+I[u1, {text}]\n"


def test_times_in_units_that_parquet_lacks_are_still_times_to_other_programs(tmp_path):
    rows = [{"at": datetime(2024, 5, 1, 9), "day": date(2024, 5, 1), "clock": time(9), "all": [datetime(2024, 5, 1)]}]
    kinds = {"at": pa.timestamp("s"), "day": pa.date64(), "clock": pa.time32("s"), "all": pa.list_(pa.timestamp("s"))}
    et.stream(pa.Table.from_pylist(rows, pa.schema(kinds))).write_parquet(tmp_path / "out")
    assert pq.read_table(tmp_path / "out").to_pylist() == rows


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_repeated_text_reaches_parquet_as_it_is(kind, tmp_path):
    few = [None, "", "ann", "é", "a name of more than seven bytes"] * 4000
    table = pa.table({"text": pa.array(few + [f"new {n}" for n in range(200)], kind)})
    et.stream(table).write_parquet(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet") == table
