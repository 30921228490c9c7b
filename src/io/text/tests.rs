//! Properties of the text readers.

use std::path::Path;
use std::time::Duration;

use arrow_cast::display::array_value_to_string;
use proptest::prelude::*;

use super::{Format, TextFiles, TextOptions};
use crate::error::{Error, Result};
use crate::flow::{Needs, State};
use crate::io::{Paths, Poll, Request, Source, seeded};

/// Every row, good or bad, with its line. With `resuming`, the reader is saved and opened again after each morsel.
fn read(path: &Path, format: Format, morsel_rows: usize, resuming: bool) -> Result<Vec<(u64, Vec<String>)>> {
    let source =
        TextFiles::new(Paths::new(vec![path.into()])?, TextOptions { format, ..TextOptions::default() }, false);
    let needs = Needs::everything();
    let open = |position: Option<&State>| {
        source.open(&Request { needs: &needs, restartable: false, batching: true, morsel_rows, threads: 2, position })
    };
    source.schema()?;
    let (mut reader, mut rows) = (open(None)?, Vec::new());
    loop {
        match reader.poll(Duration::ZERO)? {
            Poll::Ready(morsel) => {
                let piece = morsel()?;
                for row in 0..piece.batch.num_rows() {
                    let cells = piece.batch.columns().iter().map(|column| array_value_to_string(column, row));
                    rows.push((piece.origin.number(row), cells.collect::<Result<_, _>>()?));
                }
                rows.extend(piece.rejected.iter().map(|bad| (bad.line.unwrap_or(0), vec![bad.to_string()])));
                if resuming {
                    reader = open(Some(&reader.position()?))?;
                }
            }
            Poll::Ended => break,
            Poll::Silent | Poll::Stalled => {}
        }
    }
    rows.sort();
    Ok(rows)
}

/// Reads `bytes` whole, in small pieces, and with a restart after each piece. All three must agree.
fn read_every_way(bytes: &[u8], format: Format) -> Result<Vec<(u64, Vec<String>)>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let [whole, split, resumed] = [(1 << 20, false), (1, false), (2, true)].map(|(rows, resuming)| {
        read(file.path(), format, rows, resuming).map_err(|error| {
            assert!(matches!(error, Error::Data(_)), "{error}");
            error.to_string()
        })
    });
    assert_eq!(whole, split);
    assert_eq!(whole, resumed);
    whole
}

fn soup(parts: &'static [&'static [u8]]) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(parts), 0..120).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_bytes_make_a_reader_panic(bytes in prop::collection::vec(any::<u8>(), 0..300)) {
        for format in [Format::Csv, Format::Jsonl, Format::Text] {
            _ = read_every_way(&bytes, format);
        }
    }

    #[test]
    fn where_csv_is_split_changes_nothing(bytes in soup(&[
        b",", b",", b",", b"\n", b"\n", b"\r\n", b"\r", b"\"", b"\"\"", b";", b" ", b"\t", b"a", b"NA", b"7", b"007",
        b"2.5", b"-", b"1e999", b"2024-05-01", b"2024-05-01T09:00Z", b"true", b"\xff", b"\xc2\xa0",
        b"99999999999999999999",
    ])) {
        _ = read_every_way(&bytes, Format::Csv);
    }

    #[test]
    fn where_json_is_split_changes_nothing(bytes in soup(&[
        b"\n{\"a\":", b"\n{\"b\":", b"}", b"1}", b"2.5}", b"\"x\"}", b"null}", b"[1]}", b"[[]]}", b"{\"c\":1}}", b"{}}",
        b"1,\"b\":", b"\"2024-05-01\"}", b"[", b"\"\\u00e9\"}", b"\xff", b"NaN}", b"true}", b"99999999999999999999}",
    ])) {
        _ = read_every_way(&bytes, Format::Jsonl);
    }

    #[test]
    fn quoted_cells_come_back_as_they_were(rows in prop::collection::vec(["x[a,;\"\n\r ]{0,40}", "y[b\"\n,]{0,9}"], 1..20)) {
        let line = |cells: &[String; 2]| cells.each_ref().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(",");
        let text = format!("p,q\n{}", rows.iter().map(line).collect::<Vec<_>>().join("\r\n"));
        let read = read_every_way(text.as_bytes(), Format::Csv).unwrap();
        prop_assert_eq!(read.into_iter().map(|(_, cells)| cells).collect::<Vec<_>>(), rows);
    }
}
