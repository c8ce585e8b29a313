//! Any text as a query: it is planned for `run` and for `watch`, or refused as a mistake.
//!
//! A byte above 127 stands for a piece of SQL, so that random input gets past the parser.

#![no_main]

use joinflow::{Error, Mode, Settings, Topology};

const PIECES: &str = "SELECT;SELECT * FROM a;FROM a;FROM b;WHERE;GROUP BY;ALL;HAVING;QUALIFY;ORDER BY;\
    LIMIT 1;OFFSET 1;DISTINCT;DISTINCT ON (k);WITH w AS;JOIN b;LEFT;FULL;SEMI;ANTI;ASOF;ON;USING (k);\
    UNION;EXCEPT;INTERSECT;ROLLUP;GROUPING SETS;EXISTS;IN;NOT;AND;OR;IS NULL;a.k;b.k;a.k = b.k;x;t;\
    sum(x);count(*);median(x);rank();lag(x);OVER;PARTITION BY;ROWS;RANGE;1 PRECEDING;FILTER;\
    CASE WHEN;THEN;END;INTERVAL 1 DAY;VALUES;(SELECT;AS;NULL;::DATE;EXCLUDE";

// These sources have their columns, and need no file.
const SOURCES: &str = "source.a = { path = 'a', columns = ['k', 'x', 't'] }
    source.b = { path = 'b', columns = ['k', 'y'], types = { k = 'integer' } }
    sink.out = { input = 'q', path = 'out.csv' }";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let pieces: Vec<&str> = PIECES.split(';').collect();
    let piece = |&byte: &u8| match byte {
        128.. => format!(" {} ", pieces[usize::from(byte) % pieces.len()]),
        _ => char::from(byte).to_string(),
    };
    // A JSON string is also a TOML string.
    let sql = serde_json::Value::from(String::from_iter(data.iter().map(piece)));
    let topology = Topology::from_text(&format!("{SOURCES}\nquery.q.sql = {sql}"), "absent");
    for mode in [Mode::Run, Mode::Watch] {
        let checked = joinflow::check(&topology, &Settings::default(), mode);
        if let Err(error @ Error::Panic { .. }) = checked {
            panic!("{error}");
        }
    }
});
