import json
import random
from datetime import UTC, datetime

import pytest

import ebbtide as et

MANY = 20_000  # well past the rows from which types are guessed


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        path = tmp_path / "events.jsonl"
        path.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines), "utf-8")
        return et.read_jsonl(path, **options)

    return read


def test_values_keep_their_json_types(read):
    row = {
        "id": "007",
        "n": 7,
        "x": 2.5,
        "ok": True,
        "none": None,
        "tags": ["é", '"'],
        "at": {"lat": 1.5, "path": [[1]]},
    }
    assert read(row).collect().to_list() == [row]


def test_marks_blank_lines_and_key_order_change_nothing(read):
    events = read('\ufeff{"a": 1, "b": "x"}\r', "", ' { "b":"y" , "a":2 } ', '{"a": 3}')
    assert events.collect().to_list() == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}, {"a": 3, "b": None}]


@pytest.mark.parametrize(
    ("texts", "zone"),
    [(["2024/5/1 9:00", "2024-05-01T09:00:00"], None), (["2024-05-01T09:00Z", "2024-05-01 11:00+02:00"], UTC)],
)
def test_times_are_recognised(read, texts, zone):
    counts = read(*({"time": text} for text in texts)).window_all("1m").count().collect().to_list()
    assert [(row["window_start"], row["count"]) for row in counts] == [(datetime(2024, 5, 1, 9, tzinfo=zone), 2)]


@pytest.mark.parametrize("run", [lambda stream: stream.collect().to_list(), list], ids=["collected", "iterated"])
def test_a_late_key_or_type_widens_the_columns(read, run):
    rows = run(read(*[{"n": 1, "id": 1, "in": {"a": 1}}] * MANY, {"n": 2.5, "id": "x", "in": {"b": 2}, "new": True}))
    assert rows[0] == {"n": 1.0, "id": "1", "in": {"a": 1, "b": None}, "new": None}
    assert rows[-1] == {"n": 2.5, "id": "x", "in": {"a": None, "b": 2}, "new": True}


def test_a_quoted_number_is_summed(read):
    events = read(*({"k": "a", "n": n} for n in (1, 2, "2.5", "NA")))
    assert events.key_by("k").sum("n").collect().to_list()[-1]["n"] == 5.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"k": "a", "n": "lots"}', "column 'n', value 'lots'"),
        ('{"k": "a", "n": 1', "not valid JSON"),
        ('{"k": "a", "n": 1} {"k": "a", "n": 1}', "not valid JSON"),
        ('[{"k": "a", "n": 1}]', "not a JSON object"),
        ('{"k": "a", "n": 1, "n": 2}', "appears twice"),
        ('{"k": "a", "n": ' + "[" * 100_000, "nested more than 64 deep"),
    ],
    ids=["text", "cut", "two", "array", "repeated", "deep"],
)
def test_a_bad_line_raises_or_is_set_aside(read, line, message):
    sums = read({"k": "a", "n": 1}, "", line, {"k": "a", "n": 2}).key_by("k").sum("n")
    with pytest.raises(et.DataError, match=rf"events\.jsonl, line 3.*{message}"):
        sums.collect()
    result = sums.collect(on_bad_row="skip")
    assert [row["n"] for row in result.to_list()] == [1, 3]
    assert [row["row"] for row in result.rejected.to_list()] == [line]


@pytest.mark.parametrize("number", ["01", "1.", ".5", "+1", "-", "1e", "1 2", "0x1"])
def test_a_line_like_the_last_is_still_checked(read, number):
    sums = read({"k": "a", "n": 1}, f'{{"k": "a", "n": {number}}}', *[{"k": "a", "n": 2}] * 3).key_by("k").sum("n")
    with pytest.raises(et.DataError, match=r"line 2.*not valid JSON"):
        sums.collect()


def test_lines_that_differ_in_more_than_their_values_are_read_alike(read):
    rng = random.Random(5)
    texts, numbers = ["", "a", 'q"', "é", "\\", "x" * 40, None], [0.0, -1.5, 1e300, 12.25, None]
    rows = [{"a key of more than sixteen bytes": rng.choice(texts), "n": rng.choice(numbers)} for _ in range(500)]
    styles = [{}] * 6 + [{"separators": (",", ":")}, {"sort_keys": True}, {"ensure_ascii": False}]
    assert read(*(json.dumps(row, **rng.choice(styles)) for row in rows)).collect().to_list() == rows


def test_schema_can_name_a_key_that_no_line_has(read):
    assert read({"a": 1}, schema={"a": float, "b": str}).collect().to_list() == [{"a": 1.0, "b": None}]


def test_quoted_keys_that_spell_one_number_stay_apart(read):
    keys = ["1.1", "1.10", "1", "1.0", "1000", "1e3"]
    events = read(*({"time": "2024-05-01 09:00", "k": key} for key in keys))
    assert sorted(row["k"] for row in events.key_by("k").window("1h").count()) == sorted(keys)


def test_a_fault_within_a_value_is_placed_in_its_line(tmp_path):
    (tmp_path / "events.jsonl").write_bytes(b'{"a":1,"b":"x"}\n{"a":2222222222,"b":"ab\xff"}\n')
    with pytest.raises(et.DataError, match="at byte 24"):
        et.read_jsonl(tmp_path / "events.jsonl").collect()
