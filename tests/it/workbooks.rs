//! Workbooks as people and programs save them.

use std::io::{Cursor, Read, Write};

use rust_xlsxwriter::{Format, Workbook};

use crate::layout::sum;
use crate::reading::copy;
use crate::support::{Project, rows};

/// Each sheet has a name, and lines with commas between their cells.
fn workbook(sheets: &[(&str, &str)]) -> Workbook {
    let mut workbook = Workbook::new();
    for (name, text) in sheets {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        for (row, line) in (0..).zip(text.lines()) {
            for (column, cell) in (0..).zip(line.split(',')) {
                match cell.parse::<f64>() {
                    Ok(number) => sheet.write(row, column, number),
                    Err(_) if cell.starts_with('=') => sheet.write_formula(row, column, cell),
                    Err(_) => sheet.write(row, column, cell),
                }
                .unwrap();
            }
        }
    }
    workbook
}

fn saved(sheets: &[(&str, &str)]) -> Vec<u8> {
    workbook(sheets).save_to_buffer().unwrap()
}

/// Writes each part of a workbook again, through `edit`.
fn rewritten(bytes: Vec<u8>, edit: impl Fn(&str, String, &mut dyn Write)) -> Vec<u8> {
    let mut old = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let mut new = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let (mut part, mut text) = (old.by_index(index).unwrap(), String::new());
        part.read_to_string(&mut text).unwrap();
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        new.start_file(&name, zip::write::SimpleFileOptions::default()).unwrap();
        edit(&name, text, &mut new);
    }
    new.finish().unwrap().into_inner()
}

#[test]
fn a_formula_without_a_result_is_named_where_it_is_read() {
    // XlsxWriter saves 0 for every formula, and openpyxl saves nothing.
    let zeros = saved(&[("S", "id,qty,amt\n1,5,=B2*2")]);
    let with_result = |result: &str| {
        let result = |text: String| text.replace("</f><v>0</v>", &format!("</f>{result}"));
        rewritten(zeros.clone(), |_, text, out| out.write_all(result(text).as_bytes()).unwrap())
    };
    for bytes in [zeros.clone(), with_result("<v/>"), with_result("")] {
        sum("a.xlsx", &bytes, "").exits(1).says(&["C2", "formula", "save it again"]);
        assert_eq!(copy("a.xlsx", &bytes, "columns = ['qty']").exits(0).stdout, "qty\n5\n");
    }
    assert_eq!(rows(&sum("a.xlsx", with_result("<v>10</v>"), "").exits(0).stdout), ["1,10"]);
}

#[test]
fn titles_and_totals_are_skipped_as_in_text() {
    for total in ["0.3", "=SUM(B4:B5)"] {
        let bytes = saved(&[("S", &format!("Sales\n\nid,amt\n1,0.1\n2,0.2\nTotal,{total}"))]);
        let outcome = sum("a.xlsx", bytes, "").exits(0).says(&["lines 1 to 2", "line 6"]);
        assert_eq!(rows(&outcome.stdout), ["2,0.3"]);
    }
    sum("a.xlsx", saved(&[("S", "id,amt\n1,10\nTotal,11")]), "").exits(3).says(&["`footer`"]);
    copy("a.xlsx", saved(&[("S", "Tea,10\nBus,20")]), "").exits(1).says(&["`header = false`"]);
}

#[test]
fn a_merged_cell_is_filled_down() {
    let mut book = workbook(&[("S", "\nregion,id,amt\n,1,10\n,2,20\nSouth,3,5")]);
    let (sheet, plain) = (book.worksheet_from_index(0).unwrap(), Format::new());
    sheet.merge_range(0, 0, 0, 2, "Sales", &plain).unwrap();
    sheet.merge_range(2, 0, 3, 0, "North", &plain).unwrap();
    let outcome = copy("a.xlsx", book.save_to_buffer().unwrap(), "").exits(0);
    assert_eq!(outcome.stdout, "region,id,amt\nNorth,1,10\nNorth,2,20\nSouth,3,5\n");

    let mut book = workbook(&[("S", "id,amt\n1\n2")]);
    let sheet = book.worksheet_from_index(0).unwrap();
    sheet.merge_range(1, 1, 2, 1, "", &plain).unwrap().write(1, 1, 10).unwrap();
    let bytes = book.save_to_buffer().unwrap();
    sum("a.xlsx", &bytes, "").exits(1).says(&["B3", "merged", "`types`"]);
    assert_eq!(rows(&sum("a.xlsx", &bytes, "types.amt = 'integer'").exits(0).stdout), ["2,20"]);
}

