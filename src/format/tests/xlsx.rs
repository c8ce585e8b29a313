//! Tests that a workbook's cells read as its user sees them, and that written ones come back.

use rust_xlsxwriter::{Format as Look, Workbook};

use super::*;

fn options() -> WriteOptions {
    WriteOptions { format: Format::Xlsx, ..WriteOptions::default() }
}

#[test]
fn cells_read_as_their_user_sees_them() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Notes").unwrap().write(0, 0, "note").unwrap();
    let sheet = workbook.add_worksheet().set_name("Data").unwrap();
    sheet.write(0, 0, "A title").unwrap().write_row(2, 1, ["seen", "kind"]).unwrap();
    let cells = [
        (7.0, "General", "7"),
        (123_456_789_012.0, "General", "123456789012"),
        (0.1 + 0.2, "General", "0.3"),
        (501.0, "00000", "00501"),
        (46_053.0, "dd/mm/yyyy", "2026-01-31"),
        (46_053.0, "dd/mm/yyyy hh:mm", "2026-01-31 00:00:00"),
        (46_053.75, "dd/mm/yyyy hh:mm", "2026-01-31 18:00:00"),
        (0.5, "hh:mm", "12:00:00"),
        (1.5, "[h]:mm", "36:00:00"),
    ];
    for (row, (number, format, _)) in (4..).zip(cells) {
        sheet.write_with_format(row, 1, number, &Look::new().set_num_format(format)).unwrap();
    }
    let bytes = workbook.save_to_buffer().unwrap();
    let from = |sheet: Option<&str>| {
        read(
            "a.xlsx",
            &bytes,
            &ReadOptions {
                sheets: Vec::from_iter(sheet.map(Into::into)),
                ..ReadOptions::default()
            },
        )
    };
    let outcome = from(Some("data")).unwrap();
    assert_eq!((&outcome.columns[..], outcome.lines[0]), (&["seen".into(), "kind".into()][..], 5));
    assert_eq!(outcome.rows, cells.map(|(.., seen)| vec![Some(seen.to_owned()), None]));
    assert_eq!(from(Some("notes")).unwrap().show(), "note");
    assert_eq!(from(None).unwrap().rows, outcome.rows);
    assert!(from(Some("Dta")).unwrap_err().to_string().ends_with(r#"one of ["Notes", "Data"]"#));
}

#[test]
fn each_type_comes_back() {
    let fields = one_of_each_type();
    let rows: [&[&str]; 2] = [
        &["007", "-7", "1.5", "2.5", "true", "2026-01-31", "2026-01-31 23:59:59"],
        &["=1+1", "9007199254740993", "∅", "∅", "false", "1850-06-01", "∅"],
    ];
    let bytes = write(&options(), &fields, &[typed(&fields, &rows)]);
    let shown = read("a.xlsx", &bytes, &ReadOptions::default()).unwrap().show();
    assert!(shown.ends_with(&rows.map(|row| row.join("|")).join(" / ")), "{shown}");
}

#[test]
fn a_row_too_many_is_refused() {
    let fields = &one_of_each_type()[..1];
    let mut encoder = Encoder::new(&options(), fields);
    encoder
        .push(&Batch { rows: 1 << 20, columns: vec![Column::Null], ..Batch::default() })
        .unwrap();
    let added = Assembler::new(&options(), fields)
        .add(&mut encoder.take().unwrap().unwrap(), &mut Vec::new());
    assert!(matches!(added, Err(WriteFault::TooManyRows)));
}

#[test]
fn numbers_typed_as_text_settle_the_decimal_mark_among_real_ones() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().write(0, 0, "x").unwrap().write(1, 0, 2.5).unwrap();
    sheet.write_column(2, 0, ["1.200", "0,5"]).unwrap();
    let types = vec![DeclaredType { column: "x".into(), ty: Type::Decimal, pattern: None }];
    let options = ReadOptions { types, ..ReadOptions::default() };
    let outcome = read("a.xlsx", &workbook.save_to_buffer().unwrap(), &options).unwrap();
    assert_eq!(outcome.show(), "x / 2.5 / 1200 / 0.5");
}
