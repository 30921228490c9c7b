//! Which columns of a stream the rest of the job uses, and how.

use std::collections::BTreeMap;

use arrow_schema::Schema;

/// How a column is used. A later variant says more than an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// Passed on or compared: any type will do.
    Any,
    /// A key, which a live source of text leaves as text.
    Key,
    /// Summed, averaged or used in arithmetic: other text in it is a bad row.
    Number,
    /// The event time.
    Time,
    /// The event time, read with `format=`, which a source of text leaves as it is spelt.
    FormattedTime,
}

/// Flows from a job's result back to its sources, which then decode only what is needed.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Whether columns not named in `named` are needed too.
    pub all: bool,
    pub named: BTreeMap<String, Usage>,
    /// Whether the order of rows that fire together matters. The pipeline sets this and the flags below.
    pub order: bool,
    /// Whether a later step uses the rows' event times.
    pub time: bool,
    /// Whether no step follows.
    pub is_result: bool,
    /// Whether the rows only pass through selections and filters on their way to the result. No step then looks at
    /// their times, and none reports or saves a column that is not needed.
    pub only_shown: bool,
    pub masks: Masks,
}

/// Whether the next step can skip rows itself, which saves a filter from copying every column of those that it keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Masks {
    #[default]
    Refused,
    /// It can, but works on the skipped rows too.
    Costly,
    /// It is a window that only reads columns.
    Cheap,
}

impl Masks {
    /// For the step before one that leaves a mask as it is.
    pub fn passed_on(self) -> Self {
        if self == Self::Refused { self } else { Self::Costly }
    }
}

impl Needs {
    pub fn everything() -> Self {
        Self { all: true, ..Self::default() }
    }

    /// Whether the next step is a window to which the order of rows means nothing, unless they are behind the watermark.
    pub fn takes_any_order(&self) -> bool {
        self.masks == Masks::Cheap && !self.order
    }

    pub fn add(&mut self, name: &str, usage: Usage) {
        let known = self.named.entry(name.to_owned()).or_insert(usage);
        *known = usage.max(*known);
    }

    pub fn extend(&mut self, other: &Self) {
        self.all |= other.all;
        other.named.iter().for_each(|(name, usage)| self.add(name, *usage));
    }

    /// The places of the columns of `schema` that are used.
    pub fn places(&self, schema: &Schema) -> Vec<usize> {
        (0..schema.fields().len()).filter(|&place| self.usage(schema.field(place).name()).is_some()).collect()
    }

    /// How the column `name` is used, if it is. Letter case is ignored, which can only keep a column too many.
    pub fn usage(&self, name: &str) -> Option<Usage> {
        let other_case = || {
            self.named
                .iter()
                .filter(|(named, _)| named.to_lowercase() == name.to_lowercase())
                .map(|(_, usage)| usage)
                .max()
        };
        self.named.get(name).or_else(other_case).copied().or(self.all.then_some(Usage::Any))
    }
}
