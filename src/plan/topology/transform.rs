//! Reads `[join.NAME]`, `[map.NAME]`, `[aggregate.NAME]` and `[distinct.NAME]`. Expressions stay
//! text until they are bound, so only the keys and their combinations are checked here.

use toml::de::DeValue;

use super::key_reader::{KeyReader, Located, Value, ValueForm};
use super::values;
use crate::data::{Cell, Decimal, Micros, Style};
use crate::ops::shared::keys::Spaces;
use crate::ops::stateful::join::{JoinKind, Match};
use crate::ops::stateless::pick::Pick;
use crate::plan::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Auto,
    Shuffle,
    Broadcast,
}

#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Time(Micros),
    Number(Decimal),
}

#[derive(Clone, Debug)]
pub struct Join {
    /// The left side comes first, here and in `times`. Without keys, every pair is a candidate.
    pub keys: [Vec<Located<String>>; 2],
    /// A null in a key matches a null.
    pub is_null_safe: bool,
    /// In `watch`, the output always equals that of `run`, whatever `matching` is. Only a query sets this.
    pub is_exact: bool,
    pub spaces: Spaces,
    pub kind: JoinKind,
    pub matching: Option<Match>,
    pub times: Option<[Located<String>; 2]>,
    pub tolerance: Option<Located<Tolerance>>,
    pub condition: Option<Located<String>>,
    /// With `once`, the pairs that sort first by these keys are made first.
    pub prefer: Vec<Located<String>>,
    pub wait: Option<Micros>,
    pub keep: Option<Micros>,
    pub strategy: Strategy,
    pub select: Vec<Located<String>>,
}

pub const KINDS: [(&str, JoinKind); 6] = [
    ("inner", JoinKind::Inner),
    ("left", JoinKind::Left),
    ("right", JoinKind::Right),
    ("full", JoinKind::Full),
    ("semi", JoinKind::Semi),
    ("anti", JoinKind::Anti),
];

pub const MATCHES: [(&str, Match); 4] =
    [("all", Match::All), ("latest", Match::Latest), ("once", Match::Once), ("asof", Match::Asof)];

impl Join {
    pub fn read(table: &mut KeyReader) -> Self {
        let strategies = [
            ("auto", Strategy::Auto),
            ("shuffle", Strategy::Shuffle),
            ("broadcast", Strategy::Broadcast),
        ];
        let times = (table.text("left_time"), table.text("right_time"));
        let join = Self {
            keys: keys(table),
            is_exact: false,
            is_null_safe: table.flag("null_safe").unwrap_or(false),
            spaces: spaces(table),
            kind: table.choice("kind", &KINDS).unwrap_or(JoinKind::Inner),
            matching: table.choice("match", &MATCHES),
            times: times.0.zip(times.1).map(<[_; 2]>::from),
            tolerance: table.read("tolerance", ValueForm::TextOrNumber, tolerance),
            condition: table.text("condition"),
            prefer: table.filled_list("prefer"),
            wait: table.duration("wait"),
            keep: table.duration("keep"),
            strategy: table.choice("strategy", &strategies).unwrap_or(Strategy::Auto),
            select: table.filled_list("select"),
        };
        join.check(table);
        join
    }

