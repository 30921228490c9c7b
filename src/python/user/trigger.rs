//! Subclasses of `ebbtide.Trigger`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::TimeUnit;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::callback::{Callback, name_of, pickle, unpickle};
use super::clock::{Clock, Latest};
use super::rows::{Cursor, Layout};
use crate::bail;
use crate::error::Result;
use crate::flow::Chunk;
use crate::python::anchors::Anchors;
use crate::time::{DAWN, END, TimeBase};
use crate::window::{CustomTrigger, Domain, Judge, Moment, Verdict, Window};

pub struct PyTrigger(Arc<Methods>);

struct Methods {
    name: String,
    on_element: Callback,
    /// By [`Domain`], as is every pair in this file.
    on_time: [Callback; 2],
    on_merge: Callback,
    /// Whether `on_merge` is the subclass's own.
    merges: bool,
    verdicts: Vec<(Py<PyAny>, Verdict)>,
}

impl PyTrigger {
    pub fn new(trigger: &Bound<PyAny>, anchors: &mut Anchors) -> Result<Self> {
        let mut method = |name| Callback::new(&trigger.getattr(name)?, "a trigger", anchors);
        let module = trigger.py().import("ebbtide.triggers")?;
        let (choices, base) = (module.getattr("Verdict")?, module.getattr("Trigger")?);
        let verdicts = [
            ("CONTINUE", Verdict::Continue),
            ("FIRE", Verdict::Fire),
            ("PURGE", Verdict::Purge),
            ("FIRE_AND_PURGE", Verdict::FireAndPurge),
        ];
        let verdicts = verdicts.into_iter().map(|(name, verdict)| Ok((choices.getattr(name)?.unbind(), verdict)));
        Ok(Self(Arc::new(Methods {
            name: name_of(trigger)?,
            on_element: method("on_element")?,
            on_time: [method("on_event_time")?, method("on_processing_time")?],
            on_merge: method("on_merge")?,
            merges: !trigger.get_type().getattr("on_merge")?.is(base.getattr("on_merge")?),
            verdicts: verdicts.collect::<PyResult<_>>()?,
        })))
    }
}

impl CustomTrigger for PyTrigger {
    fn describe(&self) -> String {
        self.0.name.clone()
    }

    fn merges(&self) -> bool {
        self.0.merges
    }

    fn during(&self, work: &mut dyn FnMut()) {
        // Taking the GIL for each row would wait for a busy thread's whole time slice, each time.
        Python::attach(|_| work());
    }

    fn start(&self, base: &TimeBase) -> Result<Box<dyn Judge>> {
        let wall = TimeBase { unit: TimeUnit::Nanosecond, zone: base.zone.clone() };
        let clocks = Python::attach(|py| PyResult::Ok([Clock::new(py, base.clone())?, Clock::new(py, wall)?]))?;
        Ok(Box::new(PyJudge { methods: self.0.clone(), clocks: Arc::new(clocks), panes: Vec::new(), rows: None }))
    }
}

/// What a trigger knows of one key's window: the time, its state and its timers.
#[pyclass(module = "ebbtide._core")]
pub struct TriggerContext {
    #[pyo3(get)]
    state: Py<PyDict>,
    merged: Vec<Py<PyDict>>,
    timers: [BTreeSet<i64>; 2],
    reached: [i64; 2],
    window: Window,
    clocks: Arc<[Clock; 2]>,
}

impl TriggerContext {
    fn ticks(&self, domain: Domain, time: &Bound<PyAny>) -> Result<i64> {
        let clock = &self.clocks[domain as usize];
        let (ticks, last) = (clock.ticks(time)?, self.window.last_tick());
        // A `datetime` cannot show the nanoseconds of `max_timestamp`.
        let means_last = domain == Domain::Event
            && (1..1000).contains(&last.saturating_sub(ticks))
            && clock.moment(time.py(), last)?.eq(time)?;
        Ok(if means_last { last } else { ticks })
    }

    fn set(&mut self, domain: Domain, time: &Bound<PyAny>, wanted: bool) -> PyResult<()> {
        let ticks = self.ticks(domain, time)?;
        let timers = &mut self.timers[domain as usize];
        _ = if wanted { timers.insert(ticks) } else { timers.remove(&ticks) };
        Ok(())
    }

    fn next_timers(&self) -> [i64; 2] {
        self.timers.each_ref().map(|timers| timers.first().copied().unwrap_or(END))
    }
}

#[pymethods]
impl TriggerContext {
    /// The watermark: `datetime.min` before the first, and `datetime.max` at the end of input.
    #[getter]
    fn watermark<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.clocks[0].moment(py, self.reached[0])
    }

    /// The time on the clock.
    #[getter]
    fn processing_time<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.clocks[1].moment(py, self.reached[1])
    }

    /// During `on_merge`, the state of each session that has become part of this one.
    #[getter]
    fn merged_states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, &self.merged)
    }

    /// Asks for `on_event_time` when the watermark reaches `time`. Asking twice for one time gives one call.
    fn register_event_time_timer(&mut self, time: &Bound<PyAny>) -> PyResult<()> {
        self.set(Domain::Event, time, true)
    }

    fn delete_event_time_timer(&mut self, time: &Bound<PyAny>) -> PyResult<()> {
        self.set(Domain::Event, time, false)
    }

    /// Asks for `on_processing_time` when the clock reaches `time`.
    fn register_processing_time_timer(&mut self, time: &Bound<PyAny>) -> PyResult<()> {
        self.set(Domain::Clock, time, true)
    }

    fn delete_processing_time_timer(&mut self, time: &Bound<PyAny>) -> PyResult<()> {
        self.set(Domain::Clock, time, false)
    }
}

