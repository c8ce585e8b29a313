//! Reads a file in memory, and checks what must hold for any input.

use std::sync::Arc;

use joinflow::data::Type;
use joinflow::format::{Extent, Fault, File, Input, ReadOptions, Resume, WantedColumn, survey};

#[derive(Debug, Default, PartialEq)]
pub struct Read {
    pub rows: Vec<Vec<String>>,
    pub lines: Vec<u64>,
    pub bad_lines: Vec<u64>,
    pub reasons: Vec<String>,
    pub extent: Extent,
}

/// Panics unless each line is accounted for, and a file that was proven can be read.
pub fn read(
    name: &str,
    bytes: &[u8],
    options: &ReadOptions,
    resume: Resume,
    read_as: Option<Type>,
) -> Result<Read, Fault> {
    let input: Arc<dyn Input> = Arc::new(bytes.to_vec());
    let file = File { input: &input, name, size: bytes.len() as u64, options };
    let survey = survey(&file, resume)?;
    let mut read = Read { extent: survey.extent().clone(), ..Read::default() };
    let mut accounted = survey.title_lines() + survey.header_lines();
    let (covered, names) = (survey.lines(), survey.header().columns.clone());
    let wanted: Vec<_> =
        names.into_iter().map(|name| WantedColumn::Column { name, read_as }).collect();
    let reader = Arc::new(survey.bind(&file, &wanted, covered.start)?);
    for mut cursor in (0..reader.pieces()).map(|piece| reader.open(piece, None)) {
        while let Some(parsed) = cursor.next_rows().expect("the file was proven") {
            let (batch, first) = (&parsed.batch, read.rows.len());
            read.rows.resize(first + batch.rows, Vec::new());
            for column in &batch.columns {
                let text = column.to_text(batch.rows);
                for (row, cell) in read.rows[first..].iter_mut().zip(text.iter()) {
                    row.push(str::from_utf8(cell.unwrap_or_default()).expect("UTF-8").to_owned());
                }
            }
            read.lines.extend(batch.positions[0].iter());
            read.bad_lines.extend(parsed.bad.iter().map(|bad| bad.position));
            read.reasons.extend(parsed.bad.iter().map(|bad| bad.reason.clone()));
            accounted += parsed.skipped_lines + parsed.continued_lines;
        }
    }
    accounted += (read.lines.len() + read.bad_lines.len()) as u64;
    assert_eq!(accounted, covered.end - covered.start);
    assert!(read.lines.iter().chain(&read.bad_lines).all(|line| covered.contains(line)));
    Ok(read)
}

/// Reads `bytes` as a file that was first seen with only some of them.
pub fn read_growing(name: &str, bytes: &[u8], first_size: usize, options: &ReadOptions) {
    for follow in [false, true] {
        let first = Resume { known: None, follow, appended: follow, until: None };
        if let Ok(before) = read(name, &bytes[..first_size.min(bytes.len())], options, first, None)
        {
            let later = Resume { known: Some(&before.extent), ..first };
            let _ = read(name, bytes, options, later, Some(Type::Decimal));
        }
    }
}
