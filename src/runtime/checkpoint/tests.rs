use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, Int64Array, RecordBatch};

use super::container;
use super::keeper::{Keeper, PartsAt, Saved};
use crate::error::{Error, Result};
use crate::flow::State;
use crate::runtime::Counts;

thread_local! {
    /// Counts disk operations down; the one that meets 0 fails.
    static FUSE: Cell<i64> = const { Cell::new(-1) };
}

pub(super) fn fail_if_due() -> io::Result<()> {
    if FUSE.replace(FUSE.get() - 1) == 0 { Err(io::Error::other("the disk failed")) } else { Ok(()) }
}

fn job() -> Vec<String> {
    vec!["read".to_owned(), "sum(money)".to_owned()]
}

fn sample() -> Vec<State> {
    let words = |words: [&str; 2]| Arc::new(DictionaryArray::<Int8Type>::from_iter(words)) as ArrayRef;
    let mut state = State::default();
    state.set("watermark", &-7i64).unwrap();
    for column in [words(["a", "b"]), words(["c", "a"]), Arc::new(Int64Array::from(vec![Some(1), None]))] {
        for table in ["keys", "windows"] {
            state.append(table, RecordBatch::try_from_iter([("x", column.clone())]).unwrap());
        }
    }
    vec![State::default(), state]
}

fn written(states: &[State]) -> Vec<u8> {
    let mut bytes = Vec::new();
    container::write(&job(), states, &mut bytes).unwrap();
    bytes
}

#[test]
fn states_read_back_as_they_were_written() {
    let parts = |states: Vec<State>| states.into_iter().map(|state| (state.tables, state.values)).collect::<Vec<_>>();
    assert_eq!(parts(container::read(&job(), &written(&sample())).unwrap()), parts(sample()));
}

#[test]
fn any_changed_or_missing_byte_is_noticed() {
    let bytes = written(&sample());
    for place in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[place] ^= 1 << (place % 8);
        for bytes in [&changed, &bytes[..place]] {
            assert!(matches!(container::read(&job(), bytes), Err(Error::Checkpoint(why)) if why.contains("damaged")));
        }
    }
}

#[test]
fn a_newer_format_is_not_called_damage() {
    let mut bytes = b"EBBTIDE\n\x02\0\0\0anything".to_vec();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    assert!(container::read(&job(), &bytes).unwrap_err().to_string().contains("needs a newer ebbtide"));
}

/// Writes the digits 0 to 3, a part for each, carrying on from any checkpoint.
fn count_to_three(root: &Path) -> Result<()> {
    let output = PartsAt { folder: &root.join("out"), extension: "txt" };
    let (mut keeper, earlier) = Keeper::open(&root.join("kept"), job(), Some(output))?;
    let first: u8 = match earlier {
        None => 0,
        Some(Saved::Running(states)) => states[0].get("next")?,
        Some(Saved::Finished(_)) => return Ok(()),
    };
    for digit in first..=3 {
        assert!(digit > first || output_is_clean(root));
        fs::write(keeper.draft().unwrap(), digit.to_string())?;
        let mut states = sample();
        states[0].set("next", &(digit + 1))?;
        // More than one buffer's worth, so that a write can fail half way.
        states[0].set("ballast", &"x".repeat(100_000))?;
        let commit =
            keeper.prepare(if digit < 3 { Saved::Running(states) } else { Saved::Finished(Counts::default()) })?;
        if digit < 3 {
            fs::write(keeper.draft().unwrap(), "the job goes on meanwhile")?;
        }
        commit.store()?;
    }
    Ok(())
}

/// The contents of the files in the output folder whose names begin with `prefix`.
fn output(root: &Path, prefix: &str) -> String {
    let files = glob::glob(&format!("{}/out/{prefix}*", root.display())).unwrap();
    files.map(|path| fs::read_to_string(path.unwrap()).unwrap()).collect()
}

fn output_is_clean(root: &Path) -> bool {
    output(root, ".p").is_empty()
}

#[test]
fn output_is_exactly_once_whichever_disk_operation_fails() {
    for failing in 0.. {
        let root = tempfile::tempdir().unwrap();
        FUSE.set(failing);
        let outcome = count_to_three(root.path());
        if FUSE.get() >= 0 {
            assert!(outcome.is_ok() && failing > 40, "only {failing} operations");
            break;
        }
        assert!(matches!(outcome, Err(Error::Io(_))), "operation {failing} failed in silence");
        // Recovery can fail too.
        FUSE.set(failing % 13);
        let shown = output(root.path(), "part-");
        let _ = count_to_three(root.path());
        assert!(output(root.path(), "part-").starts_with(&shown));
        assert!("0123".starts_with(&output(root.path(), "part-")), "after operation {failing}");
        FUSE.set(-1);
        count_to_three(root.path()).unwrap();
        assert_eq!(output(root.path(), "part-"), "0123");
        assert!(output_is_clean(root.path()));
        assert_eq!(fs::read_dir(root.path().join("kept")).unwrap().count(), 2);
    }
}
