//! Aggregating by window. Every form of it becomes the fluent API's window step.

use super::calls::{Found, Special};
use super::grouping_sets::{GroupBy, GroupWindow};
use super::literal::{big_integer, constant_span};
use super::query::Planner;
use super::relation::{Relation, Windows, is_one_of};
use super::scope::unused;
use super::select::Item;
use super::windows::assigner;
use crate::aggregate::Call;
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::Bounds;
use crate::plan::{Assigner, Closed, Expand, ProcessingTime, ShowTime, WindowFunction, WindowStep};
use crate::time::Span;
use crate::window::Alignment;

const START: &str = "window_start";
const END: &str = "window_end";
const TIME: &str = "window_time";
const CLOCK: &str = "window_proctime";
const SET: &str = "grouping_set";

/// Expressions of the rows, each with what stands for it after the window.
type Swaps = Vec<(Expr, Expr)>;

/// The window step, before it has its keys.
struct Windowing {
    rows: Relation,
    assigner: Assigner,
    /// The keys that are not the window itself.
    keys: Vec<Expr>,
    swaps: Swaps,
    /// Where the windows' start is one of `keys`: that key, and how those windows are aligned.
    attached: Option<(Expr, Option<Alignment>)>,
}

impl Planner<'_> {
    /// Aggregates `rows`, and rewrites `items` and the `OVER` calls in `found` to read the result.
    pub fn group<'i>(
        &self,
        rows: Relation,
        group_by: &GroupBy,
        found: &mut [Found],
        items: impl Iterator<Item = &'i mut Item>,
    ) -> Result<Relation> {
        let mut calls = Vec::new();
        for Found { name, place, call } in found.iter() {
            if let Special::Aggregate(call) = call {
                self.text.at(place, call.bind(&rows.shape.schema, &[]))?;
                calls.push(Call { name: name.clone(), ..call.clone() });
            }
        }
        let columns = rows.columns.clone();
        let windowing = match &group_by.window {
            Some(window) => self.text.at(&window.place, Windowing::new(rows, window, group_by))?,
            None => Windowing::of_table(rows, group_by, &calls)?,
        };
        let (mut groups, mut swaps) = windowing.aggregate(group_by, calls)?;
        for Found { name, place, call } in found.iter() {
            let value = match call {
                Special::Property { window, property, arguments } => property_of(group_by, window, property, arguments),
                Special::Grouping(keys) => grouping(group_by, keys),
                _ => Ok(Expr::column(name)),
            };
            swaps.push((Expr::column(name), self.text.at(place, value)?));
        }
        let is_used = |column| swaps.iter().any(|(_, value)| value.as_column() == Some(column));
        if is_used(TIME) {
            groups = groups.then(ShowTime { name: TIME.into() })?;
        }
        if is_used(CLOCK) {
            groups = groups.retimed(ProcessingTime { name: CLOCK.into() })?;
        }

        let rewrite = |value: &mut Expr| {
            let swap = |part: &Expr| swaps.iter().find(|(old, _)| old == part).map(|(_, new)| new.clone());
            let mut loose = None;
            value.replace(&|part| swap(part).map(|_| big_integer(0))).any(&mut |part| {
                loose = part.as_column().and_then(|source| columns.iter().find(|column| column.source == source));
                loose.is_some()
            });
            if let Some(column) = loose {
                let name = &column.name;
                bail!(Plan, "{name} has many values in a group; add it to GROUP BY, or aggregate it as in MAX({name})");
            }
            *value = value.replace(&swap);
            Ok(())
        };
        for item in items {
            self.text.at(&item.place, rewrite(&mut item.value))?;
        }
        for Found { place, call, .. } in found {
            if let Special::Over(call, over) = call {
                let order = over.order_by.iter_mut().map(|(value, _)| value);
                let arguments = call.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter));
                self.text
                    .at(place, over.partition_by.iter_mut().chain(order).chain(arguments).try_for_each(rewrite))?;
            }
        }
        Ok(groups)
    }
}

impl Windowing {
    fn new(rows: Relation, window: &GroupWindow, group_by: &GroupBy) -> Result<Self> {
        let (rows, assigner) = (rows.timed_by(&window.time)?, assigner(&window.name, &window.intervals)?);
        Ok(Self { rows, assigner, keys: group_by.keys(), swaps: Vec::new(), attached: None })
    }

