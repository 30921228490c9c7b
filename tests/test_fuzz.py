"""Whatever bytes reach a parser, the outcome is a result or one of ebbtide's own errors: no panic, crash or hang.

The suite runs a few seeded mutations of each target. As a script this file is a libFuzzer; see CONTRIBUTING.md.
"""

import json
import random
import re
import sys
import warnings
import zlib
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest
from saved_jobs import HALF, JOBS, SCHEMA, halfway, rows

import ebbtide as et

ZONES = [None, "UTC", "Europe/Paris", "Pacific/Apia", "+05:30"]
ORDERS = pa.table(
    {
        "time": [-1500, 1000, 2000, 12000],
        "uid": ["u1", "Ünï ß", None, "u1"],
        "pid": ["p1", "12", "2024-01-01", ""],
        "money": [2.5, None, float("nan"), -1e300],
        "qty": [7, 0, None, -(2**63)],
        "price": [Decimal("1.25"), None, Decimal("-99.99"), Decimal(0)],
        "born": [date(2024, 2, 29), date.min, date.max, None],
    }
)


def choices(text):
    return [choice.strip() for choice in text.split(";")]


VALUES = choices("""
    `time`; uid; pid; money; qty; price; born; etime; NULL; TRUE; 0; 1; -1; 3; 40; -400; 2147483647; -2147483648;
    9223372036854775807; 0.5; 1e308; 99999999999999999999999999999999999999; 0.0000000000000000000000000000000000001;
    ''; 'é%_'; '\\'; '1e99'; 'yyyy-MM-dd EEE SSSSSSSSSS'; '9999-12-31 23:59:59.999999999'; TIME '23:59:59';
    DATE '0001-01-01'; TIMESTAMP '9999-12-31 23:59:59'; INTERVAL '0' SECOND; INTERVAL '-999999' DAY(6);
    INTERVAL '999999999' YEAR(9); :gap
""")
TYPES = choices("""
    TINYINT; INT; BIGINT; FLOAT; DOUBLE; DECIMAL(38, 38); DECIMAL(38, 0); DECIMAL(1, 0); STRING; CHAR(2); BOOLEAN; DATE;
    TIME; TIMESTAMP(0); TIMESTAMP(9); TIMESTAMP_LTZ(3); BYTES
""")
UNITS = choices("YEAR; QUARTER; MONTH; WEEK; DAY; HOUR; SECOND; MILLISECOND; EPOCH")
FORMS = choices("""
    ?; ? + ?; ? - ?; ? * ?; ? / ?; ? % ?; - ?; ? < ?; ? = ?; ? || ?; ? AND ?; ? IN (?, ?); ? LIKE ? ESCAPE ?; ? LIKE ?;
    ABS(?); SIGN(?); ROUND(?, ?); TRUNCATE(?, ?); CEIL(?); POWER(?, ?); NULLIF(?, ?); GREATEST(?, ?); COALESCE(?, ?);
    IF(?, ?, ?); ROW(?, ?); CAST(? AS TYPE); TRY_CAST(? AS TYPE); CONCAT_WS(?, ?, ?); UPPER(?); SUBSTRING(?, ?, ?);
    LEFT(?, ?); RIGHT(?, ?); BTRIM(?, ?); LPAD(?, ?, ?); SPLIT_INDEX(?, ?, ?); REPLACE(?, ?, ?); POSITION(? IN ?);
    EXTRACT(UNIT FROM ?); FLOOR(? TO UNIT); CEIL(? TO UNIT); TIMESTAMPDIFF(UNIT, ?, ?); TIMESTAMPADD(UNIT, ?, ?);
    DATE_FORMAT(?, ?); TO_DATE(?); TO_TIMESTAMP(?); TO_TIMESTAMP_LTZ(?, ?); SUM(?) OVER (ORDER BY etime);
    AVG(?) OVER (ORDER BY etime); MAX(?) OVER (PARTITION BY ? ORDER BY etime ROWS ? PRECEDING);
    COUNT(DISTINCT ?) OVER (ORDER BY etime RANGE ? PRECEDING)
""")


def fields(data, count):
    """The first `count` lines of `data`, as text."""
    return (data.decode(errors="replace").split("\n") + [""] * count)[:count]


def durations(data):
    kind, zone, size, step, offset, delay = fields(data, 6)
    assigner = {
        "sliding": lambda: et.sliding(size, every=step, offset=offset or 0),
        "cumulating": lambda: et.cumulating(size, every=step),
        "session": lambda: et.session(size),
    }.get(kind, lambda: et.tumbling(size, offset=offset or 0))()
    repr(assigner)
    timed = et.stream(ORDERS).with_event_time("time", unit="ms", delay=delay or 0, tz=zone or None)
    # A size far above the step is a valid request for very many windows, so only tumbling and session windows fire.
    driver = et.Driver(lambda s: s.window_all(assigner).allowed_lateness(delay or 0).count())
    driver.push({"time": datetime(2024, 3, 31)})
    if kind not in ("sliding", "cumulating"):
        timed.window_all(assigner).count().collect().to_list()


