//! A query's result, which crosses to Python by Arrow's C stream interface.
//!
//! The rows lie in a Parquet file that has lost its name, so nothing is left behind however the process
//! ends. Each stream reads that file from its start, a few row groups at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::{ChunkReader, Length};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// A row group is about this long, so most make one batch.
const BATCH_ROWS: usize = 128 << 10;

type Batch = std::result::Result<RecordBatch, ArrowError>;

/// Wraps batches as Arrow's PyCapsule interface asks. A stream that nobody takes is released with the
/// capsule.
pub fn stream<'py>(
    py: Python<'py>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Batch> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// The rows of a query, as an Arrow stream that can be read any number of times.
#[pyclass(frozen, module = "joinflow")]
#[derive(Clone)]
pub struct Result {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    threads: usize,
    /// This many rows were rejected, and so are missing from the result.
    #[pyo3(get)]
    rejected: u64,
}

impl Result {
    pub fn open(path: &Path, rejected: u64, threads: usize) -> io::Result<Self> {
        let file = File::open(path)?;
        let file = SharedFile { len: file.metadata()?.len(), file: Arc::new(file.into()), at: 0 };
        let metadata = ArrowReaderMetadata::load(&file, Default::default())?;
        Ok(Self { file, metadata, threads, rejected })
    }

    fn decode(&self, group: usize) -> Vec<Batch> {
        let (file, metadata) = (self.file.clone(), self.metadata.clone());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
        match builder.with_row_groups(vec![group]).with_batch_size(BATCH_ROWS).build() {
            Ok(batches) => batches.collect(),
            Err(error) => vec![Err(error.into())],
        }
    }

    /// Decodes a row group on each thread.
    fn decode_from(&self, first: usize) -> Vec<Batch> {
        let end = self.metadata.metadata().num_row_groups().min(first + self.threads);
        std::thread::scope(|scope| {
            let others = (first + 1..end).map(|group| scope.spawn(move || self.decode(group)));
            let (others, mut batches) = (Vec::from_iter(others), self.decode(first));
            for other in others {
                let lost = |_| vec![Err(ArrowError::ComputeError("a decoder failed".into()))];
                batches.extend(other.join().unwrap_or_else(lost));
            }
            batches
        })
    }
}

#[pymethods]
impl Result {
    /// The interface lets a producer pass over `requested_schema`.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let (rows, groups) = (self.clone(), 0..self.metadata.metadata().num_row_groups());
        let batches = groups.step_by(self.threads).flat_map(move |first| rows.decode_from(first));
        stream(py, self.metadata.schema().clone(), batches)
    }

    #[getter]
    fn columns(&self) -> Vec<String> {
        self.metadata.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn __len__(&self) -> usize {
        self.metadata.metadata().file_metadata().num_rows() as usize
    }

    fn __repr__(&self) -> String {
        format!("<joinflow.Result: {} rows of {}>", self.__len__(), self.columns().join(", "))
    }
}

/// Each clone reads the file at a position of its own.
#[derive(Clone)]
struct SharedFile {
    file: Arc<Mutex<File>>,
    len: u64,
    at: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.at))?;
        file.read(buffer).inspect(|count| self.at += *count as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, at: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(Self { at, ..self.clone() }))
    }

    fn get_bytes(&self, at: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; length];
        Self { at, ..self.clone() }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
