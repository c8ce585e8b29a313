//! Raises an error as one of the package's exceptions, with the message that the command would print.

use joinflow::Error;
use pyo3::import_exception;
use pyo3::prelude::*;

mod class {
    super::import_exception!(joinflow._errors, Error);
    super::import_exception!(joinflow._errors, UsageError);
    super::import_exception!(joinflow._errors, HeldError);
    super::import_exception!(joinflow._errors, WaitTimeout);
}

pub fn exception(py: Python, error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Topology(_) | Error::Usage(_) => class::UsageError::new_err(message),
        Error::Held { .. } => class::HeldError::new_err(message),
        Error::Timeout { .. } | Error::Stale { .. } => class::WaitTimeout::new_err(message),
        Error::Callback { source, .. } => {
            let failure = class::Error::new_err(message);
            failure.set_cause(py, source.downcast().ok().map(|cause| *cause));
            failure
        }
        _ => class::Error::new_err(message),
    }
}

/// Does some work without the GIL.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> joinflow::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(|error| exception(py, error))
}
