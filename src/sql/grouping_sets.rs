//! Reading `GROUP BY`.

use sqlparser::ast;
use sqlparser::tokenizer::Location;

use super::calls::{GROUP_WINDOWS, name_of, plain_arguments, unnamed};
use super::literal::constant_span;
use super::lower::Lowering;
use super::text::Place;
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::time::Span;

/// Every row is copied once for each set.
const MAX_SETS: usize = 64;

pub(super) struct GroupBy {
    pub sets: Vec<Vec<Expr>>,
    pub window: Option<GroupWindow>,
}

/// Such as `TUMBLE(etime, INTERVAL '10' SECOND)`.
pub(super) struct GroupWindow {
    pub name: String,
    pub time: Expr,
    pub intervals: Vec<Span>,
    pub place: Location,
}

impl Default for GroupBy {
    fn default() -> Self {
        Self { sets: vec![Vec::new()], window: None }
    }
}

impl GroupBy {
    pub fn read(lowering: &mut Lowering, written: &ast::GroupByExpr) -> Result<Option<Self>> {
        let elements = match written {
            ast::GroupByExpr::Expressions(elements, modifiers) if modifiers.is_empty() => elements,
            _ => bail!(Plan, "GROUP BY takes a list of keys"),
        };
        let mut group_by = Self::default();
        for element in elements {
            let added = group_by.add(lowering, element);
            lowering.text.at(element, added)?;
        }
        Ok((!elements.is_empty()).then_some(group_by))
    }

    fn add(&mut self, lowering: &mut Lowering, element: &ast::Expr) -> Result<()> {
        let mut lists =
            |lists: &[Vec<ast::Expr>]| lists.iter().map(|keys| lowering.lower_all(keys)).collect::<Result<Vec<_>>>();
        let choices = match element {
            ast::Expr::Function(function) if GROUP_WINDOWS.contains(&name_of(&function.name).as_str()) => {
                return self.add_window(lowering, function);
            }
            ast::Expr::GroupingSets(sets) => lists(sets)?,
            ast::Expr::Rollup(keys) => {
                let keys = lists(keys)?;
                (0..=keys.len()).rev().take(MAX_SETS + 1).map(|count| keys[..count].concat()).collect()
            }
            ast::Expr::Cube(keys) => {
                let keys = lists(keys)?;
                let subset =
                    |left_out: u32| keys.iter().zip(0..).filter(move |(_, bit)| left_out.unbounded_shr(*bit) & 1 == 0);
                (0..1 << keys.len().min(7))
                    .map(|left_out| subset(left_out).flat_map(|(keys, _)| keys.clone()).collect())
                    .collect()
            }
            ast::Expr::Tuple(keys) => vec![lowering.lower_all(keys)?],
            key => vec![vec![lowering.lower(key)?]],
        };
        if self.sets.len() * choices.len() > MAX_SETS {
            bail!(Plan, "GROUP BY may make {MAX_SETS} grouping sets; list the ones that you need with GROUPING SETS");
        }
        self.sets = self.sets.iter().flat_map(|set| choices.iter().map(|choice| [&set[..], choice].concat())).collect();
        Ok(())
    }

    fn add_window(&mut self, lowering: &mut Lowering, function: &ast::Function) -> Result<()> {
        let (name, arguments) = (name_of(&function.name), unnamed(plain_arguments(function)?)?);
        let [time, intervals @ ..] = &arguments[..] else { bail!(Plan, "{name} takes a time column and an interval") };
        if self.window.is_some() {
            bail!(Plan, "GROUP BY takes one window; put the other in a subquery");
        }
        let (text, time) = (lowering.text, lowering.lower(time)?);
        let intervals = intervals.iter().map(|&interval| text.at(interval, constant_span(&lowering.lower(interval)?)));
        self.window = Some(GroupWindow {
            name,
            time,
            intervals: intervals.collect::<Result<_>>()?,
            place: function.name.place(),
        });
        Ok(())
    }

    /// Every key of any set, once.
    pub fn keys(&self) -> Vec<Expr> {
        self.sets.iter().flatten().fold(Vec::new(), |mut keys, key| {
            keys.extend((!keys.contains(key)).then(|| key.clone()));
            keys
        })
    }
}
