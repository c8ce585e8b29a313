//! Tests that Parquet files give back their values, and that a damaged one is a fault.

use ::parquet::basic::Encoding;
use ::parquet::data_type::{ByteArray, ByteArrayType, Int32Type};
use ::parquet::file::properties::{WriterProperties, WriterVersion};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;

use super::*;

fn options() -> WriteOptions {
    WriteOptions { format: Format::Parquet, ..WriteOptions::default() }
}

fn show(bytes: &[u8]) -> String {
    read("a.parquet", bytes, &ReadOptions::default()).unwrap().show()
}

#[test]
fn each_type_comes_back() {
    let fields = one_of_each_type();
    let row = ["007", "-7", "1.5", "2.5", "true", "2026-01-31", "1969-12-31 23:59:59.25"];
    let bytes = write(&options(), &fields, &[typed(&fields, &[&row, &["∅"; 7]])]);
    let rows =
        "007|-7|1.500000000000000000|2.5|true|2026-01-31|1969-12-31 23:59:59.25 / ∅|∅|∅|∅|∅|∅|∅";
    assert!(show(&bytes).ends_with(rows), "{}", show(&bytes));
    assert_eq!(show(&write(&options(), &fields[..2], &[])), "text|integer");
}

#[test]
fn a_dictionary_gives_way_to_plain_pages() {
    let fields = [Type::Text, Type::Integer].map(|ty| Field::new(ty.name(), ty));
    let value = |row: i64| (row % 5 != 0).then_some(if row < 30_000 { row % 300 } else { row });
    let (mut encoder, mut assembler) =
        (Encoder::new(&options(), &fields), Assembler::new(&options(), &fields));
    for first in (0..50_000).step_by(2000) {
        let numbers: Column = (first..first + 2000).map(value).collect();
        let columns = vec![Column::Text(numbers.to_text(2000)), numbers];
        encoder.push(&Batch { rows: 2000, columns, ..Batch::default() }).unwrap();
    }
    let mut bytes = Vec::new();
    assembler.add(&mut encoder.take().unwrap().unwrap(), &mut bytes).unwrap();
    assembler.finish(&mut bytes).unwrap();
    let expected = (0..50_000).map(|row| vec![value(row).map(|it| it.to_string()); 2]);
    assert!(
        read("a.parquet", &bytes, &ReadOptions::default()).unwrap().rows.into_iter().eq(expected)
    );
}

/// Writes a column of text with any encoding and kind of page, and gives its cells too.
fn random_text(rng: &mut fastrand::Rng, most_rows: usize) -> (Vec<u8>, Vec<Option<String>>) {
    let (is_optional, most) = (rng.bool(), [1, 3, 300, 70_000][rng.usize(..4)]);
    let nulls = if is_optional { [0.0, 0.01, 0.5, 1.0][rng.usize(..4)] } else { 0.0 };
    let cell = |number: usize| format!("é,{number}").repeat(number % 7);
    let cells: Vec<_> = (0..rng.usize(1..most_rows))
        .map(|_| (rng.f64() >= nulls).then(|| cell(rng.usize(..most))))
        .collect();
    let properties = WriterProperties::builder()
        .set_writer_version(
            [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][rng.usize(..2)],
        )
        .set_encoding([Encoding::PLAIN, Encoding::DELTA_LENGTH_BYTE_ARRAY][rng.usize(..2)])
        .set_dictionary_enabled(rng.bool())
        .set_dictionary_page_size_limit(10_000)
        .set_write_batch_size(rng.usize(1..50))
        .set_data_page_row_count_limit([5, 700, 10_000][rng.usize(..3)]);
    let repetition = if is_optional { "optional" } else { "required" };
    let schema = parse_message_type(&format!("message m {{ {repetition} binary a (UTF8); }}"));
    let mut writer =
        SerializedFileWriter::new(Vec::new(), schema.unwrap().into(), properties.build().into())
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values = Vec::from_iter(cells.iter().flatten().map(|it| ByteArray::from(it.as_str())));
    let levels = Vec::from_iter(cells.iter().map(|it| i16::from(it.is_some())));
    let levels = is_optional.then_some(&levels[..]);
    column.typed::<ByteArrayType>().write_batch(&values, levels, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    (writer.into_inner().unwrap(), cells)
}

#[test]
fn text_comes_back_from_every_encoding_and_kind_of_page() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let (bytes, cells) = random_text(&mut rng, 4000);
        assert!(read("a.parquet", &bytes, &ReadOptions::default()).unwrap().rows.concat() == cells);
    }
}