#[test]
fn the_sheet_with_the_columns_is_read() {
    let data = ("Data", "id,amt\n1,10\n2,20");
    for cover in ["Sales report\n\nBy Jo", "", "Author,Jo\nYear,2026"] {
        let outcome = sum("a.xlsx", saved(&[("Cover", cover), data]), "").exits(0);
        assert_eq!(rows(&outcome.says(&["\"Data\""]).stdout), ["2,30"]);
    }
    let bytes = saved(&[("Cover", "Sales report\n\nBy Jo"), data, ("Users", "id,name\n1,Jo")]);
    assert_eq!(rows(&copy("a.xlsx", bytes, "").exits(0).stdout), ["1,10", "2,20"]);
}

#[test]
fn the_same_table_on_a_second_sheet_is_named_and_can_be_listed() {
    let (first, second) = ("id,amt\n1,10\nTotal,10", "February\n\namt,id\n20,2\n5,3");
    let bytes = saved(&[("Jan", first), ("Feb", second), ("Odd", "amt,fee\n1,2")]);
    sum("a.xlsx", &bytes, "").exits(1).says(&["`sheet = [\"Jan\", \"Feb\"]`"]);
    assert_eq!(rows(&sum("a.xlsx", &bytes, "sheet = 'feb'").exits(0).stdout), ["2,25"]);
    let both = copy("a.xlsx", &bytes, "sheet = ['Jan', 'Feb']").exits(0);
    assert_eq!(rows(&both.stdout), ["1,10", "2,20", "3,5"]);
    sum("a.xlsx", &bytes, "sheet = ['Jan', 'Odd']").exits(1).says(&[
        "\"Odd\"",
        "`id`",
        "`columns`",
    ]);
    let listed = sum("a.xlsx", &bytes, "sheet = ['Jan', 'Odd']\ncolumns = ['amt']").exits(0);
    assert_eq!(rows(&listed.stdout), ["2,11"]);

    let project = Project::new();
    project.write("a.xlsx", &bytes).write("b.csv", "id,n\n3,x\n");
    let args = ["join", "a.xlsx", "b.csv", "--on", "id", "--sheet", "Jan", "--sheet", "a=Feb"];
    assert_eq!(project.joinflow(&args).exits(0).stdout, "id,amt,n\n3,5,x\n");
}

#[test]
fn shared_text_past_the_limit_is_refused_before_it_is_loaded() {
    let unused = format!("<si><t>{}</t></si>", "x".repeat(1 << 20));
    let bytes = rewritten(saved(&[("S", "id,amt\n1,10")]), |name, text, out| {
        let (start, end) = text.split_at(text.rfind("</").unwrap());
        out.write_all(start.as_bytes()).unwrap();
        let count = if name.ends_with("sharedStrings.xml") { 2 } else { 0 };
        (0..count).for_each(|_| out.write_all(unused.as_bytes()).unwrap());
        out.write_all(end.as_bytes()).unwrap();
    });
    assert_eq!(rows(&sum("a.xlsx", &bytes, "").exits(0).stdout), ["1,10"]);

    // Packing so much takes too long, so the archive's directory only says that it is there.
    let name = b"xl/sharedStrings.xml";
    let (mut large, entry) = (bytes.clone(), bytes.windows(name.len()).rposition(|it| it == name));
    large[entry.unwrap() - 22..][..4].copy_from_slice(&1_400_000_000_u32.to_le_bytes());
    sum("a.xlsx", large, "").exits(1).says(&["shared text", "512"]);
}

#[test]
fn a_header_in_another_order_is_named_far_down_a_sheet() {
    let above = format!("id,amt\n{}", "1,1\n".repeat(100));
    let with = |below: &str| sum("a.xlsx", saved(&[("A", &format!("{above}{below}"))]), "");
    with("amt,id\n5,1").exits(1).says(&["line 102", "another order"]);
    assert_eq!(rows(&with("ID,Amt\n1,5").exits(0).stdout), ["101,105"]);
}
