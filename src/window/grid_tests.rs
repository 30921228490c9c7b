//! Grids against a model that lists every window, found by watching the clock.

use std::ops::Range;

use arrow_schema::TimeUnit;
use chrono::{DateTime, Datelike};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Alignment, Grid, Window};
use crate::time::{DAWN, END, Span, TimeBase, Zone, parse_time};

const QUARTER: i64 = 900_000;
const HOUR: i64 = 4 * QUARTER;
const DAY: i64 = 24 * HOUR;

/// Zones, and days on which their clocks did something awkward.
const CHANGES: [(&str, &str); 10] = [
    ("America/New_York", "2024-03-10"),
    ("America/New_York", "2024-11-03"),
    ("Europe/Berlin", "2024-10-27"),
    ("Australia/Lord_Howe", "2024-04-07"), // Back by half an hour.
    ("Australia/Lord_Howe", "2024-10-06"),
    ("America/Sao_Paulo", "2017-10-15"), // No midnight.
    ("America/Havana", "2020-11-01"),    // Two midnights.
    ("Pacific/Apia", "2011-12-30"),      // No such day.
    ("Asia/Kathmandu", "1985-12-31"),
    ("+05:30", "1969-12-31"),
];

fn span(text: &str) -> Span {
    Span::parse(text).unwrap()
}

fn millis(count: i64) -> Span {
    Span::from_nanos(i128::from(count) * 1_000_000)
}

fn at(text: &str) -> i64 {
    parse_time(text.as_bytes()).unwrap().ticks(TimeUnit::Millisecond).unwrap()
}

fn base(zone: Option<&str>) -> TimeBase {
    TimeBase { zone: zone.map(Into::into), ..TimeBase::MILLISECONDS }
}

fn sliding(size: &str, every: &str, offset: &str) -> Alignment {
    Alignment::Sliding { size: span(size), every: span(every), offset: span(offset) }
}

fn cumulating(size: &str, every: &str) -> Alignment {
    Alignment::Cumulating { size: span(size), every: span(every), offset: Span::ZERO }
}

/// `windows` is every window near `times`, by end.
fn assert_agrees(grid: &Grid, windows: &[Window], times: impl Iterator<Item = i64>) {
    let edges = || windows.iter().flat_map(|window| [window.start, window.end]);
    for time in times {
        let holding: Vec<_> = windows.iter().copied().filter(|window| window.contains(time)).collect();
        assert_eq!(grid.windows_of(time).collect::<Vec<_>>(), holding, "at {time}");
        assert_eq!(grid.last_window(time), holding.last().copied(), "at {time}");
        assert_eq!(Some(&grid.first_window(time)), windows.iter().find(|window| window.end > time), "at {time}");
        let (start, end) = (edges().filter(|edge| *edge <= time).max(), edges().filter(|edge| *edge > time).min());
        let slice = grid.slice(time);
        assert_eq!((Some(slice.start), Some(slice.end)), (start, end), "at {time}");
        assert!(grid.overlaps() || holding.iter().all(|window| *window == slice), "at {time}");
    }
}

fn cumulated(periods: &[i64], steps: &[i64]) -> Vec<Window> {
    let of_period = |&[start, last]: &[i64; 2]| {
        steps.iter().filter(move |&&end| start < end && end <= last).map(move |&end| Window { start, end })
    };
    periods.array_windows().flat_map(of_period).collect()
}

/// The instants at which the clock shows or jumps over a mark. With `once`, only the first time for each.
fn watch(zone: &str, times: Range<i64>, once: bool, is_mark: impl Fn(i64) -> bool) -> Vec<i64> {
    let zone = Zone::parse(zone).unwrap();
    let local = |time: i64| time + i64::from(zone.offset_at(time / 1_000)) * 1_000;
    let mut reached = local(times.start - QUARTER);
    let is_boundary = |time: &i64| {
        let now = local(*time);
        let passed = (reached + QUARTER..=now).step_by(QUARTER as usize).any(&is_mark);
        reached = reached.max(now);
        passed || (!once && is_mark(now))
    };
    times.clone().step_by(QUARTER as usize).filter(is_boundary).collect()
}

/// The instants on both sides of each quarter of an hour near a change of the clocks.
fn around(day: i64) -> impl Iterator<Item = i64> {
    (day - DAY..day + DAY).step_by(QUARTER as usize).flat_map(|time| [time - 1, time])
}

fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn even_windows_agree_with_a_list(size in 1..12i64, every in 1..12i64, offset in -30..30i64) {
        let starts = |step: i64| (-90..90).map(|index| index * step + offset).collect::<Vec<_>>();
        let windows: Vec<_> = starts(every).iter().map(|&start| Window { start, end: start + size }).collect();
        let grid = Alignment::Sliding { size: millis(size), every: millis(every), offset: millis(offset) };
        assert_agrees(&grid.bind(&base(None)).unwrap(), &windows, -25..25);

        let grid = Alignment::Cumulating { size: millis(size * every), every: millis(every), offset: millis(offset) };
        assert_agrees(&grid.bind(&base(None)).unwrap(), &cumulated(&starts(size * every), &starts(every)), -25..25);
    }

    #[test]
    fn local_boundaries_are_where_the_clock_shows_them(
        (zone, day) in select(&CHANGES),
        quarters in select(&[2, 3, 4, 8, 20, 48, 96, 144]),
        offset in select(&[0, 0, 1, 6, 10, -32]),
        steps in 1..4i64,
    ) {
        let (day, every, offset) = (at(day), quarters * QUARTER, offset * QUARTER);
        let marks = |step: i64| watch(zone, day - 8 * DAY..day + 8 * DAY, step >= DAY, |local| (local - offset) % step == 0);
        let bound = |alignment: Alignment| alignment.bind(&base(Some(zone))).unwrap();
        let (starts, size) = (marks(every), steps * every);

        let windows: Vec<_> = starts.array_windows().map(|&[start, end]| Window { start, end }).collect();
        assert_agrees(&bound(Alignment::Tumbling { size: millis(every), offset: millis(offset) }), &windows, around(day));

        let grid = bound(Alignment::Cumulating { size: millis(size), every: millis(every), offset: millis(offset) });
        let mut ends = [marks(size), starts.clone()].concat();
        ends.sort_unstable();
        ends.dedup();
        assert_agrees(&grid, &cumulated(&marks(size), &ends), around(day));

        if every < DAY {
            let size = size + QUARTER * (steps * 2 - 3);
            let grid = bound(Alignment::Sliding { size: millis(size), every: millis(every), offset: millis(offset) });
            let windows: Vec<_> = starts.iter().map(|&start| Window { start, end: start + size }).collect();
            assert_agrees(&grid, &windows, around(day));
        }
    }
}