    /// For `GROUP BY window_start, window_end`.
    fn of_table(rows: Relation, group_by: &GroupBy, calls: &[Call]) -> Result<Self> {
        let Some(windows) =
            rows.windows.clone().filter(|windows| group_by.sets.iter().all(|set| windows.are_among(set)))
        else {
            match rows.windows {
                Some(_) => {
                    bail!(Plan, "without both window_start and window_end among its keys, a group is never complete")
                }
                None => bail!(
                    Plan,
                    "without a window a group is never complete; add TUMBLE(time, INTERVAL '1' MINUTE) to GROUP BY, \
                     or select from a window table function and group by window_start and window_end"
                ),
            }
        };
        let (mut swaps, mut keys) = (Swaps::new(), Vec::new());
        for key in group_by.keys() {
            let columns = [(&windows.starts[..], START), (&windows.ends, END), (rows.times(), TIME)];
            match columns.iter().find(|(columns, _)| is_one_of(&key, columns)) {
                Some((_, column)) => swaps.push((key, Expr::column(*column))),
                None => keys.push(key),
            }
        }
        if let Some((unassigned, assigned)) = rows.unassigned()? {
            let arguments = calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter));
            let partition = &assigned.partition_by;
            let is_partitioned_so = || {
                group_by.sets.len() == 1
                    && keys.iter().all(|key| partition.contains(key))
                    && partition.iter().all(|key| keys.contains(key))
            };
            if !keys.iter().chain(arguments).any(|value| assigned.is_read_by(value))
                && (windows.alignment.is_some() || is_partitioned_so())
            {
                return Ok(Self { rows: unassigned, assigner: assigned.assigner.clone(), keys, swaps, attached: None });
            }
        }
        // Each row's time is the last tick of its window, so a window of that one tick closes when its own does.
        let size = Span::from_nanos(rows.shape.time_base()?.nanos_per_tick().into());
        let (assigner, start) =
            (Assigner::Aligned(Alignment::Tumbling { size, offset: Span::ZERO }), Expr::column(&windows.starts[0]));
        keys.push(start.clone());
        Ok(Self {
            rows: rows.without_closed(Closed::Dropped)?,
            assigner,
            keys,
            swaps,
            attached: Some((start, windows.alignment)),
        })
    }

    fn aggregate(self, group_by: &GroupBy, calls: Vec<Call>) -> Result<(Relation, Swaps)> {
        let Self { mut rows, assigner, keys: values, mut swaps, attached } = self;
        let (mut keys, mut varying) = (Vec::<(String, Expr)>::new(), Vec::new());
        let mut windows = Windows::new(&Bounds { start: START.into(), end: END.into() }, Some(&assigner));
        for value in values {
            let taken = |name: &str| {
                [START, END, TIME, CLOCK, SET].contains(&name) || keys.iter().any(|(other, _)| other == name)
            };
            let name = unused(value.as_column().unwrap_or("key"), taken);
            if let Some((_, alignment)) = attached.as_ref().filter(|(start, _)| *start == value) {
                swaps
                    .iter_mut()
                    .filter(|(_, new)| new.as_column() == Some(START))
                    .for_each(|(_, new)| *new = Expr::column(&name));
                windows = Windows { starts: vec![name.clone()], alignment: *alignment, ..windows };
                keys.push((name, value));
                continue;
            }
            swaps.push((value.clone(), Expr::column(&name)));
            if group_by.sets.iter().all(|set| set.contains(&value)) {
                keys.push((name, value));
            } else {
                let copy = rows.unused(&format!("{name} or null"));
                keys.push((name, Expr::column(&copy)));
                varying.push((copy, value));
            }
        }
        if group_by.sets.len() > 1 {
            let sets =
                group_by.sets.iter().map(|set| varying.iter().map(|(_, key)| set.contains(key)).collect()).collect();
            let (number, alignment) =
                (rows.unused(SET), if let Assigner::Aligned(alignment) = assigner { Some(alignment) } else { None });
            keys.insert(0, (SET.into(), Expr::column(&number)));
            rows = rows.then(Expand { keys: varying, sets, number, alignment })?;
        }
        let groups = rows.then(WindowStep::new(keys, assigner, WindowFunction::Aggregates(calls)))?;
        let mut groups = Relation::table(&groups.steps, groups.plan.clone())?;
        groups.windows = Some(windows);
        Ok((groups, swaps))
    }
}

/// The column for a call such as `TUMBLE_START`.
fn property_of(group_by: &GroupBy, name: &str, property: &str, arguments: &[Expr]) -> Result<Expr> {
    let matches = |window: &GroupWindow| {
        let intervals = arguments.iter().skip(1).map(|interval| constant_span(interval).ok());
        window.name == name
            && arguments.first() == Some(&window.time)
            && intervals.eq(window.intervals.iter().copied().map(Some))
    };
    if !group_by.window.as_ref().is_some_and(matches) {
        bail!(Plan, "{name}_{property} needs {name} with the same arguments in GROUP BY");
    }
    Ok(Expr::column(match property {
        "START" => START,
        "END" => END,
        "ROWTIME" => TIME,
        _ => CLOCK,
    }))
}

/// `GROUPING(keys)`: a bit for each, set where the group's set lacks it.
fn grouping(group_by: &GroupBy, keys: &[Expr]) -> Result<Expr> {
    let known = group_by.keys();
    if !(1..64).contains(&keys.len()) || !keys.iter().all(|key| known.contains(key)) {
        bail!(Plan, "GROUPING takes keys of GROUP BY");
    }
    let bits =
        |set: &Vec<Expr>| big_integer(keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key))));
    let mut arguments = Vec::new();
    for (set, number) in group_by.sets.iter().zip(0..).skip(1) {
        arguments.extend([Expr::call("=", vec![Expr::column(SET), big_integer(number)])?, bits(set)]);
    }
    let first = bits(&group_by.sets[0]);
    if arguments.is_empty() { Ok(first) } else { Expr::call("CASE", [arguments, vec![first]].concat()) }
}
