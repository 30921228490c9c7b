"""Tables and pictures."""

import io
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

import ebbtide as et

pytestmark = pytest.mark.usefixtures("figures")

HOSTILE = "<script>$\\frac$</script>"


def many(rows, keys):
    rng = np.random.default_rng(1)
    times = pa.array(np.arange(rows) * 100 - rng.integers(0, 30_000, rows), "timestamp[ms]")
    return et.stream(pa.table({"time": times, "uid": rng.integers(0, keys, rows), "money": rng.random(rows)}))


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


@pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")
def test_users_text_is_escaped_everywhere():
    rows = [{"time": time, HOSTILE: HOSTILE} for time in ("2025-01-02", "2025-01-01", HOSTILE)]
    stream = et.stream(rows).with_event_time("time", delay=0).key_by(HOSTILE).window("1h").count()
    job = stream.start(on_bad_row="skip")
    for shown in (stream, job.wait(), job):
        assert "<script>" not in shown._repr_html_()
        assert "&lt;script&gt;" in shown._repr_html_()
    assert "1 late row," in job._repr_html_()
    assert "1 rejected row," in job._repr_html_()
    assert len(rendered(job.result().plot()).lines) == 1


def test_control_characters_cannot_reach_the_terminal():
    assert repr(et.stream([{"text": "a\x1b[2J\nb"}]).collect()) == "text\na\\x1b[2J\\nb"


def test_showing_a_stream_does_not_run_it():
    rows = iter([{"n": 1}])
    stream = et.stream(rows).filter("n > 0")
    assert "known once it runs" in repr(stream)
    assert "filter" in stream._repr_html_()
    assert stream.collect() == [{"n": 1}]


def test_a_long_result_shows_both_ends_and_its_length():
    shown = repr(et.stream({"n": range(5000)}).collect()).split("\n")
    assert [line.strip() for line in shown] == ["n", *"01234…", *map(str, range(4995, 5000)), "[5,000 rows]"]


def test_plot_keeps_the_largest_keys_and_says_so():
    ax = rendered(many(50_000, 2_000).key_by("uid").window("10m").sum("money").collect().plot())
    assert (len(ax.lines), ax.get_title("right")) == (8, "the 8 largest of 2,000 keys")


def test_a_thinned_line_keeps_its_peak():
    result = many(100_000, 1).window_all("1s").sum("money").collect()
    [line] = (ax := rendered(result.plot())).lines
    assert len(line.get_ydata()) <= 1_000 < len(result)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == result.to_pandas()["money"].max()
    assert "thinned" in ax.get_title("right")


def test_timeline_places_rows_late_rows_and_windows():
    rows = ({"time": second} for second in [1, 8, 13, 4, 15])
    ax = rendered(et.stream(rows).with_event_time("time", unit="s", delay="2s").window_all("10s").timeline())
    everything, late = (points.get_offsets() * [1, 86_400] for points in ax.collections)
    assert everything.round().tolist() == [[1, 1], [2, 8], [3, 13], [4, 4], [5, 15]]
    assert late.round().tolist() == [[4, 4]]
    assert [round(box.get_x() + box.get_width()) for box in ax.patches] == [3, 6]


def test_a_large_timeline_counts_everything_and_says_what_it_left_out():
    windows = many(200_000, 3_000).with_event_time("time", delay="5s").key_by("uid").window("10s")
    with pytest.warns(et.LateRowsWarning):
        late = windows.count().collect().stats.rows_late
    ax = rendered(windows.timeline())
    assert ax.get_title("left") == f"200,000 rows, {late:,} late"
    assert ax.get_title("right").count("drawn") == 3
    assert sum(len(points.get_offsets()) for points in ax.collections) <= 5_000


@pytest.mark.parametrize("keep", ["uid = 'ann'", "uid = 'nobody'"], ids=["one row", "no rows"])
def test_pictures_of_next_to_nothing_still_draw(keep):
    stream = et.stream([{"time": datetime(2025, 1, 1), "uid": "ann"}]).filter(keep)
    windows = stream.key_by("uid").window("1m")
    pictures = [windows.timeline(), windows.count().collect().plot(), stream.lateness().plot()]
    assert all(rendered(ax).get_title("left") for ax in pictures)


def test_a_long_timeline_is_drawn_against_the_watermark():
    seconds = [*range(1_000), 900]
    ax = et.stream({"time": seconds}).with_event_time("time", unit="s", delay="5s").window_all("1s").timeline()
    everything, late = (points.get_offsets().round().tolist() for points in ax.collections)
    assert ax.get_ylabel() == "seconds ahead of the watermark"
    assert (everything[0], late) == ([1, 5], [[1_001, -94]])


def test_plot_draws_only_the_last_firing_of_a_window():
    timed = et.stream({"time": [1, 11, 2]}).with_event_time("time", unit="s", delay=0)
    ax = timed.window_all("10s").allowed_lateness("1m").count().collect().plot()
    assert (ax.lines[0].get_ydata().tolist(), ax.get_title("right")) == ([2, 1], "last firings only")


def test_wide_letters_keep_the_columns_in_line():
    assert repr(et.stream({"city": ["東京", "Oslo"], "n": [1, 2]}).collect()) == "city  n\n東京  1\nOslo  2"


@pytest.mark.parametrize(
    ("windows", "sentence"),
    [
        (lambda s: s.count_window_all(5), "waits for more rows"),
        (lambda s: s.with_processing_time().window_all("1m"), "waits for the clock to move on by 1m."),
        (lambda s: s.window_all("1m").trigger(et.triggers.count(5)), "count(5) decides when a window fires"),
        (lambda s: s.with_event_time("time", delay="1500ms").window_all("1m"), "to move on by 1m1.5s."),
    ],
)
def test_status_names_what_the_window_waits_for(windows, sentence):
    driver = et.Driver(lambda s: windows(s).count())
    driver.push({"time": datetime(2025, 1, 1)})
    assert sentence in str(driver.status())


def test_a_session_is_named_by_its_key():
    clicks = et.stream({"time": [1, 2], "user": ["ann", HOSTILE]}).with_event_time("time", unit="s")
    ax = rendered(clicks.key_by("user").window(et.session("5s")).timeline())
    assert sorted(text.get_text() for text in ax.texts) == [HOSTILE.replace("$", r"\$"), "ann"]


def test_the_status_of_a_failed_job_gives_the_failure():
    job = et.stream([{"n": 0}]).map(lambda row: 1 / row["n"]).start()
    with pytest.raises(ZeroDivisionError):
        job.wait()
    assert "failed with ZeroDivisionError" in str(job.status())