#[test]
fn lists_maps_and_structs_become_json() {
    let schema = "message m {
        optional group l (LIST) { repeated group list { optional group element {
            optional int32 a; repeated int32 b; } } }
        required group m (MAP) { repeated group key_value { required int32 key; optional int32 value; } }
    }";
    // Values, definition levels and repetition levels.
    let leaves: [(&[i32], &[i16], &[i16]); 4] = [
        (&[1], &[4, 2, 3, 1, 0], &[0, 1, 1, 0, 0]),
        (&[2, 3], &[4, 4, 2, 3, 1, 0], &[0, 2, 1, 1, 0, 0]),
        (&[4, 5, 6], &[1, 1, 0, 1], &[0, 1, 0, 0]),
        (&[7, 8], &[2, 1, 0, 2], &[0, 1, 0, 0]),
    ];
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for (values, definitions, repetitions) in leaves {
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<Int32Type>()
            .write_batch(values, Some(definitions), Some(repetitions))
            .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    assert_eq!(
        show(&writer.into_inner().unwrap()),
        r#"l|m / [{"a":1,"b":[2,3]},null,{"a":null,"b":[]}]|{"4":7,"5":null} / []|{} / ∅|{"6":8}"#
    );
}

#[test]
fn damage_anywhere_is_a_fault_and_never_a_panic() {
    let fields = one_of_each_type();
    let row: &[&str] = &["abc", "1", "1.5", "2.5", "true", "2026-01-31", "2026-01-31 10:00"];
    let options = WriteOptions { compression: Compression::Uncompressed, ..options() };
    let sound = write(&options, &fields, &[typed(&fields, &[row, row, &["∅"; 7], row])]);
    let want = |field: Field| match field.ty {
        Type::Text => WantedColumn::Column { name: field.name, read_as: None },
        ty => WantedColumn::Typed { name: field.name, ty },
    };
    let wanted: Vec<_> = fields.into_iter().map(want).collect();
    assert!(faults_of_damage(&sound, &wanted) > sound.len() / 4);
    let mut rng = fastrand::Rng::with_seed(2);
    let wanted = [WantedColumn::Column { name: "a".into(), read_as: None }];
    for _ in 0..16 {
        assert!(faults_of_damage(&random_text(&mut rng, 20).0, &wanted) > 0);
    }
}

/// Damages each byte in turn, and counts the files that cannot be read.
fn faults_of_damage(sound: &[u8], wanted: &[WantedColumn]) -> usize {
    let (options, mut faults) = (ReadOptions::default(), 0);
    for at in 0..sound.len() {
        let mut bytes = sound.to_vec();
        bytes[at] ^= 0x55;
        let input: Arc<dyn Input> = Arc::new(bytes);
        let file =
            File { input: &input, name: "a.parquet", size: sound.len() as u64, options: &options };
        let reader = survey(&file, Resume::default()).and_then(|it| it.bind(&file, wanted, 0));
        let read_all = |reader: Arc<crate::format::Reader>| {
            for piece in 0..reader.pieces() {
                (0..wanted.len()).for_each(|column| _ = reader.bounds(piece, column));
                let mut cursor = reader.open(piece, Some(input.clone()));
                while cursor.next_rows()?.is_some() {}
            }
            Ok(())
        };
        faults += usize::from(reader.map(Arc::new).and_then(read_all).is_err());
    }
    faults
}
