//! Cutting a line of JSON into its object's values.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use wide::i8x16;

use crate::io::cell::Value;

/// Why a line is not a row.
pub struct Malformed(pub String);

impl Malformed {
    pub fn too_deep() -> Self {
        Self(format!("a value is nested more than {} deep, which is the limit", Value::MAX_DEPTH))
    }
}

impl From<JiterError> for Malformed {
    #[cold]
    fn from(error: JiterError) -> Self {
        if error.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
            return Self::too_deep();
        }
        let (why, place) = (error.error_type, error.index + 1);
        Self(format!("this is not valid JSON ({why}, at byte {place}); each line must be one whole object, in UTF-8"))
    }
}

pub fn parser(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// ASCII with no escapes, between its quotes.
    PlainText,
    Number,
    Other,
}

pub struct Member {
    /// The text between the value before, if any, and this one.
    lead: Literal,
    /// The column that its key has.
    pub place: Option<usize>,
    pub kind: Kind,
    pub value: Range<usize>,
}

/// Lines mostly differ only in their values. One that has the last line's text between them needs no parser.
#[derive(Default)]
pub struct Members {
    members: Vec<Member>,
    /// `None` if the last line was malformed.
    tail: Option<Literal>,
    /// For each column, the number of the last parsed line that had it.
    seen: Vec<u64>,
    parsed: u64,
}

impl Members {
    /// The members of the line that is the first `length` bytes of `text`. `find` gives the column for a key.
    #[inline(always)]
    pub fn of(
        &mut self,
        text: &[u8],
        length: usize,
        find: impl FnMut(&str) -> Result<Option<usize>, Malformed>,
    ) -> Result<&[Member], Malformed> {
        if self.follow(text, length).is_none() {
            self.tail = None;
            self.tail = Some(self.parse(text, length, find)?);
        }
        Ok(&self.members)
    }

    #[inline(always)]
    fn follow(&mut self, text: &[u8], length: usize) -> Option<()> {
        let (mut at, tail) = (0, self.tail.as_ref()?);
        for member in &mut self.members {
            let start = member.lead.after(text, at)?;
            (member.kind, at) = simple(text, start).or_else(|| skip(text.get(..length)?, start))?;
            member.value = start..at;
        }
        (tail.after(text, at)? == length).then_some(())
    }

    /// Gives the text after the last value.
    fn parse(
        &mut self,
        text: &[u8],
        length: usize,
        mut find: impl FnMut(&str) -> Result<Option<usize>, Malformed>,
    ) -> Result<Literal, Malformed> {
        let mut json = parser(&text[..length]);
        if json.peek()? != Peek::Object {
            return Err(Malformed(
                "this is not a JSON object; write one object on each line, with no array around them".into(),
            ));
        }
        let (mut next, mut at) = (json.known_object()?, 0);
        self.members.clear();
        self.parsed += 1;
        while let Some(key) = next {
            let place = find(key)?;
            if let Some(place) = place {
                self.seen.resize(self.seen.len().max(place + 1), 0);
                if std::mem::replace(&mut self.seen[place], self.parsed) == self.parsed {
                    return Err(Malformed(format!("the key '{key}' appears twice")));
                }
            }
            let (peek, start) = (json.peek()?, json.current_index());
            json.known_skip(peek)?;
            let kind = simple(text, start).map_or(kind_of(peek), |(kind, _)| kind);
            self.members.push(Member {
                lead: Literal::new(&text[at..start]),
                place,
                kind,
                value: start..json.current_index(),
            });
            at = json.current_index();
            next = json.next_key()?;
        }
        json.finish()?;
        Ok(Literal::new(&text[at..length]))
    }
}

/// Sixteen bytes of `text` from `at`, if it has so many.
#[inline(always)]
fn load(text: &[u8], at: usize) -> Option<i8x16> {
    Some(i8x16::from_array(text.get(at..)?.first_chunk::<16>()?.map(u8::cast_signed)))
}

/// Text that is expected next. Most is so short that it is compared in one step.
struct Literal {
    first: i8x16,
    rest: Vec<u8>,
    length: usize,
}

impl Literal {
    fn new(text: &[u8]) -> Self {
        let first = std::array::from_fn(|at| text.get(at).map_or(0, |byte| byte.cast_signed()));
        Self { first: i8x16::from_array(first), rest: text.get(16..).unwrap_or_default().into(), length: text.len() }
    }

    /// Where it ends, if `text` has it at `at`.
    #[inline(always)]
    fn after(&self, text: &[u8], at: usize) -> Option<usize> {
        let same = load(text, at)?.simd_eq(self.first).to_bitmask().trailing_ones() as usize;
        (same >= self.length || same == 16 && text[at + 16..].starts_with(&self.rest)).then_some(at + self.length)
    }
}

fn kind_of(peek: Peek) -> Kind {
    if peek.is_num() { Kind::Number } else { Kind::Other }
}

/// The kind and the end of the value that starts at `start`.
fn skip(line: &[u8], start: usize) -> Option<(Kind, usize)> {
    let mut json = parser(line.get(start..)?);
    let peek = json.peek().ok().filter(|_| json.current_index() == 0)?;
    json.known_skip(peek).ok()?;
    Some((kind_of(peek), start + json.current_index()))
}

/// As [`skip`], for plain text and for numbers with no exponent.
#[inline(always)]
fn simple(text: &[u8], start: usize) -> Option<(Kind, usize)> {
    let all = |byte: u8| i8x16::splat(byte.cast_signed());
    if *text.get(start)? == b'"' {
        // Bytes that are not ASCII are negative.
        let end = until(text, start + 1, |it| it.simd_lt(all(b' ')) | it.simd_eq(all(b'"')) | it.simd_eq(all(b'\\')))?;
        return (text[end] == b'"').then_some((Kind::PlainText, end + 1));
    }
    let digits = |from: usize| until(text, from, |it| it.simd_lt(all(b'0')) | it.simd_gt(all(b'9')));
    let first = start + usize::from(text[start] == b'-');
    let point = digits(first)?;
    let end = if text[point] == b'.' { digits(point + 1)? } else { point };
    let valid = point > first && end != point + 1 && (text[first] != b'0' || point == first + 1);
    (valid && !matches!(text[end], b'e' | b'E')).then_some((Kind::Number, end))
}

/// The first byte from `at` on that `stops` picks.
#[inline(always)]
fn until(text: &[u8], mut at: usize, stops: impl Fn(i8x16) -> i8x16) -> Option<usize> {
    loop {
        match stops(load(text, at)?).to_bitmask() {
            0 => at += 16,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
}
