"""Every kind of column that can be an event time, and every way in which one can be wrong."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ebbtide as et

MOMENT = datetime(2023, 11, 14, 22, 13, 20)
SECONDS = 1_700_000_000
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
NUMBERS = [pa.int64(), pa.uint64(), pa.float64(), pa.decimal128(30, 2), pa.decimal256(50, 0), pa.string()]
TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]


def timed(values, **options):
    return et.stream(pa.table({"t": values})).with_event_time("t", **options)


def times(values, **options):
    return timed(values, **options).collect().to_arrow()["t"]


def ticks(values, **options):
    return times(values, **options).cast(pa.int64()).to_pylist()


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata", "-03:30"])
@pytest.mark.parametrize(("unit", "kept"), [("s", "ms"), ("ms", "ms"), ("us", "us"), ("ns", "ns")])
def test_a_timestamp_keeps_its_zone_and_every_digit(unit, kept, zone):
    column = pa.array([SECONDS * PER_SECOND[unit] + 1, -1], pa.timestamp(unit, zone))
    assert times(column) == pa.chunked_array([column.cast(pa.timestamp(kept, zone))])


@pytest.mark.parametrize("unit", PER_SECOND)
@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_count_their_unit_from_the_epoch(kind, unit):
    column = pa.array([SECONDS * PER_SECOND[unit]]).cast(kind, safe=False)
    assert times(column, unit=unit).to_pylist() == [MOMENT]


@pytest.mark.parametrize("kind", [pa.int8(), pa.uint16(), pa.int32(), pa.float32(), pa.float16()])
def test_narrow_numbers_are_times_too(kind):
    assert times(pa.array([100]).cast(kind), unit="s").to_pylist() == [datetime(1970, 1, 1, 0, 1, 40)]


def test_a_float_is_the_nearest_microsecond():
    seconds = [1_700_000_000.1, 1_700_000_000.123456, -0.25]
    expected = [datetime.fromtimestamp(each, UTC).replace(tzinfo=None) for each in seconds]
    assert times(seconds, unit="s").to_pylist() == expected


def test_a_decimal_keeps_every_digit():
    assert ticks([Decimal("1700000000.123456789")], unit="s") == [1_700_000_000_123_456_789]


@pytest.mark.parametrize("kind", [pa.date32(), pa.date64()])
def test_a_date_is_its_midnight(kind):
    assert times(pa.array([date(1969, 12, 31)], kind)).to_pylist() == [datetime(1969, 12, 31)]


@pytest.mark.parametrize("kind", TEXTS)
def test_text_may_be_spelt_in_the_common_ways(kind):
    texts = ["2023-11-14 22:13:20", " 2023/11/14 10:13:20 PM ", "2023-11-14T22:13:20,000", "2023-11-15T03:43:20+05:30"]
    assert times(pa.array(texts, kind)).to_pylist() == [MOMENT] * 4


def test_text_keeps_nanoseconds_when_asked_to():
    assert ticks(["1970-01-01 00:00:00.000000001"], unit="ns") == [1]


@pytest.mark.parametrize(
    ("value", "pattern"),
    [
        ("14/11/2023 22:13:20", "%d/%m/%Y %H:%M:%S"),
        ("11/4/23 9:05 pm", "%m/%d/%y %I:%M %p"),
        ("14/Nov/2023:22:13:20 -0500", "%d/%b/%Y:%H:%M:%S %z"),
        ("14.11.2023 22:13:20,25Z", "%d.%m.%Y %H:%M:%S,%f%z"),
        ("November 2023", "%B %Y"),
        ("2023-318 22", "%Y-%j %H"),
        (20231114, "%Y%m%d"),
    ],
)
def test_format_means_what_it_does_to_strptime(value, pattern):
    assert times([value], format=pattern).to_pylist() == [datetime.strptime(str(value), pattern)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_only_timestamp_is_its_event_time(frame):
    counts = et.stream(frame({"t": [MOMENT, MOMENT + timedelta(seconds=10)]})).window_all("10s").count().collect()
    assert [row["window_start"] for row in counts.to_list()] == [MOMENT, MOMENT + timedelta(seconds=10)]


def test_the_last_nanosecond_of_a_window_is_inside_it():
    column = pa.array([10**9 - 1, 10**9, 10**9], pa.timestamp("ns"))
    assert timed(column, delay=0).window_all("1s").count().collect().to_arrow()["count"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("values", "options", "remedy"),
    [
        ([1], {}, 'unit="ms"'),
        ([1], {"unit": "minutes"}, '"s", "ms", "us" or "ns"'),
        ([1], {"unit": "s", "input_tz": "Asia/Tokyo"}, "use tz="),
        ([True], {}, "timestamps, dates, text or numbers"),
        ([MOMENT], {"tz": "Europe/Paris"}, "needs input_tz="),
        ([MOMENT], {"input_tz": "New York"}, "America/New_York"),
        ([MOMENT], {"input_tz": "Europe/Pariss"}, "Europe/Paris'"),
        ([MOMENT], {"ambiguous": "first"}, '"earlier" or "later"'),
        (["x"], {"format": "yyyy-MM-dd"}, "%d/%m/%Y"),
        (["x"], {"format": "%d/%m/%Y", "tz": "UTC"}, "needs input_tz="),
        ([MOMENT], {"delay": "5"}, '"5s"'),
        ([MOMENT], {"delay": "1mo"}, "in days"),
    ],
)
def test_a_wrong_option_raises_at_once(values, options, remedy):
    with pytest.raises(et.PlanError, match=remedy):
        timed(values, **options)


@pytest.mark.parametrize(
    ("values", "options", "reason"),
    [
        ([MOMENT, None], {}, "missing"),
        ([1, None], {"unit": "ms"}, "missing"),
        ([1.0, float("nan")], {"unit": "s"}, "missing"),
        ([1.0, float("inf")], {"unit": "s"}, "unit"),
        ([1, 2**62], {"unit": "s"}, "unit"),
        ([1, SECONDS * 10**6], {"unit": "ms"}, "unit"),
        (pa.array([1, 2**63], pa.uint64()), {"unit": "ns"}, "unit"),
        ([Decimal(1), Decimal("0.5")], {"unit": "ns"}, "finer than a nanosecond"),
        (["2024-01-01", " "], {}, "missing"),
        (["2024-01-01", "03/04/2024"], {}, "ambiguous; pass format="),
        (["2024-01-01", "2024-02-30"], {}, "no such date"),
        (["2024-01-01", "1700000000"], {}, "needs unit="),
        (["2024-01-01", "2024-01-01 00:00:00.0000001"], {}, 'unit="ns"'),
        (["2024-01-01 00:00Z", "2024-01-01 00:00"], {"tz": "Asia/Tokyo"}, "needs input_tz="),
        (["01/02/2024", "01/02/24"], {"format": "%d/%m/%Y"}, "four digits"),
    ],
)
def test_a_bad_time_raises_or_is_set_aside(values, options, reason):
    stream = timed(values, **options)
    with pytest.raises(et.DataError, match=f"column 't'.*{reason}"):
        stream.collect()
    result = stream.collect(on_bad_row="skip")
    assert (len(result), len(result.rejected), result.stats.rows_rejected) == (1, 1, 1)


def test_a_column_of_nulls_has_only_bad_rows():
    assert timed(pa.nulls(3)).collect(on_bad_row="skip").stats.rows_rejected == 3
