//! An aggregate whose types are known.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::nullif::nullif;

use super::codec::plain;
use super::fold::Factory;
use super::{Accumulators, Call, Function, Input, distinct, extreme, list, mean, quantile, sum, variance, winner};
use crate::bail;
use crate::error::Result;
use crate::expr::Typed;
use crate::flow::Trait;

/// Turns a call's arguments into the one column that its fold reads.
type Prepare = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;

/// How a function is computed for arguments of certain types.
pub(super) struct Recipe {
    pub prepare: Prepare,
    pub factory: Arc<dyn Factory>,
    pub result: DataType,
}

impl Recipe {
    /// For a function of one argument.
    pub fn new(
        prepare: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
        factory: impl Factory + 'static,
        result: DataType,
    ) -> Self {
        Self { prepare: Box::new(move |arguments| prepare(&arguments[0])), factory: Arc::new(factory), result }
    }

    pub fn choose(call: &Call, arguments: &[Field]) -> Result<Self> {
        match (&call.function, arguments) {
            (Function::Count, []) if call.distinct => bail!(Plan, "a distinct count needs a column"),
            (Function::Count, _) if call.distinct => distinct::count(call, arguments),
            (Function::Count, _) => Ok(sum::count()),
            (Function::Min | Function::Max, [argument]) => extreme::by_value(call, argument),
            (_, [argument]) if call.distinct => distinct::before(call, argument),
            (Function::Sum, [argument]) => sum::sum(call, argument),
            (Function::Mean, [argument]) => mean::mean(call, argument),
            (Function::First | Function::Last, [argument]) => extreme::by_arrival(call, argument),
            (&(Function::Variance { sample } | Function::Std { sample }), [argument]) => {
                variance::variance(call, argument, sample)
            }
            (&Function::Quantile(share), [argument]) => quantile::quantile(call, argument, share),
            (Function::CollectList, [argument]) => list::collect(call, argument),
            (Function::ArrayAgg, [argument]) => list::unwrap(call, argument),
            (Function::ListAgg { separator }, [argument]) => list::join(call, argument, separator),
            _ => bail!(Plan, "{} takes one column, got {}", call.function.name(), arguments.len()),
        }
    }
}

/// A [`Call`] that is ready to run.
pub struct Aggregate {
    fields: Vec<Field>,
    arguments: Vec<Typed>,
    filter: Option<Typed>,
    /// The input columns that follow the argument, for a function that picks a row.
    carried: Vec<usize>,
    recipe: Recipe,
}

impl Aggregate {
    pub(super) fn bind(call: &Call, schema: &Schema, hidden: &[String]) -> Result<Self> {
        let arguments = call.arguments.iter().map(|argument| argument.bind(schema)).collect::<Result<Vec<_>>>()?;
        let filter = call.filter.as_ref().map(|filter| filter.bind(schema)).transpose()?;
        if let Some(kind) = filter.as_ref().map(|filter| plain(filter.field().data_type()))
            && !matches!(kind, DataType::Boolean | DataType::Null)
        {
            bail!(Plan, "the filter of {} gives {kind}; write a condition, such as qty > 3", call.text());
        }
        let types: Vec<_> = arguments.iter().map(|argument| argument.field().clone()).collect();
        let (recipe, carried, fields) = match &types[..] {
            [argument] if call.function.picks_row() => {
                let shown = |index: &usize| !hidden.contains(schema.field(*index).name());
                let carried: Vec<_> = (0..schema.fields().len()).filter(shown).collect();
                let result = |field: &Field| field.clone().with_data_type(plain(field.data_type())).with_nullable(true);
                let fields: Vec<_> = carried.iter().map(|&index| result(schema.field(index))).collect();
                (winner::winner(call, argument, &fields)?, carried, fields)
            }
            _ => {
                let recipe = Recipe::choose(call, &types)?;
                let mut field = Field::new(&call.name, recipe.result.clone(), call.function != Function::Count);
                if call.function != Function::Count && types.iter().any(|argument| Trait::Inferred.of(argument)) {
                    field = Trait::Inferred.give(field);
                }
                (recipe, Vec::new(), vec![field])
            }
        };
        Ok(Self { fields, arguments, filter, carried, recipe })
    }

    /// The result columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The arguments for the rows of `batch`, the first of which has the number `first_arrival`.
    pub fn input(&self, batch: &RecordBatch, used: Option<&BooleanBuffer>, first_arrival: u64) -> Result<Input> {
        let mut values =
            self.arguments.iter().map(|argument| argument.eval_where(batch, used)).collect::<Result<Vec<_>>>()?;
        if let Some(filter) = &self.filter {
            let passed = cast(&filter.eval_where(batch, used)?, &DataType::Boolean)?;
            let passed = passed.as_boolean();
            let passed =
                passed.nulls().map_or_else(|| passed.values().clone(), |known| known.inner() & passed.values());
            values = match values.is_empty() {
                true => vec![presence(batch.num_rows(), Some(NullBuffer::new(passed)))],
                false => {
                    let failed = BooleanArray::from(!&passed);
                    values.iter().map(|values| nullif(values, &failed)).collect::<Result<_, _>>()?
                }
            };
        }
        let mut arguments = if values.is_empty() { values } else { vec![(self.recipe.prepare)(&values)?] };
        arguments.extend(self.carried.iter().map(|&index| batch.column(index).clone()));
        Ok(Input { arguments, first_arrival })
    }

    /// Accumulators with no slots yet.
    pub fn create(&self) -> Box<dyn Accumulators> {
        self.recipe.factory.clone().create()
    }

    /// Whether a group's state stays small however many rows it holds.
    pub fn is_compact(&self) -> bool {
        self.recipe.factory.is_compact()
    }
}

/// A column that says only which rows count.
pub(super) fn presence(rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    let values = nulls.as_ref().map_or_else(|| BooleanBuffer::new_set(rows), |nulls| nulls.inner().clone());
    Arc::new(BooleanArray::new(values, nulls))
}

/// The rows in which any of `columns` is null.
pub(super) fn any_null(columns: &[ArrayRef]) -> Option<NullBuffer> {
    columns.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref()))
}
