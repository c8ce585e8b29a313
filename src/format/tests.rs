//! Reading and writing through this module's own interface.

mod delimited;
mod growth;
mod json;
mod layout;
mod parquet;
mod shards;
mod xlsx;

use std::sync::Arc;

use super::*;
use crate::data::{Batch, Column, Failures, Field, Specials, Type};
use jiff::tz::TimeZone;

type Row = Vec<Option<String>>;

/// All that a file gives. A row's position is its line.
#[derive(Debug, Default)]
struct Outcome {
    columns: Vec<String>,
    rows: Vec<Row>,
    lines: Vec<u64>,
    bad: Vec<BadRow>,
    extent: Extent,
    relation: Option<Relation>,
}

impl Outcome {
    /// The header and the rows, as `a|b / 1|2`.
    fn show(&self) -> String {
        let cells = |row: &Row| row.iter().map(|cell| cell.clone().unwrap_or("∅".into())).collect();
        let rows = [self.columns.clone()].into_iter().chain(self.rows.iter().map(cells));
        rows.map(|row: Vec<String>| row.join("|")).collect::<Vec<_>>().join(" / ")
    }

    fn add(&mut self, batch: &Batch) {
        let columns: Vec<_> =
            batch.columns.iter().map(|column| column.to_text(batch.rows)).collect();
        for text in &columns {
            let promises = b",\t;|".map(|byte| (byte, Specials::delimiter(byte).unwrap()));
            let more = b"\"\r\n".map(|byte| (byte, Specials::QUOTE_AND_LINE_ENDS));
            for (byte, specials) in promises.into_iter().chain(more) {
                let has = text.iter().flatten().any(|cell| cell.contains(&byte));
                assert!(!(has && text.lacks().contains(specials)), "{:?}", byte as char);
            }
        }
        let string = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let row = |row| columns.iter().map(|text| text.get(row).map(string)).collect();
        self.rows.extend((0..batch.rows).map(row));
        self.lines.extend(batch.positions[0].iter());
    }
}

/// Reads every column, and checks that every line is accounted for.
fn resume(
    name: &str,
    bytes: &[u8],
    options: &ReadOptions,
    resume: Resume,
) -> Result<Outcome, Fault> {
    in_shards(name, bytes, options, resume, None)
}

fn in_shards(
    name: &str,
    bytes: &[u8],
    options: &ReadOptions,
    resume: Resume,
    shards: Option<Sharding>,
) -> Result<Outcome, Fault> {
    let input: Arc<dyn Input> = Arc::new(bytes.to_vec());
    let file = File { input: &input, name, size: bytes.len() as u64, options };
    let mut survey = survey_in_shards(&file, resume, shards)?;
    if bytes.len().is_multiple_of(2) {
        survey.release();
    }
    let mut outcome = Outcome {
        columns: survey.header().columns.clone(),
        extent: survey.extent().clone(),
        relation: Some(survey.relation()),
        ..Outcome::default()
    };
    let (lines, mut other_lines) = (survey.lines(), survey.title_lines() + survey.header_lines());
    let wanted = |name: &String| WantedColumn::Column { name: name.clone(), read_as: None };
    let wanted: Vec<_> = outcome.columns.iter().map(wanted).collect();
    let reader = Arc::new(survey.bind(&file, &wanted, lines.start)?);
    for piece in 0..reader.pieces() {
        let mut cursor = reader.open(piece, reader.needs_input().then(|| input.clone()));
        while let Some(parsed) = cursor.next_rows()? {
            outcome.add(&parsed.batch);
            outcome.bad.extend(parsed.bad);
            other_lines += parsed.skipped_lines + parsed.continued_lines;
        }
    }
    let records = (outcome.rows.len() + outcome.bad.len()) as u64;
    assert_eq!(records + other_lines, lines.end - lines.start, "{outcome:?}");
    Ok(outcome)
}

fn read(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Outcome, Fault> {
    resume(name, bytes, options, Resume::default())
}

fn write(options: &WriteOptions, fields: &[Field], batches: &[Batch]) -> Vec<u8> {
    let (mut encoder, mut assembler) =
        (Encoder::new(options, fields), Assembler::new(options, fields));
    let mut out = Vec::new();
    for batch in batches {
        encoder.push(batch).unwrap();
        if let Some(mut chunk) = encoder.take().unwrap() {
            assembler.add(&mut chunk, &mut out).unwrap();
            encoder.recycle(chunk);
        }
    }
    assembler.finish(&mut out).unwrap();
    out
}

fn random_text(rng: &mut fastrand::Rng, parts: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| parts[rng.usize(..parts.len())]).collect()
}

#[test]
fn every_writer_round_trips() {
    let parts = [
        "a",
        "7",
        " ",
        ",",
        "\t",
        ";",
        "\"",
        "\n",
        "\r",
        "\\",
        "é",
        "上",
        "\u{1}",
        &"x".repeat(40),
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    for format in Format::names().into_iter().filter_map(Format::from_name) {
        for compression in [Compression::None, Compression::Gzip, Compression::Zstd].repeat(8) {
            let field = |index| Field::new(format!("c{index}"), Type::Text);
            let fields: Vec<_> = (0..rng.usize(1..5)).map(field).collect();
            let mut cell = |column: usize| {
                let text = random_text(&mut rng, &parts, 5);
                // A row of blanks reads as a blank line.
                let text = if column == 1 { text + "x" } else { text };
                (!text.is_empty()).then_some(text)
            };
            let rows: Vec<Row> =
                (0..30).map(|_| (0..fields.len()).map(&mut cell).collect()).collect();
            let batch = |rows: &[Row]| {
                let column =
                    |at: usize| Column::Text(rows.iter().map(|row| row[at].clone()).collect());
                let columns = (0..fields.len()).map(column).collect();
                Batch { rows: rows.len(), columns, ..Batch::default() }
            };
            let options = WriteOptions { format, compression, ..WriteOptions::default() };
            let applies = match compression {
                Compression::Snappy => format == Format::Parquet,
                Compression::Gzip | Compression::Zstd => format != Format::Xlsx,
                _ => true,
            };
            if !applies {
                continue;
            }
            let bytes = write(&options, &fields, &rows.chunks(11).map(batch).collect::<Vec<_>>());
            let name = format!("a.{}", options.extension());
            assert_eq!(read(&name, &bytes, &ReadOptions::default()).unwrap().rows, rows, "{name}");
        }
    }
}

/// Text cells, cast to the types of the fields that they stand under.
fn typed(fields: &[Field], rows: &[&[&str]]) -> Batch {
    let column = |(index, field): (usize, &Field)| {
        let cells = rows.iter().map(|row| Some(row[index]).filter(|cell| *cell != "∅"));
        Column::Text(cells.collect()).cast(field.ty, &TimeZone::UTC, &mut Failures::default())
    };
    Batch {
        rows: rows.len(),
        columns: fields.iter().enumerate().map(column).collect(),
        ..Batch::default()
    }
}

fn one_of_each_type() -> Vec<Field> {
    Type::ALL.map(|ty| Field::new(ty.name(), ty)).to_vec()
}
