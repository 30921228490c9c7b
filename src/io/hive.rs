//! Columns that are spelt in the names of folders, as in `day=2025-01-01/part-0.parquet`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};

use super::convert;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The column and the value that `folder` is named for.
pub fn pair(folder: &Path) -> Option<(String, Option<String>)> {
    let (name, value) = folder.file_name()?.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty())?;
    Some((unescaped(name), (value != NULL).then(|| unescaped(value))))
}

/// The pairs of the folders above `path`, from the innermost.
pub fn pairs(path: &Path) -> impl Iterator<Item = (String, Option<String>)> {
    path.ancestors().skip(1).filter_map(pair)
}

/// What the folders above `file` give to the column `name`.
pub fn value(file: &Path, name: &str) -> Option<String> {
    pairs(file).find(|(own, _)| own == name)?.1
}

/// The columns that the folders of `files` name, each in a type that keeps the spelling of all its values.
pub fn fields(files: &[PathBuf]) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    for (name, _) in files.iter().flat_map(|file| Vec::from_iter(pairs(file)).into_iter().rev()) {
        if fields.iter().all(|known| *known.name() != name) {
            let values: ArrayRef = Arc::new(StringArray::from_iter(files.iter().map(|file| value(file, &name))));
            let field = |kind| Field::new(&name, kind, true);
            let kinds = [DataType::Int64, DataType::Float64, DataType::Date32, DataType::Boolean];
            let fitting = kinds.into_iter().map(field).find(|field| convert(&values, field, false).is_ok());
            fields.push(fitting.unwrap_or_else(|| field(DataType::Utf8)));
        }
    }
    fields
}

/// `text` with each escape such as `%2F` replaced by its byte.
fn unescaped(text: &str) -> String {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, after) = match rest {
            [b'%', high, low, after @ ..] if let Some((high, low)) = digit(high).zip(digit(low)) => {
                ((high * 16 + low) as u8, after)
            }
            [byte, after @ ..] => (*byte, after),
            [] => return String::from_utf8(bytes).unwrap_or_else(|_| text.into()),
        };
        bytes.push(byte);
        rest = after;
    }
}
