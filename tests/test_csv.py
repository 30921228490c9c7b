import gzip
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import ebbtide as et

CLEAN = "time,uid,money\n2024-05-01 09:00:00,ann,2.5\n2024-05-01 09:05:00,bob,1250\n2024-05-01 10:00:00,ann,4.25\n"
TOTALS = [("ann", 9, 2.5), ("bob", 9, 1250.0), ("ann", 10, 4.25)]
BODY = CLEAN.partition("\n")[2]
MANY = 40_000  # well past the rows from which types are guessed


@pytest.fixture
def save(tmp_path):
    def save(content, name="orders.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def hourly(orders):
    return orders.with_event_time("time").key_by("uid").window("1h").sum("money")


def totals(orders, **options):
    return [(row["uid"], row["window_start"].hour, row["money"]) for row in hourly(orders).collect(**options).to_list()]


def column(stream, name):
    return [row[name] for row in stream.collect().to_list()]


AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16 with its mark": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250,00"),
    "spaced thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1\xa0250,00"),
    "quoted thousands": CLEAN.replace("1250", '"1,250.00"'),
    "quoted decimal commas": CLEAN.replace("2.5", '"2,5"').replace("4.25", '"4,25"'),
    "a spreadsheet's delimiter hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "no-break spaces": CLEAN.replace(",", "\xa0,"),
    "everything quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "a title": "Orders, May 2024\n\n" + CLEAN,
    "a title as wide as the rows": "Orders, May, draft\n\n" + CLEAN,
    "a comment as wide as the rows": "# when, who, how much\n" + CLEAN,
    "a title in cells": "Orders,,\nExported,2024-06-01,\n,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "no last newline": CLEAN.rstrip(),
    "another letter case": "TIME,Uid,MONEY\n" + BODY,
    "slashes": CLEAN.replace("2024-05-01 0", "2024/5/1 ").replace("2024-05-01", "2024/5/1").replace(":00,", ","),
    "Z": CLEAN.replace(" ", "T").replace(":00,", "Z,"),
    "mixed offsets": CLEAN.replace("09:00:00", "11:00:00+02:00")
    .replace("05:00", "05:00Z")
    .replace("10:00:00", "05:00-05"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(save, form):
    assert totals(et.read_csv(save(AS_SAVED[form]))) == TOTALS


def test_gzip_is_read_and_a_truncated_one_raises(save):
    assert totals(et.read_csv(save(gzip.compress(CLEAN.encode()), "o.csv.gz"))) == TOTALS
    cut = save(gzip.compress((CLEAN + BODY * MANY).encode())[:-9], "cut.csv.gz")
    with pytest.raises(et.DataError, match=r"cut\.csv\.gz is cut short"):
        totals(et.read_csv(cut), on_bad_row="skip")


@pytest.mark.parametrize("text", [BODY, CLEAN, BODY.replace(",", ";").replace(".", ",")])
def test_names_are_for_a_file_with_no_header_or_that_very_one(save, text):
    assert totals(et.read_csv(save(text), names=["time", "uid", "money"])) == TOTALS


def test_another_encoding_must_be_named(save):
    path = save("uid,n\nzoë,1\n".encode("cp1252"))
    assert column(et.read_csv(path, encoding="cp1252"), "uid") == ["zoë"]
    with pytest.raises(et.DataError, match=r"line 2, column 'uid'.*encoding="):
        et.read_csv(path).collect()


def test_an_ambiguous_date_names_the_option_that_settles_it(save):
    orders = et.read_csv(save("time,n\n03/04/2024,1\n"))
    with pytest.raises(et.DataError, match=r"line 2.*03/04/2024.*ambiguous.*format="):
        orders.with_event_time("time").collect()
    assert column(orders.with_event_time("time", format="%d/%m/%Y"), "time") == [datetime(2024, 4, 3)]


@pytest.mark.parametrize(
    ("text", "point", "comma"), [('uid,n\na,"1,234"\n', 1234, 1.234), ("uid;n\na;1.234\n", 1.234, 1234)]
)
def test_an_ambiguous_number_names_the_option_that_settles_it(save, text, point, comma):
    with pytest.raises(et.DataError, match=r"line 2.*1.234.*ambiguous.*decimal="):
        et.read_csv(save(text)).key_by("uid").sum("n").collect()
    assert column(et.read_csv(save(text), decimal="."), "n") == [point]
    assert column(et.read_csv(save(text), decimal=","), "n") == [comma]


@pytest.mark.parametrize("run", [lambda stream: stream.collect().to_list(), list], ids=["collected", "iterated"])
@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("7", "2.5", 7.0, 2.5),
        ("7", "007", "7", "007"),
        ("7", "seven", "7", "seven"),
        ("7", "NA", 7, None),
        ("7", "98765432109876543210", Decimal(7), Decimal(98765432109876543210)),
        ("2.5", "9007199254740993", "2.5", "9007199254740993"),
        ("", "5", None, 5),
        ("NA", "DE", "NA", "DE"),
        ("true", "maybe", "true", "maybe"),
        ("2024-05-01", "2024-05-01 09:00:00.000001", datetime(2024, 5, 1), datetime(2024, 5, 1, 9, 0, 0, 1)),
    ],
)
def test_a_column_gets_the_type_that_fits_its_last_row_too(save, run, early, late, first, last):
    rows = run(et.read_csv(save("id,v\n" + f"row,{early}\n" * MANY + f"row,{late}\n")))
    assert len(rows) == MANY + 1
    assert [repr(rows[0]["v"]), repr(rows[-1]["v"])] == [repr(first), repr(last)]