proptest! {
    #![proptest_config(cases(1_000))]

    #[test]
    fn every_grid_is_ordered_to_the_limits_of_time(
        alignment in select(vec![
            sliding("7s", "7s", "3s"), sliding("7s", "2s", "-1s"), sliding("2s", "7s", "0"), sliding("3d", "1d", "0"),
            sliding("30m", "1d", "2h"), sliding("1y", "5mo", "1mo"), sliding("40d", "1mo", "6h"),
            sliding("99000d", "50000d", "-1d"), cumulating("1mo", "1d"), cumulating("1d", "6h"),
        ]),
        (zone, day) in select(&CHANGES),
        zoned in any::<bool>(),
        unit in select(&[TimeUnit::Millisecond, TimeUnit::Nanosecond]),
        anchor in 0..4usize,
        distance in prop_oneof![-3..3i64, -2 * DAY..2 * DAY, any::<i64>()],
    ) {
        let base = TimeBase { unit, ..base(zoned.then_some(zone)) };
        let (grid, day) = (alignment.bind(&base).unwrap(), at(day) * (1_000_000 / base.nanos_per_tick()));
        let time = [DAWN, END, day, day][anchor].saturating_add(distance).min(END - 1);
        let (windows, slice): (Vec<_>, _) = (grid.windows_of(time).collect(), grid.slice(time));
        prop_assert!(windows.iter().all(|window| window.contains(time) && window.within(slice) == slice));
        prop_assert!(windows.array_windows().all(|[a, b]| a.start <= b.start && a.end < b.end));
        prop_assert_eq!(grid.last_window(time), windows.last().copied());
        for edge in [slice.start, slice.end - 1] {
            prop_assert_eq!(grid.slice(edge), slice);
            prop_assert_eq!(&grid.windows_of(edge).collect::<Vec<_>>(), &windows);
        }
    }
}

#[test]
fn months_start_on_the_first_of_the_local_calendar() {
    for (zone, day) in [CHANGES[2], CHANGES[6], CHANGES[9]] {
        let is_first = |local| local % DAY == 0 && DateTime::from_timestamp_millis(local).unwrap().day() == 1;
        let firsts = watch(zone, at(day) - 130 * DAY..at(day) + 130 * DAY, true, is_first);
        let windows: Vec<_> = firsts.array_windows().map(|&[start, _, end]| Window { start, end }).collect();
        assert_agrees(&sliding("2mo", "1mo", "0").bind(&base(Some(zone))).unwrap(), &windows, around(at(day)));
    }
}

#[test]
fn weeks_start_on_monday_and_other_days_at_the_epoch() {
    let start =
        |size, offset| sliding(size, size, offset).bind(&base(None)).unwrap().first_window(at("2024-03-10")).start;
    assert_eq!(start("1w", "0"), at("2024-03-04"));
    assert_eq!(start("1w", "-1d"), at("2024-03-10"));
    assert_eq!(start("7d", "0"), at("2024-03-07"));
    assert_eq!(start("1y", "3mo"), at("2023-04-01"));
}

#[test]
fn a_window_that_slides_by_days_ends_by_the_local_clock() {
    let grid = sliding("2d", "1d", "0").bind(&base(Some("Europe/Berlin"))).unwrap();
    let window = Window { start: at("2024-03-30 00:00+01"), end: at("2024-04-01 00:00+02") };
    assert_eq!(grid.first_window(at("2024-03-31 12:00")), window);
}

#[test]
fn an_impossible_alignment_is_refused_with_the_reason() {
    let cases = [
        (sliding("10s", "-5s", "0"), "every must be positive, got -5s"),
        (sliding("0", "5s", "0"), "size must be positive"),
        (sliding("1d", "1ms", "0"), "more than 1000000 windows"),
        (sliding("1mo", "1d", "0"), "in months too"),
        (sliding("1d", "1d", "1mo"), "offset in months"),
        (sliding("20000y", "20000y", "0"), "global_window()"),
        (cumulating("10s", "3s"), "whole multiple"),
        (cumulating("1mo", "1w"), "fits every month"),
        (cumulating("62d", "1mo"), "size in months too"),
    ];
    for (alignment, reason) in cases {
        assert!(alignment.check().unwrap_err().to_string().contains(reason), "{alignment}");
    }
}

#[test]
fn expiry_saturates() {
    assert!(!Window::GLOBAL.is_expired(5, END - 1) && Window::GLOBAL.is_expired(5, END));
    let window = Window { start: 0, end: 10 };
    assert!(!window.is_expired(5, 13) && window.is_expired(5, 14));
}
