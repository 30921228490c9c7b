//! How numbers, times and missing values are spelt in text.

use std::sync::{Arc, LazyLock};

use arrow_schema::TimeUnit;

use super::Value;
use crate::time::parse_time;

/// The words that mean "missing" among numbers and times.
#[derive(Clone, Debug)]
pub struct NullWords {
    words: Arc<[String]>,
    hide_values: bool,
}

impl NullWords {
    pub fn new(words: Vec<String>) -> Self {
        let notation = Notation { nulls: Self { words: Arc::default(), hide_values: false }, mark: Mark::default() };
        Self { hide_values: words.iter().any(|word| notation.parse(word.as_bytes()).is_some()), words: words.into() }
    }

    pub fn contains(&self, text: &[u8]) -> bool {
        text.is_empty() || self.words.iter().any(|word| word.as_bytes() == text)
    }

    /// The words, unless they are the default.
    pub fn chosen(&self) -> Option<Vec<String>> {
        (self.words != Self::default().words).then(|| self.words.to_vec())
    }

    /// Whether a word, such as `-999`, would otherwise be read as a value.
    pub(super) fn hide_values(&self) -> bool {
        self.hide_values
    }
}

impl Default for NullWords {
    fn default() -> Self {
        static USUAL: LazyLock<NullWords> =
            LazyLock::new(|| NullWords::new(["NA", "N/A", "n/a", "null", "NULL", "#N/A"].map(String::from).into()));
        USUAL.clone()
    }
}

/// What is known of a column's decimal mark. The other mark groups thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Mark {
    Point,
    Comma,
    /// `1.234` is a fraction, and `1,234` is ambiguous.
    #[default]
    LikelyPoint,
    /// Both are ambiguous.
    Unknown,
}

impl Mark {
    /// The only mark with which `text` is a number, if there is just one.
    pub fn shown_by(text: &[u8]) -> Option<Self> {
        match (marked(text, b'.', b',').is_some(), marked(text, b',', b'.').is_some()) {
            (true, false) => Some(Self::Point),
            (false, true) => Some(Self::Comma),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Notation {
    pub nulls: NullWords,
    pub mark: Mark,
}

impl Notation {
    /// The number, time or truth value that `text` spells.
    pub fn parse(&self, text: &[u8]) -> Option<Value<'static>> {
        match text {
            b"true" | b"True" | b"TRUE" => Some(Value::Bool(true)),
            b"false" | b"False" | b"FALSE" => Some(Value::Bool(false)),
            _ => self.number(text).or_else(|| time(text)),
        }
    }

    pub fn number(&self, text: &[u8]) -> Option<Value<'static>> {
        let (point, comma) = (|| marked(text, b'.', b','), || marked(text, b',', b'.'));
        match self.mark {
            Mark::Point => point(),
            Mark::Comma => comma(),
            Mark::LikelyPoint | Mark::Unknown if self.is_ambiguous(text) => None,
            Mark::LikelyPoint | Mark::Unknown => point().or_else(comma),
        }
    }

    /// Whether `text` is one number if its mark is decimal and another if it groups thousands.
    pub fn is_ambiguous(&self, text: &[u8]) -> bool {
        let in_doubt = match text {
            [.., b',', _, _, _] => matches!(self.mark, Mark::LikelyPoint | Mark::Unknown),
            [.., b'.', _, _, _] => self.mark == Mark::Unknown,
            _ => false,
        };
        in_doubt && marked(text, b'.', b',').is_some() && marked(text, b',', b'.').is_some()
    }
}

/// Whether the number that `text` spells says less than the text does, as with `007` or `+4930123`.
pub(super) fn is_padded(text: &[u8]) -> bool {
    match text {
        [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] => true,
        [b'+', digits @ ..] => digits.len() > 6 && digits.iter().all(u8::is_ascii_digit),
        _ => text.len() > 38,
    }
}

/// Reads a number whose decimal mark is `mark`, and whose thousands may be grouped by `group`.
fn marked(text: &[u8], mark: u8, group: u8) -> Option<Value<'static>> {
    if !text.is_ascii() {
        // Typeset numbers have a true minus sign, and group their thousands with a space that does not break.
        let typed = str::from_utf8(text).ok()?.replace('\u{2212}', "-");
        let typed = typed.replace(['\u{a0}', '\u{202f}', '\u{2019}'], &char::from(group).to_string());
        return typed.is_ascii().then(|| marked(typed.as_bytes(), mark, group)).flatten();
    }
    let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix(b"+")).unwrap_or(text);
    if !unsigned.first().is_some_and(|&first| first.is_ascii_digit() || first == mark) {
        let named = matches!(unsigned, b"NaN" | b"nan" | b"inf" | b"Inf" | b"Infinity");
        return named.then(|| fast_float2::parse(text).ok().map(Value::Float)).flatten();
    }
    if mark == b'.' && !text.contains(&group) {
        return plain(text);
    }
    let (whole, fraction) = unsigned.split_at(memchr::memchr(mark, unsigned).unwrap_or(unsigned.len()));
    let mut groups = whole.split(|&byte| byte == group);
    let leading = groups.next()?;
    let grouped = matches!(leading, [b'1'..=b'9', ..]) && leading.len() <= 3 && groups.all(|group| group.len() == 3);
    if fraction.contains(&group) || (leading.len() < whole.len() && !grouped) {
        return None;
    }
    let bytes = text.iter().filter(|&&byte| byte != group).map(|&byte| if byte == mark { b'.' } else { byte });
    plain(&bytes.collect::<Vec<_>>())
}

fn plain(text: &[u8]) -> Option<Value<'static>> {
    let whole = str::from_utf8(text).ok()?.parse::<i128>().ok().filter(|_| text.len() <= 38);
    match whole {
        Some(whole) => Some(i64::try_from(whole).map_or(Value::Decimal(whole, 0), Value::Int)),
        None => fast_float2::parse(text).ok().filter(|float: &f64| float.is_finite()).map(Value::Float),
    }
}

/// The date or instant that `text` spells.
#[inline]
pub(super) fn time(text: &[u8]) -> Option<Value<'static>> {
    let time = parse_time(text).ok()?;
    if time.date_only {
        return Some(Value::Date((time.seconds / 86_400) as i32));
    }
    // Zeros at the end say nothing, and nanoseconds would limit the years to 1677 to 2262.
    let unit = match time.nanos {
        nanos if nanos.is_multiple_of(1_000_000) => TimeUnit::Millisecond,
        nanos if nanos.is_multiple_of(1_000) => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    };
    let seconds = time.seconds - i64::from(time.offset.unwrap_or(0));
    Some(Value::Instant { seconds, nanos: time.nanos, unit, zone: time.offset.map(|_| "UTC".into()) })
}