def test_na_is_a_missing_number_but_a_real_key(save):
    orders = et.read_csv(save("time,uid,money\n2024-05-01,NA,5\n2024-05-01,NA,NA\n2024-05-01,EU,\n"))
    assert totals(orders) == [("EU", 0, None), ("NA", 0, 5)]


def test_null_values_replaces_the_words_for_a_missing_number(save):
    assert column(et.read_csv(save("k,n\na,-999\nb,4\nc,?\n"), null_values=["-999", "?"]), "n") == [None, 4, None]


def test_schema_gives_types_to_some_columns(save):
    types = {"zip": str, "price": pa.decimal128(9, 2), "n": pa.int8(), "at": datetime, "ok": bool}
    path = save("ZIP,price,n,at,ok,rest\n123,0.1,5.0,2024-05-01T09:00+02:00,1,8\n")
    assert et.read_csv(path, schema=types).collect().to_list() == [
        {
            "ZIP": "123",
            "price": Decimal("0.10"),
            "n": 5,
            "at": datetime(2024, 5, 1, 7, tzinfo=UTC),
            "ok": True,
            "rest": 8,
        }
    ]
    with pytest.raises(et.PlanError, match="Did you mean 'price'"):
        et.read_csv(path, schema={"prize": float})


def test_a_bad_row_names_its_file_line_column_and_value(save):
    path = save(CLEAN + BODY * MANY + '\n2024-05-01,"two\nlines",1\n2024-05-01,ann,lots\n')
    with pytest.raises(et.DataError, match=rf"orders\.csv, line {3 * MANY + 8}, column 'money', value 'lots'"):
        totals(et.read_csv(path))


def test_skipped_rows_are_counted_and_kept_whole(save):
    bad = ["2024-05-01,ann,lots", "never,ann,1", "2024-05-01,ann", "2024-05-01,ann,1,2", '2024-05-01,"ann']
    result = hourly(et.read_csv(save(CLEAN + "\n".join(bad)))).collect(on_bad_row="skip")
    assert [(row["line"], row["row"]) for row in result.rejected.to_list()] == list(enumerate(bad, 5))
    assert (result.stats.rows_in, result.stats.rows_rejected, len(result)) == (8, 5, 3)


def test_a_column_that_the_job_does_not_use_is_not_decoded(save):
    path = save(CLEAN.replace("\n", ",x\n").encode().replace(b"5,x", b"5,\xff"))
    assert totals(et.read_csv(path, schema={"x": int})) == TOTALS


@pytest.mark.parametrize("threads", [1, 4])
def test_quoted_newlines_survive_parallel_parsing(save, threads):
    path = save("n,note,size\n" + "".join(f'{n},"a ""b"",\n{n},c\n",5" pipe\n' for n in range(3 * MANY)))
    table = et.read_csv(path).collect(threads=threads).to_arrow()
    assert table["note"].to_pylist() == [f'a "b",\n{n},c\n' for n in range(3 * MANY)]
    assert set(table["size"].to_pylist()) == {'5" pipe'}


def test_a_quote_that_swallows_lines_is_never_skipped(save):
    with pytest.raises(et.DataError, match="line 5: a quote opens a cell here and is never closed"):
        totals(et.read_csv(save(CLEAN + '2024-05-01,"ann,1\n' + BODY)), on_bad_row="skip")


def test_a_record_past_the_limit_is_refused(save):
    with pytest.raises(et.DataError, match=r"line 5: .*limit of 64 MiB"):
        totals(et.read_csv(save(CLEAN + "x" * (65 << 20))))


def test_files_are_read_in_sorted_order_and_matched_by_column_name(save, tmp_path):
    paths = [save("b;a\n4;3\n", "2.csv"), save("a,b\n1,2\n", "1.csv"), save("", "3.csv")]
    for source in (paths, tmp_path / "*.csv", tmp_path):
        assert et.read_csv(source).collect().to_list() == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    save("a,c\n5,6\n", "4.csv")
    with pytest.raises(et.DataError, match="give every file the same columns"):
        et.read_csv(tmp_path).collect()