def times(data):
    flags, pattern, *texts = fields(data, 4)
    choose = random.Random(flags).choice
    timed = et.stream({"time": texts}).with_event_time(
        "time",
        format=pattern or None,
        unit=choose([None, None, None, "s", "ms", "us", "ns"]),
        tz=choose([None, *ZONES]),
        input_tz=choose([None, *ZONES]),
        ambiguous=choose(["raise", "earlier", "later"]),
    )
    repr(timed.window_all(choose(["1s", "1d", "1mo"])).count().collect(on_bad_row="skip"))


def through_a_file(read, data, **options):
    with TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(data)
        stream = read(Path(folder, "in"), **options)
        repr(stream.collect(on_bad_row="skip"))
        stream.write_csv(Path(folder, "out"), on_bad_row="skip")
        stream.with_event_time("t").key_by("k").window("1h").sum("v").collect()


def csv(data):
    typed = {"schema": {"t": datetime, "k": bool, "v": int, "d": date, "e": timedelta, "p": pa.decimal128(9, 2)}}
    options = [{}, {}, typed, {"names": ["t", "k", "v"]}, {"decimal": ","}, {"delimiter": " "}, {"encoding": "utf-16"}]
    through_a_file(et.read_csv, data[1:], **options[sum(data[:1]) % len(options)])


def jsonl(data):
    typed = {"schema": {"t": datetime, "v": int, "l": pa.list_(pa.float32()), "o": pa.struct({"a": pa.int8()})}}
    through_a_file(et.read_jsonl, data[1:], **[{}, typed][sum(data[:1]) % 2])


def sql(data):
    table = et.stream(ORDERS).with_event_time("time", unit="ms", name="etime", delay="2s")
    params = {"n": 2, "gap": timedelta(seconds=5)}
    repr(et.sql(data.decode(errors="replace"), params=params, t_orders=table, t_clicks=table).collect())


def expressions(data):
    """Each byte picks a form or a value, so that the text always parses."""
    picks = iter(data[:24])

    def pick(among):
        return among[next(picks, 0) % len(among)]

    def hole(match):
        if match[0] == "?":
            return pick(VALUES) if pick([True, True, False]) else f"({form()})"
        return pick({"TYPE": TYPES, "UNIT": UNITS}[match[0]])

    def form():
        return re.sub(r"\?|TYPE|UNIT", hole, pick(FORMS))

    sql(f"SELECT {form()} FROM t_orders".encode())


@cache
def saved(name):
    with warnings.catch_warnings(action="ignore"):
        return halfway(JOBS[name]).snapshot()[:-4]


def snapshots(data):
    """A job, then a place and a new byte for each change. The checksum is made right, so that the damage gets past."""
    name = [*JOBS][sum(data[:1]) % len(JOBS)]
    body = bytearray(saved(name))
    for high, low, byte in zip(data[1::3], data[2::3], data[3::3], strict=False):
        body[(256 * high + low) % len(body)] = byte
    driver = et.Driver(JOBS[name], schema=SCHEMA, snapshot=bytes(body) + zlib.crc32(body).to_bytes(4, "little"))
    driver.push(rows()[HALF : HALF + 5])
    driver.finish()


def queries():
    files = sorted(Path(__file__).with_name("conformance").glob("sql*.jsonl"))
    whole = {json.loads(line)["sql"] for file in files for line in file.read_text().splitlines()}
    expressions = [
        "ROUND(price * 1.5, 1), TRUNCATE(money, 2), MOD(qty, :n), qty / 1.5, CAST(money AS DECIMAL(9, 2)), -qty",
        "SUBSTRING(uid FROM 2 FOR 3), LPAD(uid, 5, 'ab'), SPLIT_INDEX(pid, '-', 1), uid LIKE 'u_%' ESCAPE '!'",
        "TRY_CAST(pid AS DATE), TRY_CAST(pid AS INT), CAST(etime AS STRING), DATE_FORMAT(etime, 'yyyy-MM-dd HH:mm')",
        "born + INTERVAL '1' MONTH, etime - :gap, EXTRACT(DOW FROM born), FLOOR(etime TO HOUR), TIME '10:00:00'",
        "TIMESTAMPDIFF(DAY, etime, TIMESTAMP '2024-01-01 00:00:00'), TO_TIMESTAMP_LTZ(`time`, 3)",
        "CASE WHEN qty IN (1, 7) THEN price ELSE 1e3 END, COALESCE(uid, pid) || 'x', money BETWEEN 1 AND 2.5",
    ]
    return [text.encode() for text in sorted(whole) + [f"SELECT {each} FROM t_orders" for each in expressions]]


