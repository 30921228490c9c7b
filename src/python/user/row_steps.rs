//! The steps that call a function for each row: `map`, `flat_map`, `filter` and `key_by`.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::callback::Callback;
use super::results::Results;
use super::rows::each_row;
use crate::error::Result;
use crate::flow::{Chunk, Needs, Shape, State, batch_of};
use crate::io::cell::Declared;
use crate::operator::{Operator, Turn, in_order};
use crate::plan::{self, Step};
use crate::python::anchors::Anchors;
use crate::python::values::{declared, struct_of};

const KEY: &str = "key";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Map,
    FlatMap,
    Filter,
    /// Adds the function's result as the last column, [`KEY`], in place of any that has that name.
    Key,
}

#[derive(Clone)]
pub struct RowStep {
    kind: Kind,
    /// The method that made it.
    method: String,
    function: Arc<Callback>,
    declared: Declared,
    /// All the columns of the result, if the user gave an Arrow schema.
    schema: Option<SchemaRef>,
}

impl RowStep {
    pub fn new(
        method: &str,
        function: &Bound<PyAny>,
        schema: Option<&Bound<PyAny>>,
        anchors: &mut Anchors,
    ) -> Result<Self> {
        let kind = match method {
            "map" => Kind::Map,
            "flat_map" => Kind::FlatMap,
            "filter" => Kind::Filter,
            _ => Kind::Key,
        };
        let declared = declared(schema)?;
        let is_whole = schema.map(|schema| schema.hasattr("__arrow_c_schema__")).transpose()? == Some(true);
        let schema = is_whole.then(|| declared.schema());
        Ok(Self {
            kind,
            method: method.into(),
            function: Callback::new(function, method, anchors)?.into(),
            declared,
            schema,
        })
    }
}

impl Step for RowStep {
    fn describe(&self) -> String {
        format!("{}({})", self.method, self.function.name)
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<plan::Bound> {
        let input = &inputs[0];
        let mut results = Results::new(&self.describe(), &self.declared, &input.schema, wanted);
        self.schema.iter().for_each(|schema| results.fix(schema));
        let shape = match (&self.schema, self.kind) {
            (Some(schema), _) => input.clone().with_schema(schema.clone()),
            (None, Kind::Filter) => input.clone(),
            (None, _) => Shape { schema: self.declared.schema(), ..input.clone() },
        };
        Ok(plan::Bound {
            learns_schema: self.kind != Kind::Filter && self.schema.is_none(),
            ..plan::Bound::new(in_order(Calling { step: self.clone(), results }), shape)
        })
    }

    fn needs_time(&self, wanted: &Needs) -> bool {
        wanted.time
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        let mut needs = Needs::everything();
        if matches!(self.kind, Kind::Filter | Kind::Key) {
            needs.extend(wanted);
        }
        needs
    }

    fn calls_user(&self) -> bool {
        true
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}

struct Calling {
    step: RowStep,
    results: Results,
}

impl Calling {
    /// Calls the function, and gives the row of `chunk` behind each row that comes of it.
    fn call(&mut self, py: Python, chunk: &Chunk) -> Result<Vec<u32>> {
        let mut parents = Vec::with_capacity(chunk.len());
        each_row(py, &chunk.batch, |number, row| {
            let answer = self.step.function.call(py, (row,))?;
            match self.step.kind {
                Kind::Map => self.results.push(&answer)?,
                Kind::FlatMap => self.results.extend(&answer)?,
                Kind::Key => match answer.cast_exact::<PyTuple>() {
                    Ok(parts) => self.results.push_as(intern!(py, KEY), &*struct_of(parts)?)?,
                    Err(_) => self.results.push_as(intern!(py, KEY), &answer)?,
                },
                Kind::Filter => {
                    parents.extend(answer.is_truthy()?.then_some(number as u32));
                    return Ok(());
                }
            }
            parents.resize(self.results.len(), number as u32);
            Ok(())
        })?;
        Ok(parents)
    }
}

impl Operator for Calling {
    fn push(&mut self, _: usize, chunk: Chunk, turn: &mut Turn) -> Result<Vec<Chunk>> {
        if chunk.is_empty() {
            return Ok(vec![chunk]);
        }
        let (parents, decoded) =
            Python::attach(|py| Result::<_>::Ok((self.call(py, &chunk)?, self.results.finish(py)?)))?;
        let Some(decoded) = decoded else { return Ok(vec![chunk.take(&parents)?]) };
        turn.rejected.extend(decoded.rejected);
        let parents: Vec<_> = match &decoded.origin.offsets {
            Some(kept) => kept.iter().map(|&result| parents[result as usize]).collect(),
            None => parents,
        };
        if self.step.kind != Kind::Key {
            return Ok(vec![chunk.derive(decoded.batch, &parents)]);
        }
        let kept = if parents.len() == chunk.len() { chunk } else { chunk.take(&parents)? };
        let others =
            kept.batch.schema_ref().fields().iter().zip(kept.batch.columns()).filter(|(it, _)| it.name() != KEY);
        let key = (&decoded.batch.schema_ref().fields()[0], decoded.batch.column(0));
        let (fields, columns): (Vec<_>, _) =
            others.chain([key]).map(|(it, column)| (it.clone(), column.clone())).unzip();
        let batch = batch_of(Schema::new(fields).into(), columns, kept.len())?;
        Ok(vec![Chunk { batch, ..kept }])
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.results.save(&mut state)?;
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.results.load(state)
    }
}