    fn check(&self, table: &mut KeyReader) {
        let is_misspelt = self.matching.is_none() && table.has("match");
        if self.matching == Some(Match::Asof) {
            table.require("left_time", r#""ordered_at""#);
            table.require("right_time", r#""valid_from""#);
        } else {
            for key in ["left_time", "right_time", "tolerance"] {
                let message = format!("`{key}` belongs to an as-of join");
                table.refuse_if(
                    !is_misspelt,
                    key,
                    &message,
                    r#"add `match = "asof"`, or remove it"#,
                );
            }
        }
        table.refuse_if(
            !is_misspelt && self.matching != Some(Match::Once),
            "prefer",
            "`prefer` chooses among the candidates of a one-to-one join",
            r#"set `match = "once"`, or remove it"#,
        );
        table.refuse_if(
            self.kind.emits_unmatched_right()
                && matches!(self.matching, Some(Match::Latest | Match::Asof)),
            "kind",
            "a right or full join needs `match = \"all\"` or `\"once\"`",
            "with `latest` and `asof`, the right side is only looked up",
        );
        table.refuse_if(
            self.matching == Some(Match::Once) && self.strategy == Strategy::Broadcast,
            "strategy",
            "`match = \"once\"` cannot be broadcast",
            "one reducer must see all the rows of a key to pair them in order; remove `strategy`",
        );
    }
}

fn keys(table: &mut KeyReader) -> [Vec<Located<String>>; 2] {
    let mut on = table.list("on");
    let sides = [table.filled_list("left_on"), table.filled_list("right_on")];
    table.require_unless("on", &["left_on", "right_on"], r#""user_id""#);
    if !table.has("left_on") && !table.has("right_on") {
        // A comparison is a valid expression, but as a key it would join the rows on true and
        // false.
        let is_comparison =
            |key: &mut Located<String>| key.contains('=') && !key.contains(['(', '"', '\'']);
        for key in on.extract_if(.., is_comparison) {
            let problem = Problem::at(&key.span, "`on` takes a key, not a comparison");
            table.report(
                problem.help(r#"for two names, write `left_on = "user_id"` and `right_on = "id"`"#),
            );
        }
        return [on.clone(), on];
    }
    table.refuse_if(
        true,
        "on",
        "`on` cannot stand beside `left_on` and `right_on`",
        "keep one or the other",
    );
    table.require("left_on", r#""user_id""#);
    table.require("right_on", r#""id""#);
    let [left, right] = [sides[0].len(), sides[1].len()];
    let message = format!("`left_on` has {left} entries, but `right_on` has {right}");
    table.refuse_if(
        left != right && left > 0 && right > 0,
        "right_on",
        &message,
        "they are compared in pairs",
    );
    sides
}

pub fn spaces(table: &mut KeyReader) -> Spaces {
    if table.flag("trim_keys") == Some(false) { Spaces::Kept } else { Spaces::Trimmed }
}

fn tolerance(value: Value) -> Result<Tolerance, String> {
    let digits = match value.get_ref() {
        DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
        DeValue::Float(number) => number.as_str(),
        other => return values::duration(other.as_str().unwrap_or_default()).map(Tolerance::Time),
    };
    Decimal::parse(Cell { bytes: digits.as_bytes(), style: Style::Plain })
        .filter(|number| *number >= Decimal::from(0))
        .map(Tolerance::Number)
        .ok_or("write a duration, or a number that is not negative".into())
}

#[derive(Clone, Debug)]
pub struct Map {
    pub filter: Option<Located<String>>,
    pub select: Vec<Located<String>>,
    pub mapper: Option<Located<String>>,
}

impl Map {
    pub fn read(table: &mut KeyReader) -> Self {
        Self {
            filter: table.text("where"),
            select: table.filled_list("select"),
            mapper: table.code("mapper"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub group_by: Vec<Located<String>>,
    pub spaces: Spaces,
    pub select: Vec<Located<String>>,
    pub having: Option<Located<String>>,
    pub keep: Option<Micros>,
    pub reducer: Option<Located<String>>,
    pub combiner: Option<Located<String>>,
    pub partitioner: Option<Located<String>>,
}

impl Aggregate {
    pub fn read(table: &mut KeyReader) -> Self {
        let group_by = table.list("group_by");
        let select =
            if group_by.is_empty() { table.filled_list("select") } else { table.list("select") };
        let aggregate = Self {
            group_by,
            spaces: spaces(table),
            select,
            having: table.text("having"),
            keep: table.duration("keep"),
            reducer: table.code("reducer"),
            combiner: table.code("combiner"),
            partitioner: table.code("partitioner"),
        };
        let (has_groups, has_reducer) = (!aggregate.group_by.is_empty(), table.has("reducer"));
        let is_empty_list = table.has("group_by") && !has_groups;
        let others = if is_empty_list { &["reducer"][..] } else { &["group_by", "reducer"] };
        table.require_unless("select", others, r#"["count(*) AS n"]"#);
        for (applies, key, message, help) in [
            (has_reducer, "having", "`having` cannot test a reducer's rows", "use a map after it"),
            (
                !has_reducer,
                "combiner",
                "`combiner` needs a `reducer`",
                "aggregates in `select` have their own",
            ),
            (
                !has_groups,
                "partitioner",
                "`partitioner` needs `group_by`",
                "one group has one worker",
            ),
        ] {
            table.refuse_if(applies, key, message, help);
        }
        aggregate
    }
}

#[derive(Clone, Debug)]
pub struct Distinct {
    pub on: Vec<Located<String>>,
    pub pick: Pick,
    pub keep: Option<Micros>,
}

const PICKS: [(&str, Pick); 3] =
    [("first", Pick::First), ("last", Pick::Last), ("last_file", Pick::LastFile)];

impl Distinct {
    pub fn read(table: &mut KeyReader) -> Self {
        let distinct = Self {
            on: table.filled_list("on"),
            pick: table.choice("pick", &PICKS).unwrap_or(Pick::First),
            keep: table.duration("keep"),
        };
        table.require("on", r#""event_id""#);
        distinct
    }
}
