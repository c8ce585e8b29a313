//! Random tables, dressed as exports are. Each is read exactly or named, and none is misread.

use fastrand::Rng;

use super::*;

type Cells = Vec<String>;

/// A table, and the lines of a file that holds it. An empty line is blank.
#[derive(Debug)]
struct Export {
    names: Cells,
    rows: Vec<Cells>,
    lines: Vec<Cells>,
    has_header: bool,
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn cells(line: &str) -> Cells {
    line.split('|').filter(|_| !line.is_empty()).map(String::from).collect()
}

impl Export {
    fn new(rng: &mut Rng) -> Self {
        let mut names = cells("id|day|text|city|code");
        rng.shuffle(&mut names);
        names.truncate(rng.usize(1..=5));
        names.push("amt".into());
        let most = if rng.u8(..8) == 0 { 90 } else { 4 };
        let amounts: Vec<u32> = (0..rng.usize(1..=most)).map(|_| rng.u32(1..1500)).collect();
        let texts = ["Tea", "Doe, Jane", "36\" LCD", "a \"b\" c", "two\nlines", "a;b", "it's", ""];
        let mut row = |(at, amount): (usize, &u32)| {
            let cell = |name: &String| match name.as_str() {
                "id" => (at + 1).to_string(),
                "day" => format!("2026-01-{:02}", rng.u8(1..29)),
                "text" => pick(rng, &texts).into(),
                "city" => pick(rng, &["Oslo", "Rome", "São Paulo"]).into(),
                "code" => format!("INV-{}", rng.u16(..)),
                _ => amount.to_string(),
            };
            names.iter().map(cell).collect()
        };
        let rows: Vec<Cells> = amounts.iter().enumerate().map(&mut row).collect();
        let titles: &[&str] = match rng.u8(..12) {
            0 => &["Sales report"],
            1 => &["Sales", ""],
            2 => &["Sales, January 2026", "All stores", ""],
            3 => &["# Exported: 2026-02-01", "# Source: shop"],
            4 => &["Account|X1", "Currency|EUR", ""],
            5 => &["Bank", "", "From:|2026-01-01", "Opening|100|EUR", "Closing|130|EUR", ""],
            _ => &[],
        };
        let has_header = rng.u8(..6) > 0;
        let mut lines: Vec<Cells> = titles.iter().map(|title| cells(title)).collect();
        lines.extend(has_header.then(|| names.clone()));
        for (at, row) in rows.iter().enumerate() {
            lines.extend((has_header && at > 0 && rng.u8(..20) == 0).then(|| names.clone()));
            lines.push(row.clone());
        }
        let closing = |label: &str| {
            let gap = vec![String::new(); names.len() - 2];
            [vec![label.into()], gap, vec![amounts.iter().sum::<u32>().to_string()]].concat()
        };
        match rng.u8(..8) {
            0 => lines.push(closing(pick(rng, &["Total", "SUMME", "Grand total:", "Total sales"]))),
            1 => lines.extend([Vec::new(), closing(pick(rng, &["Closing balance", ""]))]),
            2 => lines.extend([closing("Total"), Vec::new(), cells("Printed by Jo")]),
            _ => {}
        }
        Self { names, rows, lines, has_header }
    }

    /// With the settings that the dialect needs, which are not always given.
    fn as_text(&self, rng: &mut Rng, options: &mut ReadOptions) -> Vec<u8> {
        let delimiter = pick(rng, &[",", ",", ";", "\t", "|", "\u{1}", "~|~", "::"]);
        let (escapes, quotes_all, is_padded) = (rng.u8(..5) == 0, rng.u8(..5) == 0, rng.bool());
        if rng.bool() {
            options.delimiter = (delimiter.len() > 1).then(|| delimiter.into());
            options.escape = escapes.then_some(b'\\');
        }
        let cell = |cell: &String| match cell.contains(['"', '\n'])
            || cell.contains(|it| delimiter.contains(it))
        {
            false if !quotes_all || cell.is_empty() => cell.clone(),
            _ => format!("\"{}\"", cell.replace('"', if escapes { "\\\"" } else { "\"\"" })),
        };
        let (width, end) = (self.lines.iter().map(Vec::len).max(), pick(rng, &["\n", "\r\n"]));
        let line = |cells: &Cells| {
            let mut cells: Cells = cells.iter().map(cell).collect();
            cells.resize(width.filter(|_| is_padded).unwrap_or(cells.len()), String::new());
            cells.join(delimiter) + end
        };
        self.lines.iter().map(line).collect::<String>().into_bytes()
    }

