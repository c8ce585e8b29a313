//! `joinflow._native`, which the Python package wraps. Every call that may block releases the GIL, since
//! callbacks and log lines need it on joinflow's own threads.

mod commit;
mod errors;
mod jobs;
mod logging;
mod rows;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The allocator serves only this library, and gives it the speed that the command has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `joinflow` command, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| joinflow::command::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::moment, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::run, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::sql, module)?)?;
    module.add_class::<jobs::Watch>()?;
    module.add_class::<commit::Commit>()?;
    module.add_class::<rows::Result>()
}
