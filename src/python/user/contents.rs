//! A user's window function as the contents of its windows.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyType};

use super::callback::{pickle, unpickle};
use super::clock::{Clock, Latest};
use super::function::{Function, Pane};
use super::keys::FiredKeys;
use super::results::Results;
use super::rows::{Cursor, Layout};
use crate::aggregate::{Op, Slot};
use crate::bail;
use crate::error::{Error, Result};
use crate::flow::State;
use crate::io::cell::Declared;
use crate::operator::window::contents::{Contents, Emitted, Firing, Log, Setting, UserFunction};
use crate::python::anchors::Anchors;
use crate::python::values::declared;
use crate::time::TimeBase;
use crate::window::Window;

const KEY_STATES: &str = "key_state";

pub struct PyFunction {
    function: Arc<Function>,
    declared: Declared,
}

impl PyFunction {
    /// `kind` is the name of the method that was given `object`.
    pub fn new(
        kind: &str,
        object: &Bound<PyAny>,
        schema: Option<&Bound<PyAny>>,
        anchors: &mut Anchors,
    ) -> Result<Self> {
        Ok(Self { function: Function::new(kind, object, anchors)?.into(), declared: declared(schema)? })
    }

    fn declared(&self, setting: &Setting) -> Declared {
        Declared(self.declared.0.iter().filter(|(name, _)| !setting.hidden.contains(name)).cloned().collect())
    }
}

impl UserFunction for PyFunction {
    fn describe(&self) -> String {
        self.function.describe()
    }

    fn columns(&self, setting: &Setting) -> SchemaRef {
        self.declared(setting).schema()
    }

    fn keeps_rows(&self) -> bool {
        !self.function.folds()
    }

    fn merges(&self) -> bool {
        !matches!(*self.function, Function::Aggregate { merge: None, .. })
    }

    fn start(&self, setting: &Setting) -> Result<Box<dyn Contents>> {
        Python::attach(|py| {
            Ok(Box::new(PyContents {
                function: self.function.clone(),
                name: self.describe(),
                setting: setting.clone(),
                hidden: setting.hidden.iter().map(|name| PyString::intern(py, name).unbind()).collect(),
                layout: Layout::new(py, &setting.schema)?,
                clock: Clock::new(py, setting.base.clone().unwrap_or(TimeBase::MILLISECONDS))?,
                results: Results::new(&self.describe(), &self.declared(setting), &setting.schema, &setting.wanted),
                panes: Vec::new(),
                key_states: HashMap::new(),
                window: Latest::default(),
                watermark: Latest::default(),
            }) as _)
        })
    }
}

struct PyContents {
    function: Arc<Function>,
    name: String,
    setting: Setting,
    hidden: Vec<Py<PyString>>,
    layout: Layout,
    clock: Clock,
    results: Results,
    panes: Vec<Pane>,
    /// Those that are not empty, by the bytes of their key.
    key_states: HashMap<Vec<u8>, Py<PyDict>>,
    window: Latest<Window>,
    watermark: Latest<i64>,
}

impl PyContents {
    fn add(&mut self, py: Python, slot: Slot, rows: &mut Cursor, row: usize, arrival: u64) -> Result<()> {
        let pane = &mut self.panes[slot as usize];
        if self.function.folds() && !self.setting.evicts {
            let (first, held) = pane.folded.take().unzip();
            let held = self.function.add(held, self.layout.dict(py, rows.values(py, row)?)?)?;
            pane.folded = Some((first.unwrap_or(arrival), held.unbind()));
        } else {
            pane.rows.push((arrival, rows.record(py, row)?));
        }
        Ok(())
    }

