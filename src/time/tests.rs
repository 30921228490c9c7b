use std::time::Duration;

use chrono::DateTime;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SECOND: i128 = 1_000_000_000;

fn span(text: &str) -> Span {
    Span::parse(text).unwrap()
}

fn refusal(text: &str) -> String {
    Span::parse(text).unwrap_err().to_string()
}

#[test]
fn spellings_of_one_duration_are_equal() {
    for text in ["90m", "1h30m", "1h 30m", "1.5h", " 1 hour, 30 minutes ", "5400 Seconds", "+90min", "5400000ms"] {
        assert_eq!(span(text), Span::from_nanos(5_400 * SECOND), "{text}");
    }
    assert_eq!(span("-1h30m"), Span::from_nanos(-5_400 * SECOND));
    assert_eq!(span("1y6mo"), Span::months(18));
    assert!(["0", "0s", "0w", "0mo"].iter().all(|text| span(text).is_zero()));
}

#[test]
fn a_week_is_as_long_as_seven_days_but_not_the_same() {
    assert_eq!(span("1w").as_nanos(), span("7d").as_nanos());
    assert!(span("1w").is_weeks() && !span("7d").is_weeks());
}

#[test]
fn a_bad_duration_says_what_to_write() {
    assert!(refusal("10").contains("\"10s\""));
    assert!(refusal("1M").contains("mo for months"));
    assert!(refusal("1mo2d").contains("cannot be mixed"));
    assert!(refusal("3 fortnights").contains("not a unit"));
    assert!(refusal("0.5ns").contains("whole number"));
    assert!(refusal(&format!("{}d", "9".repeat(37))).contains("too long"));
    for text in ["", "-", "s", "1..2s", "1s-2s", "1s,"] {
        assert!(refusal(text).contains("number and a unit"), "{text}");
    }
}

#[test]
fn ticks_are_exact_or_refused() {
    let base = TimeBase::MILLISECONDS;
    assert_eq!(span("-2s").ticks(&base).unwrap(), -2_000);
    assert_eq!(span("1500us").ticks_ceil(&base).unwrap(), 2);
    assert!(span("1500us").ticks(&base).unwrap_err().to_string().contains("multiple of 1ms"));
    assert!(span("1mo").ticks(&base).unwrap_err().to_string().contains("30d"));
    assert!(span("999999999999d").ticks(&base).unwrap_err().to_string().contains("too long"));
}

#[test]
fn advice_is_round() {
    let advice = [0, 3_000, 8_889, 61_001, 7_260_001].map(|millis| humane(Duration::from_millis(millis)));
    assert_eq!(advice, ["0s", "3s", "8.9s", "1m2s", "2h2m"]);
}

fn utc_millis(text: &str) -> Option<i64> {
    parse_time(text.as_bytes()).unwrap_or_else(|why| panic!("{text}: {why}")).ticks(TimeUnit::Millisecond)
}

#[test]
fn spellings_of_one_time_are_equal() {
    let spellings = [
        "2024-03-04 15:06:00",
        "2024-03-04T15:06:00.000Z",
        "2024-03-04t15:06z",
        " 2024/3/4  15:6\t",
        "2024.03.04 15:06:00,0",
        "2024-03-04 3:06 PM",
        "2024-03-04 15:06:00.000000000000 UTC",
        "2024-03-04T20:36:00+05:30",
        "2024-03-04 10:06:00 -0500 EST",
        "2024-03-04 16:06:00+01",
        "2024-03-04 16:06 GMT+1",
        "2024-03-04T16:06+01:00[Europe/Paris]",
        "20240304T150600Z",
    ];
    for text in spellings {
        assert_eq!(utc_millis(text), Some(1_709_564_760_000), "{text}");
    }
    assert_eq!(utc_millis("2024-03-04 24:00"), utc_millis("2024-03-05"));
    assert_eq!(utc_millis("2024-03-04 12:00 am"), utc_millis("2024-03-04"));
    assert_eq!(utc_millis("2016-12-31 23:59:60"), utc_millis("2017-01-01"));
}

#[test]
fn a_time_is_never_truncated() {
    assert_eq!(utc_millis("1969-12-31 23:59:59.999"), Some(-1));
    assert_eq!(utc_millis("1970-01-01 00:00:00.0001"), None);
    assert_eq!(parse_time(b"9999-01-01").unwrap().ticks(TimeUnit::Nanosecond), None);
}

#[test]
fn a_bad_time_says_why() {
    let cases = [
        ("03/04/2024", "ambiguous; pass format="),
        ("2023-02-29 00:00:00", "no such date"),
        ("2024-03-04 25:00:00", "no such time"),
        ("2024-03-04 10:00:00 EST", "input_tz="),
        ("2024-03-04 10:00:00.0000000001", "nine decimal places"),
        ("20240304", "not a time"),
        ("1700.5", "not a time"),
        ("", "not a time"),
    ];
    for (text, why) in cases {
        assert!(parse_time(text.as_bytes()).unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn instants_are_shown_on_the_local_clock() {
    let paris = TimeBase { zone: Some("Europe/Paris".into()), ..TimeBase::MILLISECONDS };
    assert_eq!(paris.show(1_711_846_800_500), "2024-03-31 03:00:00.500+02:00");
    assert_eq!(TimeBase::MILLISECONDS.show(-1), "1969-12-31 23:59:59.999");
    assert_eq!(TimeBase::MILLISECONDS.show(END - 1), "9223372036854775806 ms from 1970");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_shown_duration_reads_back(nanos in any::<i64>(), count in any::<i64>()) {
        for shown in [Span::from_nanos(nanos.into()), Span::weeks(count), Span::months(count)] {
            prop_assert_eq!(span(&shown.to_string()), shown);
        }
    }

    #[test]
    fn advice_is_never_too_short(nanos in any::<u64>(), shift in 0..64u32) {
        let needed = Duration::from_nanos(nanos >> shift);
        prop_assert!(span(&humane(needed)).duration().unwrap() >= needed);
    }

    #[test]
    fn times_read_as_chrono_wrote_them(micros in TimeBase { unit: TimeUnit::Microsecond, zone: None }.range()) {
        let time = DateTime::from_timestamp_micros(micros).unwrap();
        for pattern in ["%F %T%.f", "%FT%T%.9fZ", "%Y/%-m/%-d %-I:%-M:%-S%.f %p %:z"] {
            let parsed = parse_time(time.format(pattern).to_string().as_bytes()).unwrap();
            prop_assert_eq!(parsed.ticks(TimeUnit::Microsecond), Some(micros));
        }
    }

    /// Leading space keeps text off the fast path.
    #[test]
    fn the_fast_path_changes_no_answer(
        tail in "(\\.[0-9]{3}|\\.[0-9]{6}|\\.[0-9]{0,10})?(Z|[+-][0-2][0-9]:[0-6]0)?",
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..3),
    ) {
        let mut text = format!(" 2023-11-14 22:13:20{tail}").into_bytes();
        for (place, byte) in changes {
            *place.get_mut(&mut text[1..]) = if byte % 4 == 0 { byte } else { b'0' + byte % 11 };
        }
        prop_assert_eq!(parse_time(&text[1..]), parse_time(&text));
    }
}
