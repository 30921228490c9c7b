//! The extension module `ebbtide._core`: the only code that names PyO3.

mod aggregate;
mod anchors;
mod burst;
mod checkpoint;
mod cluster;
mod driver;
mod duration;
mod errors;
mod explore;
mod grouping;
mod kafka;
mod plan;
mod run;
mod sinks;
mod sources;
mod sql;
mod table;
mod user;
mod values;

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;

/// Runs allocate and free large buffers on several threads, which the system allocator hands back to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Nothing here is tested without the GIL, so a free-threaded Python is asked to turn it on.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    if cfg!(debug_assertions) {
        let message = c"this is a debug build of ebbtide, and many times slower; build it with --release";
        PyErr::warn(module.py(), &module.py().get_type::<PyRuntimeWarning>(), message, 1)?;
    }
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    aggregate::register(module)?;
    burst::register(module)?;
    checkpoint::register(module)?;
    cluster::register(module)?;
    driver::register(module)?;
    duration::register(module)?;
    explore::register(module)?;
    grouping::register(module)?;
    kafka::register(module)?;
    plan::register(module)?;
    run::register(module)?;
    sinks::register(module)?;
    sources::register(module)?;
    sql::register(module)?;
    table::register(module)?;
    user::register(module)?;
    Ok(())
}
