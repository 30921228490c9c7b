//! An expression that is ready to run.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::nullif::nullif;

use super::value::{Value, trues};
use crate::error::{Error, Result};
use crate::flow::Trait;

type Kernel = dyn Fn(&[Value]) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
pub struct Typed {
    field: Field,
    node: Node,
}

#[derive(Clone)]
enum Node {
    Column(usize),
    Constant(ArrayRef),
    Apply { kernel: Arc<Kernel>, arguments: Vec<Typed>, guard: Guard },
}

/// Which rows an argument settles, so that later arguments must not fail on them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Guard {
    None,
    /// Those at which it has this truth value.
    Truth(bool),
    NotNull,
    /// Arguments come as a condition, then its result.
    Case,
}

impl Typed {
    /// The result's type. A plain column keeps its whole field; anything else is named by its text.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// A value for each row of `batch`.
    pub fn eval(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.eval_where(batch, None)
    }

    /// The same, but rows outside `used` may get any value, and never fail.
    pub fn eval_where(&self, batch: &RecordBatch, used: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        let value = self.value(batch, used).map_err(|error| match error {
            Error::Data(cause) => Error::Data(format!("cannot compute {}: {cause}", self.field.name())),
            other => other,
        });
        value?.spread(batch.num_rows())
    }

    /// The rows of `batch` at which this [condition](Self::condition) is true.
    pub fn test(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        Ok(trues(self.eval(batch)?.as_boolean()))
    }

    /// Its one value, if it reads no column.
    pub fn as_constant(&self) -> Option<&ArrayRef> {
        if let Node::Constant(value) = &self.node { Some(value) } else { None }
    }

    pub(super) fn column(schema: &Schema, index: usize) -> Self {
        Self { field: schema.field(index).clone(), node: Node::Column(index) }
    }

    pub(super) fn constant(value: ArrayRef) -> Self {
        Self { field: Field::new("", value.data_type().clone(), true), node: Node::Constant(value) }
    }

    pub(super) fn apply(
        result: DataType,
        arguments: Vec<Self>,
        kernel: impl Fn(&[Value]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let inferred =
            result.is_integer() && arguments.iter().any(|part| part.is_inferred() && part.kind().is_integer());
        let field = Field::new(arguments.first().map_or("", |first| first.field.name()), result, true);
        let constants = arguments.iter().map(|part| Some(Value { array: part.as_constant()?.clone(), scalar: true }));
        // A constant that fails is left for later, since a guard may keep every row from it.
        let node = match constants.collect::<Option<Vec<_>>>().map(|values| kernel(&values)) {
            Some(Ok(value)) => Node::Constant(value),
            _ => Node::Apply { kernel: Arc::new(kernel), arguments, guard: Guard::None },
        };
        Self { field, node }.inferred_if(inferred)
    }

    pub(super) fn guarded(mut self, by: Guard) -> Self {
        if let Node::Apply { guard, .. } = &mut self.node {
            *guard = by;
        }
        self
    }

    pub(super) fn named(self, name: String) -> Self {
        Self { field: self.field.with_name(name), ..self }
    }

    pub(super) fn is_inferred(&self) -> bool {
        Trait::Inferred.of(&self.field)
    }

    pub(super) fn inferred_if(self, inferred: bool) -> Self {
        Self { field: if inferred { Trait::Inferred.give(self.field) } else { Trait::strip(&self.field) }, ..self }
    }

    /// The type of its values, however they are encoded.
    pub(super) fn kind(&self) -> &DataType {
        match self.field.data_type() {
            DataType::Dictionary(_, values) => values,
            DataType::RunEndEncoded(_, values) => values.data_type(),
            plain => plain,
        }
    }

    fn value(&self, batch: &RecordBatch, used: Option<&BooleanBuffer>) -> Result<Value> {
        let (kernel, arguments, guard) = match &self.node {
            Node::Column(index) => return Ok(Value { array: batch.column(*index).clone(), scalar: false }),
            Node::Constant(value) => return Ok(Value { array: value.clone(), scalar: true }),
            Node::Apply { kernel, arguments, guard } => (kernel, arguments, *guard),
        };
        let rows = batch.num_rows();
        let values = match guard {
            Guard::None => arguments.iter().map(|argument| argument.value(batch, used)).collect::<Result<_>>()?,
            _ => guard.values(arguments, batch, used.cloned().unwrap_or_else(|| BooleanBuffer::new_set(rows)))?,
        };
        match (kernel(&values), used) {
            (Ok(array), _) => Ok(Value { array, scalar: values.iter().all(|value| value.scalar) }),
            (Err(error), None) => Err(error),
            // Kernels pass over nulls, so a second try sees only the rows that count.
            (Err(_), Some(used)) => {
                let unused = BooleanArray::from(!used);
                let hide = |value: &Value| Ok(Value { array: nullif(&value.spread(rows)?, &unused)?, scalar: false });
                Ok(Value { array: kernel(&values.iter().map(hide).collect::<Result<Vec<_>>>()?)?, scalar: false })
            }
        }
    }
}

impl Guard {
    fn values(self, arguments: &[Typed], batch: &RecordBatch, mut open: BooleanBuffer) -> Result<Vec<Value>> {
        let rows = batch.num_rows();
        let (mut values, mut chosen) = (Vec::new(), None);
        for (index, argument) in arguments.iter().enumerate() {
            let branch: Option<BooleanBuffer> = chosen.take();
            let value = argument.value(batch, Some(branch.as_ref().unwrap_or(&open)))?;
            if branch.is_none() && index + 1 < arguments.len() {
                let settled = match self {
                    Self::NotNull => value.nulls(rows).map_or(BooleanBuffer::new_set(rows), |nulls| nulls.into_inner()),
                    Self::Truth(false) => trues(&arrow_arith::boolean::not(value.spread(rows)?.as_boolean())?),
                    _ => trues(value.spread(rows)?.as_boolean()),
                };
                chosen = (self == Self::Case).then(|| &open & &settled);
                open = &open & &!&settled;
            }
            values.push(value);
        }
        Ok(values)
    }
}

impl fmt::Debug for Typed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.field.fmt(f)
    }
}
