//! Samples the first rows of a source's files, as text. The sample is bounded in files, columns and
//! cells, so `init` takes little time and memory on any input.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::{self, Fault, Input, ReadOptions, Resume, WantedColumn};
use crate::storage::location::Location;
use crate::storage::sources;

const MAX_FILES: usize = 16;
const MAX_COLUMNS: usize = 200;
const MAX_CELLS: usize = 2_000_000;
/// Only this much of a plain text file is read. Any other file has to be surveyed whole.
const MAX_BYTES: u64 = 32 << 20;

pub struct SampleColumn {
    pub name: String,
    /// The cells are trimmed, as keys are, and a null is empty.
    pub cells: Vec<Box<[u8]>>,
}

#[derive(Default)]
pub struct Sample {
    pub columns: Vec<SampleColumn>,
    pub rows: usize,
    /// No row was left out.
    pub is_whole: bool,
}

pub fn with_file<T>(
    path: &Path,
    options: &ReadOptions,
    read: impl FnOnce(format::File) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let opened = sources::open(&Location::given(path)).map_err(Fault::Io)?;
    let size = opened.stamp().map_err(Fault::Io)?.size;
    let input: Arc<dyn Input> = opened;
    read(format::File { input: &input, name: &path.to_string_lossy(), size, options })
}

impl Sample {
    pub fn empty(names: &[String]) -> Self {
        let column = |name: &String| SampleColumn { name: name.clone(), cells: Vec::new() };
        Self {
            columns: names.iter().take(MAX_COLUMNS).map(column).collect(),
            rows: 0,
            is_whole: true,
        }
    }

    /// Samples files that are spread evenly over the list, and also gives those that could not be
    /// read.
    pub fn of(
        files: &[PathBuf],
        names: &[String],
        options: &ReadOptions,
    ) -> (Self, Vec<(PathBuf, Fault)>) {
        let (mut sample, mut faults) = (Self::empty(names), Vec::new());
        let chosen = files.iter().step_by(files.len().div_ceil(MAX_FILES).max(1));
        let count = chosen.len();
        sample.is_whole = count == files.len();
        for (done, file) in chosen.enumerate() {
            let rows = MAX_CELLS / sample.columns.len().max(1) * (done + 1) / count;
            faults.extend(sample.add(file, options, rows).err().map(|fault| (file.clone(), fault)));
        }
        (sample, faults)
    }

    /// Reads until there are about `rows` rows in all.
    pub fn add(&mut self, path: &Path, options: &ReadOptions, rows: usize) -> Result<(), Fault> {
        with_file(path, options, |mut file| {
            let is_plain = file.is_plain_text()?;
            let is_cut = is_plain && file.size > MAX_BYTES;
            if is_cut {
                (file.size, self.is_whole) = (MAX_BYTES, false);
            }
            let survey = format::survey(&file, Resume { follow: is_cut, ..Resume::default() })?;
            let want = |column: &SampleColumn| WantedColumn::Column {
                name: column.name.clone(),
                read_as: None,
            };
            let wanted: Vec<WantedColumn> = self.columns.iter().map(want).collect();
            for parsed in survey.bind(&file, &wanted, 0)?.read_all(file.input) {
                let batch = parsed?.batch;
                if self.rows >= rows {
                    self.is_whole = false;
                    return Ok(());
                }
                self.rows += batch.rows;
                for (own, column) in self.columns.iter_mut().zip(&batch.columns) {
                    let text = column.to_text(batch.rows);
                    own.cells.extend(
                        text.iter().map(|cell| cell.unwrap_or_default().trim_ascii().into()),
                    );
                }
            }
            Ok(())
        })
    }
}

/// Reduces a cell to its classes of characters, such as `a-9` for `INV-0072`.
pub fn pattern(cell: &[u8]) -> Vec<u8> {
    let class = |byte: &u8| match byte {
        b'0'..=b'9' => b'9',
        b'a'..=b'z' | b'A'..=b'Z' | 128.. => b'a',
        other => *other,
    };
    let mut classes: Vec<u8> = cell.iter().map(class).collect();
    classes.dedup();
    classes
}