SEEDS = {
    durations: lambda: [
        b"tumbling\nEurope/Paris\n1mo\n\n-2h\n1m30s",
        b"tumbling\n+05:30\n2 weeks\n\n1.5 days\n250us",
        b"sliding\nUTC\n1d\n6h\n1h\n5 sec",
        b"cumulating\nAmerica/Sao_Paulo\n1y\n1q\n\n0",
        b"session\n\n9223372036854775ms\n\n\n1us",
    ],
    times: lambda: [
        b"0\n\n2024-03-31T02:30:00.123456789+01:00\n2024-10-27 02:30Z",
        b"1\n\n2024/5/1 9:00 PM\nTue, 05 Mar 2024 10:00:00 GMT",
        b"2\n%d/%b/%Y:%H:%M:%S %z\n10/Oct/2000:13:55:36 -0700\n01/Jan/9999:00:00:60 +0000",
        b"3\n%s%.f\n1700000000.5\n-1",
        b"5\n\n1700000000\n1.7e12",
    ],
    csv: lambda: [
        b'\0t,k,v\r\n2024-01-01 10:00:00,"a ""b""\nc",1.5\r\n2024-01-01 11:00:00,007,NA\r\n',
        b"\1\xef\xbb\xbfOrders\n\nt;k;v\n2024/5/1 9:00; a ;1.234,5\n;;\n2024/5/1 9:20;b;-2,5e3\n",
        b"\2t\tk\tv\td\te\tp\n2024-01-01T00:00Z\ttrue\t9223372036854775807\t2024-02-29\t1s\t1.25\n",
        b"\3" + b"2024-01-01|a|1\n" * 9,
        b"\6" + "t,k,v\n2024-01-01,é,1\n".encode("utf-16"),
    ],
    jsonl: lambda: [
        flag + b'{"t":"2024-01-01T00:00:00Z","k":"\\u00e9\\n","v":1,"l":[1,2.5,null],"o":{"a":1,"b":[{"c":true}]}}\n'
        b'{"v":-1e3,"t":"2024-01-02 10:00Z","k":null,"l":[],"o":{}}\n'
        for flag in (b"\0", b"\1")
    ],
    sql: queries,
    expressions: lambda: [bytes([form]) + random.Random(form).randbytes(8) for form in range(len(FORMS))],
    snapshots: lambda: [bytes([job, 2, 0, 1]) for job in range(len(JOBS))],
}


def attempt(target, data):
    with suppress(et.Error), warnings.catch_warnings(action="ignore"):
        target(data)


@pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")
@pytest.mark.parametrize("target", SEEDS)
def test_mutated_input_raises_only_our_own_errors(target):
    draw, seeds = random.Random(1), SEEDS[target]()
    for _ in range(100):
        data, donor = bytearray(draw.choice(seeds)), draw.choice(seeds)
        at, start = draw.randrange(len(data)), draw.randrange(len(donor))
        data[at : at + draw.randrange(4)] = donor[start : start + draw.randrange(4)]
        attempt(target, bytes(data))


def test_a_duration_that_python_cannot_hold_is_a_data_error():
    with pytest.raises(et.DataError, match=r"timedelta holds; use to_arrow"):
        sql(b"SELECT INTERVAL '-999999' DAY(6) * `time` FROM t_orders")


def test_a_time_that_its_zone_takes_past_year_9999_is_a_data_error():
    last = pa.array([datetime.max], "timestamp[us]")
    with pytest.raises(et.DataError, match="years 1 to 9999"):
        et.stream({"time": last.cast(pa.timestamp("us", "Asia/Tokyo"))}).collect().to_list()


@pytest.mark.parametrize(("zone", "minutes"), [("+05", 300), ("-0330", -210), ("+05:59", 359)])
def test_every_spelling_of_an_offset_reaches_python(zone, minutes):
    [row] = et.stream([{"time": 1}]).with_event_time("time", unit="s", tz=zone)
    assert row["time"].utcoffset() == timedelta(minutes=minutes)


def test_an_offset_has_at_most_59_minutes():
    with pytest.raises(et.PlanError, match="unknown time zone"):
        et.stream([{"time": 1}]).with_event_time("time", unit="s", tz="+05:62")


@pytest.mark.parametrize("name", ["sql_over_rows", "sql_over_range", "union"])
def test_no_changed_byte_of_the_plain_values_of_a_snapshot_causes_a_panic(name):
    first_arrow_stream = re.search(rb"(?s)\xff{4}..\0\0", saved(name)).start()
    for place in range(first_arrow_stream):
        attempt(snapshots, bytes([[*JOBS].index(name), *divmod(place, 256), 65]))


def test_a_saved_row_that_arrow_cannot_decode_is_a_checkpoint_error():
    # In Arrow's row format, text is a 2, eight padded bytes, and how many of them count.
    length = re.search(rb"\x02[abc]\0{7}\x01", saved("sql_session_rows")).end() - 1
    with pytest.raises(et.CheckpointError, match="saved values of an aggregate are damaged"):
        snapshots(bytes([[*JOBS].index("sql_session_rows"), *divmod(length, 256), 127]))


def main():
    import atheris

    _, name, corpus, *flags = sys.argv
    target = {target.__name__: target for target in SEEDS}[name]
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        Path(corpus, f"seed{number}").write_bytes(seed)
    atheris.Setup([name, corpus, *flags], lambda data: attempt(target, data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