struct Pane {
    context: Py<TriggerContext>,
    window: Latest<Window>,
    /// A copy of the context's earliest timers, which can be read without the interpreter.
    next: [i64; 2],
}

struct PyJudge {
    methods: Arc<Methods>,
    clocks: Arc<[Clock; 2]>,
    panes: Vec<Option<Pane>>,
    rows: Option<(Layout, Cursor)>,
}

type Saved = (Py<PyDict>, [BTreeSet<i64>; 2]);

impl PyJudge {
    fn open(&mut self, py: Python, number: u32, (state, timers): Saved) -> PyResult<()> {
        let (window, clocks) = (Window::GLOBAL, self.clocks.clone());
        let context = TriggerContext { state, merged: Vec::new(), timers, reached: [0; 2], window, clocks };
        self.panes.resize_with(self.panes.len().max(number as usize + 1), || None);
        self.panes[number as usize] =
            Some(Pane { next: context.next_timers(), context: Py::new(py, context)?, window: Latest::default() });
        Ok(())
    }

    fn pane(&self, number: u32) -> Option<&Pane> {
        self.panes.get(number as usize)?.as_ref()
    }

    /// Runs `ask` with the pane's window and context, and notes the timers that it leaves.
    fn consult<'py, T>(
        &mut self,
        py: Python<'py>,
        at: &Moment,
        ask: impl FnOnce(&Methods, Bound<'py, PyAny>, &Bound<'py, TriggerContext>) -> Result<T>,
    ) -> Result<T> {
        let Some(Some(pane)) = self.panes.get_mut(at.pane as usize) else {
            self.open(py, at.pane, (PyDict::new(py).unbind(), Default::default()))?;
            return self.consult(py, at, ask);
        };
        let context = pane.context.bind(py);
        let mut known = context.borrow_mut();
        (known.reached, known.window) = ([at.watermark, at.now], at.window);
        drop(known);
        let window = pane.window.get(py, at.window, |py, window| self.clocks[0].window(py, window))?;
        let answer = ask(&self.methods, window, context)?;
        pane.next = context.borrow().next_timers();
        Ok(answer)
    }
}

impl Methods {
    fn verdict(&self, method: &Callback, answer: &Bound<PyAny>) -> Result<Verdict> {
        match self.verdicts.iter().find(|(known, _)| known.is(answer)) {
            Some(&(_, verdict)) => Ok(verdict),
            None => bail!(
                Plan,
                "{}.{} returned {answer:?}; return et.Verdict.CONTINUE, FIRE, PURGE or FIRE_AND_PURGE",
                self.name,
                method.name
            ),
        }
    }
}

impl Judge for PyJudge {
    fn on_element(&mut self, at: &Moment, chunk: &Chunk, row: usize) -> Result<Verdict> {
        Python::attach(|py| {
            let (layout, cursor) = match &mut self.rows {
                Some(rows) if rows.1.is_over(&chunk.batch) => rows,
                stale => stale.insert((Layout::new(py, chunk.batch.schema_ref())?, Cursor::new(&chunk.batch))),
            };
            let values = layout.dict(py, cursor.values(py, row)?)?;
            let time = chunk.times.get(row).map(|&ticks| self.clocks[0].moment(py, ticks)).transpose()?;
            self.consult(py, at, |methods, window, context| {
                methods.verdict(&methods.on_element, &methods.on_element.call(py, (values, time, window, context))?)
            })
        })
    }

    fn on_timer(&mut self, at: &Moment, domain: Domain, time: i64) -> Result<Verdict> {
        Python::attach(|py| {
            let (kind, moment) = (domain as usize, self.clocks[domain as usize].moment(py, time)?);
            self.consult(py, at, |methods, window, context| {
                context.borrow_mut().timers[kind].remove(&time);
                methods.verdict(&methods.on_time[kind], &methods.on_time[kind].call(py, (moment, window, context))?)
            })
        })
    }

    fn on_merge(&mut self, at: &Moment, merged: &[u32]) -> Result<()> {
        Python::attach(|py| {
            let parts = [at.pane].into_iter().chain(merged.iter().copied()).filter_map(|number| self.pane(number));
            let states: Vec<_> = parts.map(|pane| pane.context.borrow(py).state.clone_ref(py)).collect();
            let state = PyDict::new(py);
            states.iter().try_for_each(|part| state.update(part.bind(py).as_mapping()))?;
            self.open(py, at.pane, (state.unbind(), Default::default()))?;
            self.consult(py, at, |methods, window, context| {
                context.borrow_mut().merged = states;
                methods.on_merge.call(py, (window, context))?;
                drop(std::mem::take(&mut context.borrow_mut().merged));
                Ok(())
            })
        })
    }

    fn next_timer(&self, pane: u32, domain: Domain) -> i64 {
        self.pane(pane).map_or(END, |pane| pane.next[domain as usize])
    }

    fn last_timer(&self, pane: u32) -> i64 {
        Python::attach(|py| self.pane(pane)?.context.borrow(py).timers[0].last().copied()).unwrap_or(DAWN)
    }

    fn close(&mut self, pane: u32) {
        if let Some(pane) = self.panes.get_mut(pane as usize).and_then(Option::take) {
            Python::attach(|_| drop(pane));
        }
    }

    fn export(&self, pane: u32) -> Result<Vec<u8>> {
        Python::attach(|py| {
            let context = self.pane(pane).map(|pane| pane.context.borrow(py));
            pickle(py, context.as_ref().map(|context| (&context.state, &context.timers)), &self.methods.name)
        })
    }

    fn import(&mut self, pane: u32, state: &[u8]) -> Result<()> {
        Python::attach(|py| match unpickle(py, state, &self.methods.name)? {
            Some(saved) => Ok(self.open(py, pane, saved)?),
            None => Ok(()),
        })
    }
}