    /// Runs the function for firing number `number`, and leaves what it gives in `results`.
    fn fire<'py>(&mut self, slot: Slot, firing: Firing, keys: &FiredKeys<'py>, number: usize) -> Result<()> {
        static CONTEXT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let (py, pane, layout) = (keys.py, &mut self.panes[slot as usize], &self.layout);
        let mut window = || self.window.get(py, firing.window, |py, window| self.clock.window(py, window));
        let first = self.results.len();
        match &*self.function {
            Function::Reduce(_) | Function::Aggregate { .. } => {
                let Some(held) = pane.accumulator(py, layout, &self.function)? else { return Ok(()) };
                match &*self.function {
                    Function::Aggregate { result, .. } => self.results.push(&result.call(py, (held,))?)?,
                    _ => self.results.push(held.bind(py))?,
                }
            }
            Function::Apply(function) => {
                self.results.push(&function.call(py, (keys.value(number)?, window()?, pane.list(py, layout)?))?)?;
            }
            Function::Process(function) => {
                let code = keys.code(number)?;
                let key_state = self.key_states.remove(code).unwrap_or_else(|| PyDict::new(py).unbind());
                let window_state = pane.state.get_or_insert_with(|| PyDict::new(py).unbind());
                let watermark = self.watermark.get(py, firing.watermark, |py, mark| self.clock.moment(py, mark))?;
                let fields = (window()?, watermark, &*window_state, &key_state);
                let context = CONTEXT.import(py, "ebbtide._functions", "Context")?.call1(fields)?;
                self.results.extend(&function.call(py, (keys.value(number)?, context, pane.list(py, layout)?))?)?;
                if !key_state.bind(py).is_empty() {
                    self.key_states.insert(code.to_vec(), key_state);
                }
            }
        }
        (first..self.results.len()).try_for_each(|row| self.hide(row, firing, keys, number))
    }

    /// Takes out of a result the columns that the window adds itself. A value that says something else is refused.
    fn hide(&mut self, row: usize, firing: Firing, keys: &FiredKeys, number: usize) -> Result<()> {
        let py = keys.py;
        let result = self.results.row(row).bind(py);
        for name in self.hidden.iter().map(|name| name.bind(py)) {
            let Some(given) = result.get_item(name)? else { continue };
            result.del_item(name)?;
            if matches!(*self.function, Function::Reduce(_)) {
                continue;
            }
            let name = name.to_str()?;
            let own = match (self.setting.keys.iter().position(|key| key.name() == name), name) {
                (Some(column), _) => keys.part(number, column).clone(),
                (None, _) if self.setting.schema.index_of(name).is_ok() => continue,
                (None, "window_start") => self.clock.moment(py, firing.window.start)?,
                (None, "window_end") => self.clock.moment(py, firing.window.end)?,
                (None, _) => py.None().into_bound(py),
            };
            if given.ne(&own)? && given.repr()?.to_str()? != own.repr()?.to_str()? {
                bail!(
                    Plan,
                    "{} gave {name}={given:?}, but the window adds a column '{name}' itself; use another name",
                    self.name
                );
            }
        }
        Ok(())
    }
}

impl Contents for PyContents {
    fn replay(&mut self, log: &Log) -> Result<Emitted> {
        self.panes.resize_with(log.slots.max(self.panes.len()), Pane::default);
        Python::attach(|py| {
            let keys = FiredKeys::new(py, if log.firings.is_empty() { Vec::new() } else { (log.keys)()? })?;
            let (mut rows, mut purges) = (Cursor::new(&log.chunk.batch), log.purges.iter().peekable());
            let (mut firings, mut fired) = (Vec::new(), 0);
            for (position, &op) in log.ops.iter().enumerate() {
                match op {
                    Op::Add { row, slot } => {
                        self.add(py, slot, &mut rows, row as usize, log.first_arrival + u64::from(row))?;
                    }
                    Op::Merge { from, into } => {
                        let from = mem::take(&mut self.panes[from as usize]);
                        self.panes[into as usize].absorb(py, from, &self.function)?;
                    }
                    Op::Copy { from, into } => {
                        let rows = self.panes[from as usize].rows.clone();
                        self.panes[into as usize].rows.extend(rows);
                    }
                    Op::Emit { slot } => {
                        self.fire(slot, log.firings[fired], &keys, fired)?;
                        firings.resize(self.results.len(), fired as u32);
                        fired += 1;
                    }
                    Op::Clear { slot } => {
                        let cleared = mem::take(&mut self.panes[slot as usize]);
                        self.panes[slot as usize].state = purges.next_if_eq(&&position).and(cleared.state);
                    }
                }
            }
            let Some(decoded) = self.results.finish(py)? else {
                return Ok(Emitted { values: None, firings: Some(firings) });
            };
            match decoded.rejected.first() {
                Some(misfit) => Err(Error::Data(misfit.to_string())),
                None => Ok(Emitted { values: Some(decoded.batch), firings: Some(firings) }),
            }
        })
    }

    fn export(&self, slots: &[Slot]) -> Result<Vec<LargeBinaryArray>> {
        Python::attach(|py| {
            let empty = Pane::default();
            let save = |&slot: &Slot| pickle(py, self.panes.get(slot as usize).unwrap_or(&empty).saved(py), &self.name);
            Ok(vec![LargeBinaryArray::from_iter_values(slots.iter().map(save).collect::<Result<Vec<_>>>()?)])
        })
    }

    fn import(&mut self, states: &[LargeBinaryArray], rows: &[u32], slots: &[Slot]) -> Result<()> {
        let [states] = states else { bail!(Checkpoint, "the saved state is not that of {}", self.name) };
        Python::attach(|py| {
            for (&row, &slot) in rows.iter().zip(slots) {
                self.panes.resize_with(self.panes.len().max(slot as usize + 1), Pane::default);
                self.panes[slot as usize] = Pane::restored(unpickle(py, states.value(row as usize), &self.name)?);
            }
            Ok(())
        })
    }

    fn save_rest(&self, state: &mut State) -> Result<()> {
        self.results.save(state)?;
        state.set(KEY_STATES, &Python::attach(|py| pickle(py, &self.key_states, &self.name))?)
    }

    fn load_rest(&mut self, state: &State) -> Result<()> {
        self.key_states = Python::attach(|py| unpickle(py, &state.get::<Vec<u8>>(KEY_STATES)?, &self.name))?;
        self.results.load(state)
    }
}
