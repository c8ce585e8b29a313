//! Tests that every form of JSON gives the same rows, with `serde_json` as the judge of syntax.

use serde_json::Value;

use super::*;

fn show(name: &str, text: &str) -> String {
    let outcome = read(name, text.as_bytes(), &ReadOptions::default());
    outcome.map_or_else(|fault| fault.to_string(), |outcome| outcome.show())
}

#[test]
fn every_form_gives_the_same_rows() {
    let (first, second) = (r#"{"id":1.50,"u":{"a":[1,"x y"]}}"#, r#"{"s":"\u00e9\n","ID":null}"#);
    let pretty = "{\n \"id\": 1.50,\n \"u\": {\n  \"a\": [1, \"x y\"]\n }\n}";
    for text in [
        format!("{first}\n{second}"),
        format!("\u{feff}\r\n {first} \r\n\r\n{second}\r\n"),
        format!("[{first},{second}]"),
        format!("\n[\n{pretty} ,\n{second}\n]\n"),
        format!("{pretty}\n{second}\n"),
    ] {
        for name in ["a.json", "a.jsonl"] {
            assert_eq!(
                show(name, &text),
                "id|u|s / 1.50|{\"a\":[1,\"x y\"]}|∅ / ∅|∅|é\n",
                "{text}"
            );
        }
    }
    assert_eq!(show("a.jsonl", r#"{"id":1,"ID":2}"#), "id|ID_2 / 1|2");
    assert_eq!(show("a.json", "[ ]"), "");
    assert_eq!(show("a.json", r#"[{"a":NaN,"b":-Infinity}]"#), "a|b / NaN|-Infinity");
}

#[test]
fn an_array_must_be_whole() {
    for text in ["[", "[{\"a\":1}", "[{\"a\":1},{\"a\":tr", "[{\"a\":1},\n{\"a\" 2}]", "[{}]]"] {
        assert!(show("a.json", text).contains("not valid JSON"), "{text}");
    }
    assert!(show("a.json", "[{\"a\":1},\n{\"a\" 2}]").starts_with("line 2"));
}

#[test]
fn a_long_array_is_read_at_every_piece_size() {
    let element = |id: usize| {
        if id % 7 == 3 { format!("{id}") } else { format!(r#"{{"id":{id},"t":"\u00e9"}}"#) }
    };
    let text = format!("[{}]", (0..300).map(element).collect::<Vec<_>>().join(", "));
    for record_bytes in 25..80 {
        let limits = Limits { record_bytes, ..Limits::default() };
        let outcome =
            read("a.json", text.as_bytes(), &ReadOptions { limits, ..ReadOptions::default() })
                .unwrap();
        let ids =
            outcome.rows.iter().map(|row| row[0].as_ref().unwrap().parse::<u64>().unwrap() + 1);
        assert!(ids.eq(outcome.lines.iter().copied()));
        assert_eq!((outcome.rows.len(), outcome.bad.len()), (257, 43));
    }
}

#[test]
fn a_line_is_a_row_exactly_when_serde_json_takes_it() {
    let values = [
        r#""a,\"b""#,
        "-1.5e3",
        "0",
        "true",
        "null",
        r#"[1, {"k": [], "l": {}}]"#,
        r#""é""#,
        "123456789012",
    ];
    let noise = ["", "", "", "", " ", ",", "\"", "\\", "}", "]", "0", "e", "\t", ":"];
    let mut rng = fastrand::Rng::with_seed(4);
    let mut line = || {
        let member = |key| format!(r#""{key}":{}"#, values[rng.usize(..values.len())]);
        let mut line = format!("{{{}}}", ["a", "b"].map(member).join(","));
        let at = line.floor_char_boundary(rng.usize(5..line.len()));
        line.insert_str(at, noise[rng.usize(..noise.len())]);
        line
    };
    let lines: Vec<_> = (0..3000).map(|_| line()).collect();
    let outcome = read("a.jsonl", lines.join("\n").as_bytes(), &ReadOptions::default()).unwrap();
    let is_json = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let good = (1..=3000).filter(|&line| is_json(&lines[line as usize - 1]));
    assert_eq!(outcome.lines, good.collect::<Vec<_>>());
    for (row, line) in outcome.rows.iter().zip(&outcome.lines) {
        let Ok(object) = serde_json::from_str::<Value>(&lines[*line as usize - 1]) else {
            continue;
        };
        let cell = match &object["a"] {
            Value::String(_) => row[0].clone().map(Value::String),
            _ => row[0].as_ref().map(|cell| serde_json::from_str(cell).unwrap()),
        };
        assert_eq!(cell.unwrap_or_default(), object["a"]);
    }
}
