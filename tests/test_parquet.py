import random
from datetime import date, datetime
from decimal import Decimal
from itertools import permutations

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ebbtide as et

ORDERS = pa.table(
    {
        "Time": pa.array([1_000, 2_000, 3_000, 11_000], pa.timestamp("ms")),
        "uid": ["ann", None, "ann", "bob"],
        "shop": pa.array(["x", "y", "x", "x"]).dictionary_encode(),
        "money": [Decimal("0.10"), Decimal("1.00"), Decimal("0.20"), None],
        "tags": [["a"], [], None, ["b", "c"]],
    }
)


@pytest.fixture
def path(tmp_path):
    pq.write_table(ORDERS, tmp_path / "orders.parquet", row_group_size=3)
    return tmp_path / "orders.parquet"


def test_every_column_comes_back(path):
    assert et.read_parquet(path).collect().to_list() == ORDERS.to_pylist()


@pytest.mark.parametrize(("key", "keys"), [("uid", ["ann", None, "bob"]), ("shop", ["x", "y", "x"])])
def test_decimals_are_summed_exactly_by_text_and_dictionary_keys(path, key, keys):
    table = et.read_parquet(path).with_event_time("time").key_by(key).window("10s").sum("money").collect().to_arrow()
    assert table[key].equals(pa.chunked_array([keys]))
    assert table["money"].to_pylist() == [Decimal("0.30"), Decimal("1.00"), None]


def test_only_the_columns_that_the_job_uses_are_decoded(path):
    chunk = pq.read_metadata(path).row_group(0).column(4)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    assert [row["count"] for row in et.read_parquet(path).window_all("10s").count()] == [3, 1]
    with pytest.raises(et.DataError, match=r"orders\.parquet cannot be read"):
        et.read_parquet(path).collect()


def test_a_large_row_group_is_read_in_parts(tmp_path):
    table = pa.table({"n": pa.arange(0, 1_200_000)})
    pq.write_table(table, tmp_path / "n.parquet", row_group_size=len(table))
    assert et.read_parquet(tmp_path / "n.parquet").collect().to_arrow().equals(table)


def test_files_may_differ_in_column_order_and_in_types_that_lose_nothing(tmp_path):
    pq.write_table(pa.table({"a": [1], "b": ["x"]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"b": ["y"], "a": pa.array([2], pa.int8())}), tmp_path / "2.parquet")
    assert et.read_parquet(tmp_path).collect().to_list() == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
    pq.write_table(pa.table({"a": [2.5], "b": ["z"]}), tmp_path / "3.parquet")
    assert [row["a"] for row in et.read_parquet(tmp_path).collect().to_list()] == [1.0, 2.0, 2.5]
    pq.write_table(pa.table({"a": ["007"], "b": ["z"]}), tmp_path / "4.parquet")
    with pytest.raises(et.DataError, match=r"4\.parquet: column 'a'"):
        et.read_parquet(tmp_path / "*.parquet").collect()


def test_a_bad_row_is_named_by_its_number_in_the_file(tmp_path):
    pq.write_table(pa.table({"time": [datetime(2024, 5, 1)] * 4 + [None]}), tmp_path / "t.parquet", row_group_size=2)
    with pytest.raises(et.DataError, match=r"t\.parquet, row 5, column 'time'"):
        et.read_parquet(tmp_path / "t.parquet").window_all("1d").count().collect()


def test_a_truncated_file_raises(path):
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(et.DataError, match="cut short or damaged"):
        et.read_parquet(path)


def test_damage_gives_an_error_or_every_row(path):
    whole, chance, lengths = path.read_bytes(), random.Random(1), set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            lengths.add(len(et.read_parquet(path).collect()))
        except et.DataError:
            lengths.add(None)
    assert lengths == {None, len(ORDERS)}


def test_sparks_timestamps_reach_the_year_9999(tmp_path):
    rows = [{"until": datetime(9999, 12, 31, 0, 0, 0, 1)}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "f", use_deprecated_int96_timestamps=True, store_schema=False)
    assert et.read_parquet(tmp_path / "f").collect().to_list() == rows


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_usual_compression_is_read(compression, tmp_path):
    pq.write_table(ORDERS, tmp_path / "orders.parquet", compression=compression)
    assert et.read_parquet(tmp_path / "orders.parquet").collect().to_list() == ORDERS.to_pylist()


def test_a_page_that_fails_its_checksum_is_an_error(tmp_path):
    path, plain = tmp_path / "n.parquet", {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"word": ["intact"]}), path, write_page_checksum=True, **plain)
    path.write_bytes(path.read_bytes().replace(b"intact", b"broken"))
    with pytest.raises(et.DataError, match="damaged"):
        et.read_parquet(path).collect()


def test_a_column_that_a_file_lacks_is_null_there(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"b": ["x"]}), tmp_path / "2.parquet")
    assert et.read_parquet(tmp_path).collect().to_list() == [{"a": 1, "b": None}, {"a": None, "b": "x"}]
    pq.write_table(pa.table({"A": [3]}), tmp_path / "3.parquet")
    with pytest.raises(et.DataError, match="has 'a' where others have 'A'"):
        et.read_parquet(tmp_path).collect()


@pytest.mark.parametrize("pattern", ["", "day=*", "**/*.parquet"])
@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_partition_folders_are_columns(tmp_path, writer, pattern):
    rows = [
        {"n": 1, "day": date(2025, 1, 1), "shop": "a/b é", "zip": "007", "floor": 1},
        {"n": 2, "day": date(2025, 1, 2), "shop": None, "zip": "7", "floor": -2},
    ]
    folders = ["day", "shop", "zip", "floor"]
    if writer == "polars":
        pl.DataFrame(rows).write_parquet(tmp_path, partition_by=folders)
    else:
        pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path, folders)
    (tmp_path / "_SUCCESS").touch()
    stream = et.read_parquet(tmp_path / pattern)
    assert stream.collect().to_list() == rows
    counts = stream.with_event_time("day").key_by("shop").window("1d").count()
    assert [(row["shop"], row["window_start"].day) for row in counts] == [("a/b é", 1), (None, 2)]


def test_partition_folders_that_cannot_be_read_say_why(tmp_path):
    (tmp_path / "day=1" / "day=2").mkdir(parents=True)
    with pytest.raises(et.DataError, match="names the column 'day' twice"):
        et.read_parquet(tmp_path)
    with pytest.raises(FileNotFoundError, match="only read_parquet makes columns"):
        et.read_csv(tmp_path)


@pytest.mark.parametrize(("written", "read"), list(permutations(["csv", "jsonl", "parquet"], 2)))
def test_the_wrong_reader_names_the_right_one(tmp_path, written, read):
    getattr(et.stream(ORDERS), f"write_{written}")(tmp_path / "orders")
    with pytest.raises(et.DataError, match=f"read it with read_{written}"):
        getattr(et, f"read_{read}")(tmp_path / "orders").collect()


def test_a_row_group_of_null_keys_is_not_counted_under_the_key_before_it(tmp_path):
    table = pa.table({"time": [datetime(2024, 5, 1), datetime(2024, 5, 2)], "k": ["a", None]})
    pq.write_table(table, tmp_path / "k.parquet", row_group_size=1)
    assert [row["k"] for row in et.read_parquet(tmp_path / "k.parquet").key_by("k").window("1d").count()] == ["a", None]
