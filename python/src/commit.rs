//! What a callback gets: one commit's rows, as an Arrow stream or as dicts. The object owns its rows, so
//! it stays valid after the callback has returned.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use joinflow::CodeError;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDate, PyDateTime, PyDelta, PyDict, PyList, PyTzInfo};

use crate::rows;

const MICROS_PER_SECOND: i64 = 1_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// The rows that one commit gave to one sink, in no set order.
#[pyclass(frozen, module = "joinflow")]
pub struct Commit {
    /// The id grows from one commit of a series to the next, with gaps.
    #[pyo3(get)]
    id: u64,
    /// Each run, rebuild or fresh state starts another series, which delivers all rows anew.
    #[pyo3(get)]
    series: String,
    #[pyo3(get)]
    columns: Vec<String>,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

pub fn deliver(rows: &mut joinflow::Commit, function: &Py<PyAny>) -> Result<(), CodeError> {
    let (id, series, columns) = (rows.id(), rows.series().to_owned(), rows.columns().to_vec());
    let (schema, batches) = rows.to_arrow()?;
    let commit = Commit { id, series, columns, schema, batches };
    let outcome = Python::try_attach(|py| function.call1(py, (commit,)).map(drop));
    Ok(outcome.ok_or("Python is shutting down")??)
}

#[pymethods]
impl Commit {
    /// The interface lets a producer pass over `requested_schema`.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        rows::stream(py, self.schema.clone(), self.batches.clone().into_iter().map(Ok))
    }

    /// Returns each row as a dict.
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let (all, names) = (PyList::empty(py), PyList::new(py, &self.columns)?);
        for batch in &self.batches {
            for row in 0..batch.num_rows() {
                let cells = PyDict::new(py);
                for (name, column) in names.iter().zip(batch.columns()) {
                    cells.set_item(name, cell(py, column, row)?)?;
                }
                all.append(cells)?;
            }
        }
        Ok(all)
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

fn cell<'py>(py: Python<'py>, column: &dyn Array, row: usize) -> PyResult<Bound<'py, PyAny>> {
    match column.data_type() {
        ty if *ty == DataType::Null || column.is_null(row) => Ok(py.None().into_bound(py)),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).into_bound_py_any(py),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).into_bound_py_any(py),
        DataType::Boolean => column.as_boolean().value(row).into_bound_py_any(py),
        DataType::Decimal128(..) => {
            let digits = column.as_primitive::<Decimal128Type>().value_as_string(row);
            py.import("decimal")?.call_method1("Decimal", (digits,))
        }
        DataType::Date32 => {
            let days = column.as_primitive::<Date32Type>().value(row);
            PyDate::new(py, 1970, 1, 1)?.add(PyDelta::new(py, days, 0, 0, true)?)
        }
        DataType::Timestamp(..) => {
            let micros = column.as_primitive::<TimestampMicrosecondType>().value(row);
            let (seconds, micros) = (micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND);
            let (days, seconds) = (seconds / SECONDS_PER_DAY, seconds % SECONDS_PER_DAY);
            let since = PyDelta::new(py, days as i32, seconds as i32, micros as i32, true)?;
            PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, Some(&*PyTzInfo::utc(py)?))?.add(since)
        }
        _ => column.as_string::<i32>().value(row).into_bound_py_any(py),
    }
}
