//! Choosing, renaming and computing columns.

use std::sync::Arc;

use arrow_schema::{Field, Schema};
use hashbrown::HashSet;

use super::{Bound, Step};
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Bounds, Chunk, Needs, Shape, Timing, Usage, batch_of, seek_column};
use crate::operator::stateless;

/// `select`, or `with_columns` if it keeps the others. Every expression sees the input's columns only.
pub struct Select {
    pub columns: Vec<(String, Expr)>,
    pub others: Others,
}

/// Which of the input's columns stay. One that has the name of a new column is replaced where it stands.
#[derive(PartialEq, Eq)]
pub enum Others {
    None,
    Except(Vec<String>),
}

impl Others {
    pub const ALL: Self = Self::Except(Vec::new());
}

impl Select {
    fn keeps_others(&self) -> bool {
        self.others != Others::None
    }

    /// Every column of the result.
    fn outputs(&self, schema: &Schema) -> Result<Vec<(String, Expr)>> {
        let mut names = HashSet::new();
        if let Some((name, _)) = self.columns.iter().find(|(name, _)| !names.insert(name)) {
            bail!(Plan, "'{name}' is selected twice; give one of them another name");
        }
        let others = if self.keeps_others() { &schema.fields()[..] } else { &[] };
        let mut outputs: Vec<_> =
            others.iter().map(|field| (field.name().clone(), Expr::column(field.name()))).collect();
        for (name, value) in &self.columns {
            match seek_column(schema, name).filter(|_| self.keeps_others()) {
                Some(index) => outputs[index] = (name.clone(), value.clone()),
                None => outputs.push((name.clone(), value.clone())),
            }
        }
        if let Others::Except(dropped) = &self.others {
            outputs.retain(|(name, _)| !dropped.contains(name));
        }
        Ok(outputs)
    }
}

impl Step for Select {
    fn describe(&self) -> String {
        let columns = self.columns.iter().map(|(name, value)| match value.as_column() == Some(name) {
            true => name.clone(),
            false => format!("{name}={value}"),
        });
        let step = if self.keeps_others() { "with_columns" } else { "select" };
        format!("{step}({})", columns.collect::<Vec<_>>().join(", "))
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let input = &inputs[0];
        let (mut fields, mut values) = (Vec::<Field>::new(), Vec::new());
        for (name, value) in self.outputs(&input.schema)? {
            let pruned = || value.as_column().is_some_and(|column| seek_column(&input.schema, column).is_none());
            if wanted.usage(&name).is_some() || !pruned() {
                let typed = value.bind(&input.schema)?;
                fields.push(typed.field().clone().with_name(name));
                values.push((typed, value.as_column().is_some()));
            }
        }
        let copies = |column: &str| -> Vec<String> {
            let outputs = fields.iter().zip(&values);
            let copies = outputs.filter(|(_, (value, plain))| *plain && value.field().name() == column);
            copies.map(|(field, _)| field.name().clone()).collect()
        };
        let shape = Shape {
            timing: input.timing.clone().map(|timing| Timing {
                columns: timing.columns.iter().flat_map(|column| copies(column)).collect(),
                ..timing
            }),
            bounds: input.bounds.as_ref().and_then(|bounds| {
                Some(Bounds { start: copies(&bounds.start).pop()?, end: copies(&bounds.end).pop()? })
            }),
            refires: input.refires && !copies("firing").is_empty(),
            schema: Arc::new(Schema::new(fields)),
            live: input.live,
        };
        let schema = shape.schema.clone();
        let stage = stateless(move |chunk, _| {
            let columns = values
                .iter()
                .map(|(value, _)| value.eval_where(&chunk.batch, chunk.mask.as_ref()))
                .collect::<Result<_>>()?;
            Ok(Chunk { batch: batch_of(schema.clone(), columns, chunk.len())?, ..chunk })
        });
        Ok(Bound::new(stage, shape))
    }

    fn needs_time(&self, wanted: &Needs) -> bool {
        wanted.time
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = if self.keeps_others() { wanted.clone() } else { Needs::default() };
        needs.named.retain(|name, _| self.columns.iter().all(|(new, _)| new != name));
        for (name, value) in &self.columns {
            match wanted.usage(name) {
                Some(usage) => value.needs(&mut needs, usage),
                // It is computed all the same, so that whether it fails does not depend on later steps.
                None if value.as_column().is_none() => value.needs(&mut needs, Usage::Any),
                None => {}
            }
        }
        needs
    }

    fn only_shows(&self) -> bool {
        true
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}
