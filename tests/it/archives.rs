//! Packed files, zip archives, and files whose names do not say what they are.

use std::io::{Cursor, Write};

use zip::CompressionMethod::{self, Deflated, Stored};

use crate::reading::{copy, gzip, rejected, run, total};
use crate::support::{Project, finish, rows, table};

const A: &str = "id,amt\n1,10\n2,20\n";

/// `printf 'id,amt\n1,10\n2,20\n' | xz --check=crc32`
const A_XZ: &[u8] =
    b"\xfd\x37\x7a\x58\x5a\x00\x00\x01\x69\x22\xde\x36\x02\x00\x21\x01\x16\x00\x00\x00\
    \x74\x2f\xe5\xa3\x01\x00\x10\x69\x64\x2c\x61\x6d\x74\x0a\x31\x2c\x31\x30\x0a\x32\
    \x2c\x32\x30\x0a\x00\x00\x00\x00\x71\x1a\x00\xec\x00\x01\x25\x11\x3e\x45\xc5\xa2\
    \x90\x42\x99\x0d\x01\x00\x00\x00\x00\x01\x59\x5a";

fn zip(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        archive.start_file(*name, options).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn bzip2(text: &str) -> Vec<u8> {
    let mut packed = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

/// As from a pipe, the frame declares its window and no size.
fn long_zstd(text: &[u8], times: usize) -> Vec<u8> {
    let mut packed = zstd::Encoder::new(Vec::new(), 1).unwrap();
    packed.window_log(10).unwrap();
    (0..times).for_each(|_| packed.write_all(text).unwrap());
    let mut bytes = packed.finish().unwrap();
    // A window of 2^30 bytes is declared afterwards, which spares the test that memory.
    bytes[5] = 20 << 3;
    bytes
}

/// `A` in the format of this extension.
fn converted(extension: &str) -> Vec<u8> {
    let project = Project::new();
    let sink = format!("sink.o = {{ input = 's', path = 'o.{extension}' }}");
    project.write("a.csv", A).run(&format!("source.s.path = 'a.csv'\n{sink}"), &[]).exits(0);
    std::fs::read(project.path(&format!("o.{extension}"))).unwrap()
}

#[test]
fn every_packing_and_every_nameless_format_is_read() {
    let (parquet, jsonl) = (converted("parquet"), String::from_utf8(converted("jsonl")).unwrap());
    for (name, content) in [
        ("a.csv.bz2", [bzip2(A), vec![0; 512]].concat()),
        ("a.csv.bz2", [bzip2("id,amt\n1,"), bzip2("10\n2,20\n")].concat()),
        ("a.jsonl.bz2", bzip2(&jsonl)),
        ("a.csv.xz", A_XZ.to_vec()),
        ("a.csv.gz", [gzip(A), vec![0; 70_000]].concat()),
        ("a.csv.gz", [gzip("id,amt\n1,10\n"), vec![0; 9], gzip("2,20\n")].concat()),
        ("a.csv.zst", long_zstd(A.as_bytes(), 1)),
        ("a.zip", zip(Deflated, &[("a.csv", A.as_bytes())])),
        ("a.zip", zip(Stored, &[("x/a.csv.gz", &gzip(A))])),
        ("a.zip", zip(Deflated, &[("a.csv.gz", &gzip(A))])),
        ("a.zip", zip(Deflated, &[("a.parquet", &parquet)])),
        ("a.zip", zip(Stored, &[("a.xlsx", &converted("xlsx"))])),
        ("part-00000", parquet.clone()),
        ("part-00000", jsonl.clone().into()),
        ("part-00000", converted("json")),
        ("part-00000", converted("xlsx")),
        ("part-00000.gz", gzip(&jsonl)),
        ("part-00000", A.into()),
        ("a.csv", parquet),
    ] {
        let (_, outcome) = total(&[(name, &content)], &["--memory", "128MiB"]);
        assert_eq!(
            (outcome.code, rows(&outcome.stdout)),
            (Some(0), vec!["2,30".into()]),
            "{name}: {outcome:?}"
        );
    }
    for text in ["PAR1,BZh1\n1,2\n", "BZh1,b\n1,2\n", "[a],{b}\n1,2\n"] {
        assert_eq!(copy("part-00000", text, "").exits(0).stdout, text);
    }
}

#[test]
fn standard_input_may_be_json_lines() {
    let project = Project::new();
    project.write("a", "{\"id\":1,\"x\":2}\n").write("b.csv", A);
    let mut command = project.command(&["join", "-", "b.csv", "--on", "id"]);
    let outcome = finish(command.stdin(std::fs::File::open(project.path("a")).unwrap()));
    assert_eq!(outcome.exits(0).stdout, "id,x,amt\n1,2,10\n");
}

#[test]
fn what_cannot_be_read_is_named_for_what_it_is() {
    let tar = [&b"a.csv"[..], &[0; 252], b"ustar\0", &[0; 300]].concat();
    let lone = zip(Stored, &[("a.csv", A.as_bytes())]);
    let mut flipped = lone.clone();
    flipped[lone.windows(4).position(|cell| cell == b"2,20").unwrap()] = b'3';
    for (name, content, phrase) in [
        ("a.csv.lz4", b"\x04\x22\x4d\x18\x64\x40\xa7\0".to_vec(), "LZ4"),
        ("a.tar.gz", gzip(str::from_utf8(&tar).unwrap()), "a tar archive"),
        ("part-00000", b"Obj\x01\x04\0".to_vec(), "an Avro file"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0".to_vec(), ".xls workbook"),
        ("a.ods", zip(Stored, &[("mimetype", b"x"), ("content.xml", b"x")]), "OpenDocument"),
        ("a.zip", zip(Deflated, &[("b.zip", &lone)]), "an archive inside an archive"),
        ("a.zip", zip(Deflated, &[("x.csv", b"id,amt\n\xe9,1\n")]), "member x.csv: line 2"),
        ("a.zip", lone[..lone.len() - 9].to_vec(), "damaged or cut short"),
        ("a.zip", flipped, "checksum"),
        ("a.csv.bz2", bzip2(A)[..30].to_vec(), "damaged or cut short"),
        ("a.csv.xz", A_XZ[..A_XZ.len() - 13].to_vec(), "damaged or cut short"),
        ("a.csv.gz", [gzip(A), b"\0\0junk and more junk".to_vec()].concat(), "damaged"),
    ] {
        total(&[(name, &content)], &[]).1.exits(1).says(&[name, phrase]);
    }
}

#[test]
fn a_window_that_would_outgrow_the_memory_is_named() {
    let line = format!("1,{}\n", "a".repeat(1 << 20));
    let (_, outcome) = run(
        &[("a.csv.zst", &long_zstd(line.as_bytes(), 130))],
        "header = false",
        "",
        &["--memory", "128MiB"],
    );
    outcome.exits(1).says(&["a window of over 128", "--memory"]);
}

#[test]
fn the_members_of_a_zip_are_one_table() {
    let members: [(&str, &[u8]); 6] = [
        ("city=Rome/b.tsv", b"amt\tid\n5\t3\nbad\n"),
        ("city=Oslo/a.csv", A.as_bytes()),
        ("city=Oslo/empty.csv", b""),
        ("README.txt", b"Exported on Monday\n"),
        ("__MACOSX/._a.csv", b"\0\x05"),
        (".DS_Store", b"\0\0"),
    ];
    let (project, outcome) = run(&[("a.zip", &zip(Deflated, &members))], "", "", &[]);
    assert!(outcome.stdout.starts_with("id,amt,city\n"), "{outcome:?}");
    assert_eq!(rows(&outcome.exits(3).stdout), ["1,10,Oslo", "2,20,Oslo", "3,5,Rome"]);
    assert_eq!(rejected(&project), [(6, "bad".into())]);
}

#[test]
fn members_that_are_different_tables_are_named_and_can_be_chosen() {
    let archive =
        zip(Deflated, &[("x/orders.csv", A.as_bytes()), ("x/users.csv", b"id,name\n1,Ada\n")]);
    copy("a.zip", &archive, "").exits(1).says(&["x/orders.csv and x/users.csv", "`members`"]);
    copy("a.zip", &archive, "members = 'sales*'").exits(1).says(&["none of its members"]);
    assert_eq!(copy("a.zip", &archive, "members = 'orders*'").exits(0).stdout, A);
    let project = Project::new();
    project.write("a.zip", archive).write("b.csv", A);
    let outcome =
        project.joinflow(&["join", "a.zip", "b.csv", "--on", "id", "--members", "users.csv"]);
    assert_eq!(rows(&outcome.exits(0).stdout), ["1,Ada,10"]);
}

const WATCHED: &str = "source.s = { path = 'in', settle = '0s' }
aggregate.a = { input = 's', select = ['count(*)', 'sum(amt)'] }
sink.o = { input = 'a', path = 'o.csv' }";

#[test]
fn a_zip_that_is_sent_again_adds_only_what_is_new() {
    let (project, more) = (Project::new(), format!("{A}3,5\n"));
    let pair = [("a.csv", &b"id,amt\n7,100\n"[..]), ("b.csv", b"id,amt\n8,100\n")];
    project.write("t.toml", WATCHED).write("in/a.zip", zip(Deflated, &[("a.csv", A.as_bytes())]));
    project.write("in/b.zip", zip(Stored, &pair)).once(&[]).exits(0);
    project.move_in("in/a.zip", zip(Deflated, &[("a.csv", more.as_bytes())]));
    project.move_in("in/b.zip", zip(Deflated, &pair)).once(&[]).exits(0);
    assert_eq!(project.rows("o.csv"), ["5,235"]);
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_shares_out_the_members_of_a_zip() {
    let large = table("id,amt", 150_000, |row| format!("{row:09},1"));
    let members = [
        ("a.csv", large.as_bytes()),
        ("b.parquet", &converted("parquet")),
        ("c.csv", b"amt,id\n5,1\n"),
    ];
    let project = Project::new();
    project.write("t.toml", WATCHED).write("in/a.zip", zip(Stored, &members));
    project.write("in/b.zip", zip(Deflated, &members[1..])).write("in/c", converted("jsonl"));
    project.on_cluster(2, &["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("o.csv"), ["150008,150100"]);
}

#[test]
fn a_file_that_is_packed_in_its_place_is_not_read_again() {
    let packings = [("a.csv.bz2", bzip2(A)), ("a.csv.xz", A_XZ.to_vec())];
    for (name, content) in
        packings.into_iter().chain([("a.zip", zip(Deflated, &[("a.csv", A.as_bytes())]))])
    {
        let project = Project::new();
        project.write("t.toml", WATCHED).write("in/a.csv", A).once(&[]).exits(0);
        std::fs::remove_file(project.write(&format!("in/{name}"), content).path("in/a.csv"))
            .unwrap();
        project.once(&[]).exits(0);
        assert_eq!(project.rows("o.csv"), ["2,30"], "{name}");
    }
}

#[test]
fn a_key_that_is_renamed_between_members_is_named() {
    let with = |second| zip(Deflated, &[("a.jsonl", b"{\"id\":1,\"amt\":1}"), ("b.jsonl", second)]);
    total(&[("a.zip", &with(b"{\"id\":2,\"amount\":1}"))], &[]).1.exits(1).says(&["`amount`"]);
    assert_eq!(rows(&total(&[("a.zip", &with(b"{\"id\":2}"))], &[]).1.exits(0).stdout), ["2,1"]);
}

#[test]
fn parquet_members_are_read_and_each_report_loses_its_totals() {
    let (project, typed) = (Project::new(), "source.s = { path = 'a.csv', types.amt = 'integer' }");
    project
        .write("a.csv", A)
        .run(&format!("{typed}\nsink.o = {{ input = 's', path = 'a.parquet' }}"), &[])
        .exits(0);
    let parquet = std::fs::read(project.path("a.parquet")).unwrap();
    let sum = "[aggregate.last]\ninput = 's'\nselect = ['sum(amt)', 'count(*)']";
    for members in [&[("a.parquet", &parquet[..])][..], &[("k=1/a", &parquet), ("k=2/a", &parquet)]]
    {
        let (_, outcome) = run(&[("a.zip", &zip(Deflated, members))], "", sum, &[]);
        assert_eq!(
            rows(&outcome.exits(0).stdout),
            [format!("{},{}", 30 * members.len(), 2 * members.len())]
        );
    }
    let report = format!("{A}Total,30\n");
    let archive = zip(Deflated, &[("a.csv", report.as_bytes()), ("b.csv", report.as_bytes())]);
    assert_eq!(rows(&total(&[("a.zip", &archive)], &[]).1.exits(0).stdout), ["4,60"]);
}

#[test]
fn a_repeated_header_in_a_later_member_is_logged_with_its_line() {
    let archive = zip(Deflated, &[("a.csv", A.as_bytes()), ("b.csv", A.repeat(2).as_bytes())]);
    let outcome = total(&[("a.zip", &archive)], &[]).1.exits(0).says(&["skipped line 7 "]);
    assert_eq!(rows(&outcome.stdout), ["6,90"]);
}
