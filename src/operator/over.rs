//! Aggregates over the rows that lead up to each row.

/// How far back a frame reaches from its row. `None` is all the way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<Length> {
    Rows(Option<u64>),
    /// Rows of equal time share a frame.
    Range(Option<Length>),
}