    fn as_workbook(&self) -> Vec<u8> {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet();
        for (row, cells) in (0..).zip(&self.lines) {
            for (column, cell) in (0..).zip(cells).filter(|(_, cell)| !cell.is_empty()) {
                match cell.parse::<u32>() {
                    Ok(number) => sheet.write(row, column, number).unwrap(),
                    Err(_) => sheet.write(row, column, cell).unwrap(),
                };
            }
        }
        workbook.save_to_buffer().unwrap()
    }
}

#[test]
fn an_export_is_read_exactly_or_named() {
    let (mut readable, mut exact, mut misread) = (0, 0, Vec::new());
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let export = Export::new(rng);
        let expected = rng.bool().then(|| "amt".to_owned()).into_iter().collect();
        let mut options = ReadOptions { expected, ..ReadOptions::default() };
        let (name, bytes) = match seed % 16 {
            0 => ("a.xlsx", export.as_workbook()),
            _ => ("a.csv", export.as_text(rng, &mut options)),
        };
        let outcome = read(name, &bytes, &options);
        let text =
            if seed % 16 == 0 { "a workbook".into() } else { String::from_utf8_lossy(&bytes) };
        let is_named_dialect = |mark: &str, is_set: bool| text.contains(mark) && !is_set;
        let has_delimiter = options.delimiter.is_some();
        let is_ordinary = export.has_header
            && !options.expected.is_empty()
            && !is_named_dialect("\\\"", options.escape.is_some())
            && !["~|~", "::"].iter().any(|mark| is_named_dialect(mark, has_delimiter));
        readable += usize::from(is_ordinary);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(fault) => {
                misread.extend(is_ordinary.then(|| format!("seed {seed}: {text:.300?}: {fault}")));
                continue;
            }
        };
        let rows =
            outcome.rows.iter().map(|row| row.iter().map(|it| it.clone().unwrap_or_default()));
        let rows: Vec<Cells> = rows.map(Iterator::collect).collect();
        let is_exact = outcome.columns == export.names && rows == export.rows;
        let is_part =
            outcome.columns == export.names && rows.iter().all(|it| export.rows.contains(it));
        let is_named = !outcome.bad.is_empty() && (is_part || !is_ordinary);
        exact += usize::from(is_ordinary && is_exact && outcome.bad.is_empty());
        // Below a title, `1,10` is as well one number with a decimal comma.
        let may_be_decimals =
            !export.has_header && export.names == ["id", "amt"] && outcome.columns.len() == 1;
        if is_ordinary && !is_exact || !is_exact && !is_named && !may_be_decimals {
            misread.push(format!("seed {seed}: {text:.300?} as {:.150}", outcome.show()));
        }
    }
    assert!(
        misread.is_empty(),
        "{} are misread: {:#?}",
        misread.len(),
        &misread[..misread.len().min(14)]
    );
    assert_eq!(exact, readable, "an ordinary file was not read");
}

#[test]
fn a_report_that_is_sent_again_gives_each_row_once() {
    for (footer, seed) in (0..60).map(|seed| ((seed % 2 == 0).then_some(2), seed)) {
        let (mut rng, options) =
            (Rng::with_seed(seed), ReadOptions { footer, ..ReadOptions::default() });
        let (mut body, mut count, mut sum) = (String::from("id,note,amt\n"), 0, 0);
        let (mut known, mut ids) = (None, Vec::new());
        for _ in 0..4 {
            for _ in 0..rng.usize(..if seed < 6 { 2500 } else { 4 }) + usize::from(count == 0) {
                let amount = rng.u32(1..1000);
                (count, sum) = (count + 1, sum + amount);
                body += &format!("{count},some words to fill a segment or two,{amount}\n");
            }
            let end = pick(&mut rng, &["", "\n", "\r\n\r\n"]);
            let text = format!("{body}\n{},,{sum}{end}", pick(&mut rng, &["Total", ""]));
            let how = Resume { known: known.as_ref(), ..Resume::default() };
            let outcome = resume("a.csv", text.as_bytes(), &options, how).unwrap();
            assert!(outcome.bad.is_empty(), "{seed}: {:?}", outcome.bad);
            assert!(matches!(
                outcome.relation,
                Some(Relation::New | Relation::Grew | Relation::Same)
            ));
            ids.extend(outcome.rows.iter().map(|row| row[0].clone()));
            known = Some(outcome.extent);
        }
        assert!(ids.into_iter().eq((1..=count).map(|id| Some(id.to_string()))), "{seed}");
    }
}

#[test]
fn shards_find_the_same_footer() {
    let rows = format!("1,{},2\n", "x".repeat(990)).repeat(700);
    let text = format!("id,text,amt\n{rows}\nTotal,,1400\n{}", ",,\n".repeat(60_000));
    for shards in [None, Some(Sharding { bytes: 140_000, spread: &|work| work() })] {
        let options = ReadOptions::default();
        let outcome =
            in_shards("a.csv", text.as_bytes(), &options, Resume::default(), shards).unwrap();
        assert_eq!((outcome.rows.len(), outcome.bad.len()), (700, 0));
    }
}

#[test]
fn no_jumble_of_cells_loses_a_line() {
    let parts = [
        ",", ",", ",", "\n", "\n", "\r\n", "id", "amt", "Total", "1", "2", "3", "2020", "#", " ",
        "\"", "'", "\\", "~", ";", "\u{feff}",
    ];
    let mut read_files = 0;
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let delimiter = pick(&mut rng, &[",", ",", "\t", "~|~"]);
        let options = ReadOptions {
            header: rng.u8(..4) > 0,
            footer: (rng.u8(..3) == 0).then(|| rng.usize(..3)),
            delimiter: rng.bool().then(|| delimiter.into()),
            escape: rng.bool().then_some(b'\\'),
            ..ReadOptions::default()
        };
        let text = random_text(&mut rng, &parts, 30).replace(',', delimiter).into_bytes();
        let first = Resume { follow: rng.bool(), ..Resume::default() };
        // `resume` checks that every line is accounted for.
        if let Ok(before) = resume("a.csv", &text[..rng.usize(..=text.len())], &options, first) {
            let later = Resume { known: Some(&before.extent), ..first };
            read_files += usize::from(resume("a.csv", &text, &options, later).is_ok());
        }
    }
    assert!(read_files > 1500, "{read_files}");
}