def test_blank_and_repeated_names_become_distinct(save):
    assert et.read_csv(save(",a,a\n0,1,2\n")).collect().to_list() == [{"column_1": 0, "a": 1, "a_3": 2}]


def test_a_file_with_only_a_header_gives_no_rows(save):
    assert totals(et.read_csv(save("time,uid,money\n"))) == []


@pytest.mark.parametrize("name", ["absent.csv", "absent-*.csv"])
def test_a_missing_file_raises_at_once(tmp_path, name):
    with pytest.raises(FileNotFoundError, match="absent"):
        et.read_csv(tmp_path / name)


def test_a_misspelt_column_raises_at_once(save):
    with pytest.raises(et.PlanError, match="Did you mean 'uid'"):
        et.read_csv(save(CLEAN)).key_by("uuid")


@pytest.mark.parametrize("text", ["a,b\n0,1,2\n1,3,4\n", "a\n1,5\n2,5\n"])
def test_a_header_shorter_than_its_rows_is_not_taken_for_a_title(save, text):
    with pytest.raises(et.DataError, match="line 2: this row has"):
        et.read_csv(save(text)).collect()


def test_a_header_in_another_encoding_says_so(save):
    with pytest.raises(et.DataError, match=r"in the header.*encoding="):
        et.read_csv(save("größe,n\n1,2\n".encode("cp1252"))).collect()


@pytest.mark.parametrize("encoding", ["cp932", "cp936", "cp950", "mac_roman", "utf-16-le"])
def test_encodings_go_by_their_names_in_python(save, encoding):
    assert column(et.read_csv(save("k\nΩ\n".encode(encoding)), encoding=encoding), "k") == ["Ω"]


def test_files_may_spell_a_column_in_different_letter_cases(save):
    files = [save("k,n\na,1\n", "1.csv"), save("N,k\n2.5,b\n", "2.csv")]
    assert et.read_csv(files).collect().to_list() == [{"k": "a", "n": 1.0}, {"k": "b", "n": 2.5}]


@pytest.mark.parametrize(("cells", "total"), [(["05", "010"], 15), (["NA"], None), (["x", "y", "1"], 1)])
def test_a_column_that_reads_as_text_is_numbers_to_a_job_that_sums_it(save, cells, total):
    orders = et.read_csv(save("time,uid,money\n" + "".join(f"2024-05-01 09:00,ann,{cell}\n" for cell in cells)))
    assert column(orders, "money") == cells
    assert totals(orders, on_bad_row="skip") == [("ann", 9, total)]


@pytest.mark.parametrize(("cell", "format"), [("2024-01-03", "%Y-%d-%m"), ("01032024", "%d%m%Y")])
def test_format_sees_a_time_as_it_is_spelt(save, cell, format):
    timed = et.read_csv(save(f"time\n{cell}\n")).with_event_time("time", format=format)
    assert column(timed, "time") == [datetime(2024, 3, 1)]


def counts_by_key(stream):
    return {row["k"]: row["count"] for row in stream.key_by("k").window("1h").count().collect().to_list()}


@pytest.mark.parametrize("rows_before", [1, MANY])
@pytest.mark.parametrize(("one", "other"), [("1.1", "1.10"), ("1", "1.0"), ("1000", "1e3")])
def test_keys_that_spell_one_number_in_two_ways_stay_apart(save, one, other, rows_before):
    path = save("time,k\n" + f"2024-05-01 09:00,{one}\n" * rows_before + f"2024-05-01 09:00,{other}\n")
    assert counts_by_key(et.read_csv(path)) == {one: rows_before, other: 1}
    assert counts_by_key(et.read_csv(path, schema={"k": float})) == {float(one): rows_before + 1}


@pytest.mark.parametrize("title", ["Report,,", "Report,May,2025", "Report,,May"])
def test_a_title_right_above_the_header_is_passed_over(save, title):
    assert totals(et.read_csv(save(f"{title}\n{CLEAN}"))) == TOTALS


def test_a_title_that_could_be_the_header_asks_for_names(save):
    path = save("Report,May,draft\n" + CLEAN)
    with pytest.raises(et.DataError, match=r'pass names=\["time", "uid", "money"\] if the first is a title'):
        et.read_csv(path)
    assert totals(et.read_csv(path, names=["time", "uid", "money"])) == TOTALS


def test_one_word_in_the_first_row_does_not_make_it_a_header(save):
    assert column(et.read_csv(save("k,n\na,none\nb,1\n")), "n") == ["none", "1"]
