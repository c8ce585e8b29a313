//! Seeded topologies and files, run by joinflow and by a model made of nested loops.
//!
//! Every edge has the columns `id,a,b,t,v`, so any node can feed any other. `a` and `b` are keys,
//! `t` is a time and `v` a value.

mod case;
mod corrections;
mod draw;
mod join;
mod nodes;
mod rebuild;
mod summary;
mod tests;

/// Where files are corrected, the first word of a position is a file's rank times this, plus a line.
const LINES_PER_FILE: u64 = 1 << 20;

/// Ranks rows: an input line's number, followed by those of the rows that it was joined to.
type Position = Vec<u64>;

#[derive(Clone, Debug, Default)]
struct Row {
    id: String,
    a: Option<String>,
    b: Option<String>,
    t: Option<i64>,
    v: Option<i64>,
    position: Position,
}

impl Row {
    const HEADER: &str = "id,a,b,t,v";

    fn line(&self) -> String {
        let text = |cell: &Option<String>| cell.clone().unwrap_or_default();
        let number = |cell: Option<i64>| cell.map(|it| it.to_string()).unwrap_or_default();
        [self.id.clone(), text(&self.a), text(&self.b), number(self.t), number(self.v)].join(",")
    }
}

#[derive(Clone, Copy, Debug)]
enum Key {
    Single,
    Composite,
    Expression,
    Number,
}

impl Key {
    const ALL: [Self; 4] = [Self::Single, Self::Composite, Self::Expression, Self::Number];

    fn toml(self) -> &'static str {
        match self {
            Self::Single => r#""a""#,
            Self::Composite => r#"["a", "b"]"#,
            Self::Expression => r#""a || upper(b)""#,
            Self::Number => r#""CAST(a AS INTEGER)""#,
        }
    }

    fn of(self, row: &Row) -> Option<String> {
        let a = row.a.as_deref()?;
        Some(match self {
            Self::Single => a.trim().to_owned(),
            Self::Composite => format!("{},{}", a.trim(), row.b.as_ref()?),
            Self::Expression => a.trim_start().to_owned() + &row.b.as_ref()?.to_uppercase(),
            Self::Number => a.trim().trim_start_matches('0').to_owned(),
        })
    }
}

/// What ends with a round. `watch` gets this as `wait` and `keep` of an hour, or of no time at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Expiry {
    Nothing,
    Wait,
    WaitAndKeep,
    /// The only round of a `run`.
    Input,
}

impl Expiry {
    /// However short its time, a row outlasts the commit that brought it.
    fn of_row(self, is_new: bool) -> Self {
        if is_new && self != Self::Input { Self::Nothing } else { self }
    }

    fn wait(self) -> &'static str {
        if self == Self::Nothing { "1h" } else { "0s" }
    }

    fn keep(self) -> &'static str {
        if self >= Self::WaitAndKeep { "0s" } else { "2h" }
    }
}
