//! Finding a column by name.

use arrow_schema::{Field, Schema};

use crate::bail;
use crate::error::{Result, nearest};

/// Something known about a column beyond its type. Kept in the field's metadata, and removed from results.
#[derive(Clone, Copy)]
pub enum Trait {
    /// The name came from a file, so another letter case finds it too.
    AnyCase,
    /// The type was only inferred from text: a whole number here is not truncated by `AVG` or `/`.
    Inferred,
    /// The column is a JSON key, so later rows may have others.
    JsonKey,
    /// Text in a first guess at a file's types, such as `05`. A job that needs numbers here is given numbers.
    MaybeNumbers,
}

impl Trait {
    const PREFIX: &str = "ebbtide.";

    fn key(self) -> &'static str {
        match self {
            Self::AnyCase => "ebbtide.any_case",
            Self::Inferred => "ebbtide.inferred",
            Self::JsonKey => "ebbtide.json_key",
            Self::MaybeNumbers => "ebbtide.maybe_numbers",
        }
    }

    pub fn give(self, mut field: Field) -> Field {
        field.metadata_mut().insert(self.key(), "");
        field
    }

    pub fn of(self, field: &Field) -> bool {
        field.metadata().contains_key(self.key())
    }

    /// `field` as users should see it.
    pub fn strip(field: &Field) -> Field {
        let kept = field.metadata().iter().filter(|(key, _)| !key.starts_with(Self::PREFIX));
        let kept: std::collections::HashMap<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        field.clone().with_metadata(kept)
    }
}

/// The position of the only column called `name`.
pub fn seek_column(schema: &Schema, name: &str) -> Option<usize> {
    let matching = |test: &dyn Fn(&Field) -> bool| {
        let mut found = (0..schema.fields().len()).filter(|&index| test(schema.field(index)));
        found.next().map(|first| found.next().is_none().then_some(first))
    };
    let in_any_case = |field: &Field| Trait::AnyCase.of(field) && field.name().to_lowercase() == name.to_lowercase();
    matching(&|field| field.name() == name).or_else(|| matching(&in_any_case)).flatten()
}

/// The same, or an error that suggests the nearest.
pub fn find_column(schema: &Schema, name: &str) -> Result<usize> {
    if let Some(index) = seek_column(schema, name) {
        return Ok(index);
    } else if schema.column_with_name(name).is_some() {
        bail!(Plan, "several columns are called '{name}'; give them different names");
    }
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let hint = nearest(name, names.iter().copied()).map(|near| format!(" Did you mean '{near}'?")).unwrap_or_default();
    let other = if name.len() > 1 && name.contains(['.', '*', '/', '+', '(']) {
        " To use an expression here, first make it a column with with_columns."
    } else if schema.fields().iter().any(|field| Trait::JsonKey.of(field)) {
        " If it is a JSON key that the first rows lack, give its type in schema=."
    } else {
        ""
    };
    bail!(Plan, "there is no column '{name}'.{hint}{other} The columns are: {}", names.join(", "))
}
