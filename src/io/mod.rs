//! Sources and sinks.

pub mod cell;
mod conform;
mod hive;
mod kind;
pub mod parallel;
mod parquet;
mod paths;
pub mod sink;
mod source;
mod table;
mod text;

pub use conform::{common_schema, conform, convert, widest};
pub use parquet::Parquet;
pub use paths::Paths;
pub use source::{
    Decoded, Divisible, Extent, Morsel, Poll, Quiet, Reader, Request, Section, Source, lost_since_checkpoint,
};
pub use table::Table;
pub use text::{Client, Consumer, Format, Socket, Standing, TextFiles, TextOptions, Topic};

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
