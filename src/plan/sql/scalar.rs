//! A scalar expression whose names have been resolved to columns.
//!
//! The planner understands only what its rewrites need: logic, comparisons and nulls. Anything else
//! is kept as SQL around its operands, and the engine's own binder gives it a meaning. So a query and
//! a topology have the same functions.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::error::Place;

/// Identifies a column among all those of one query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub usize);

pub type ColumnSet = BTreeSet<ColumnId>;

#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    pub op: Op,
    pub args: Vec<Scalar>,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Column(ColumnId),
    /// The literal is kept as SQL.
    Literal(Rc<str>),
    And,
    Or,
    Not,
    IsNull,
    NotDistinct,
    /// A comparison, or an operator of arithmetic or text. A null on either side gives null.
    Infix(&'static str),
    /// A path into the JSON of a column, such as `.items[0]`.
    Path(Rc<str>),
    Template(Rc<Template>),
}

/// Any other syntax, such as a call or a `CASE`.
#[derive(Debug, PartialEq)]
pub struct Template {
    /// The operands stand between these pieces of SQL.
    pub pieces: Vec<String>,
    /// The template starts with an operand, as `LIKE` does, so it needs brackets inside an operator.
    pub is_open: bool,
    /// The result is null whenever the first operand is.
    pub is_strict: bool,
}

impl From<ColumnId> for Scalar {
    fn from(id: ColumnId) -> Self {
        Self::new(Op::Column(id), Vec::new())
    }
}

impl std::ops::Not for Scalar {
    type Output = Self;

    fn not(mut self) -> Self {
        match self.op {
            Op::Not => self.args.remove(0),
            _ => Self::new(Op::Not, vec![self]),
        }
    }
}

impl Scalar {
    pub fn new(op: Op, args: Vec<Self>) -> Self {
        Self { place: args.iter().fold(Place::NONE, |all, arg| all.and(arg.place)), op, args }
    }

    pub fn at(self, place: impl Into<Place>) -> Self {
        Self { place: self.place.and(place.into()), ..self }
    }

    pub fn literal(sql: impl ToString) -> Self {
        Self::new(Op::Literal(sql.to_string().into()), Vec::new())
    }

    pub fn null() -> Self {
        Self::literal("NULL")
    }

    /// Each `{}` of `sql` stands for one of `args`.
    pub fn template(sql: &str, args: impl Into<Vec<Self>>) -> Self {
        let pieces = sql.split("{}").map(str::to_owned).collect();
        let template = Template { pieces, is_open: sql.starts_with("{}"), is_strict: false };
        Self::new(Op::Template(template.into()), args.into())
    }

    pub fn infix(self, operator: &'static str, other: impl Into<Self>) -> Self {
        Self::new(Op::Infix(operator), vec![self, other.into()])
    }

    pub fn not_distinct(self, other: impl Into<Self>) -> Self {
        Self::new(Op::NotDistinct, vec![self, other.into()])
    }

    pub fn test_null(self) -> Self {
        Self::new(Op::IsNull, vec![self])
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Op::And, parts)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Op::Or, parts)
    }

    fn connect(op: Op, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts: Vec<Self> = parts.into_iter().flat_map(|part| part.split(&op)).collect();
        match parts.len() {
            0 => Self::literal(if op == Op::And { "TRUE" } else { "FALSE" }),
            1 => parts.remove(0),
            _ => Self::new(op, parts),
        }
    }

    /// Gives the operands of an `AND` or of an `OR`, or else the expression itself.
    pub fn split(self, op: &Op) -> Vec<Self> {
        if self.op == *op { self.args } else { vec![self] }
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    pub fn is_literal(&self, sql: &str) -> bool {
        matches!(&self.op, Op::Literal(own) if **own == *sql)
    }

    /// Gives the name of the function, if this is a call.
    pub fn function(&self) -> Option<&str> {
        let Op::Template(template) = &self.op else { return None };
        Some(template.pieces[0].split_once('(')?.0)
    }

    /// Finds the first part, this one included, for which `test` holds.
    pub fn find(&self, test: &impl Fn(&Self) -> bool) -> Option<&Self> {
        if test(self) { Some(self) } else { self.args.iter().find_map(|arg| arg.find(test)) }
    }

    pub fn columns(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.add_columns(&mut columns);
        columns
    }

    pub fn add_columns(&self, columns: &mut ColumnSet) {
        columns.extend(self.as_column());
        self.args.iter().for_each(|arg| arg.add_columns(columns));
    }

    pub fn reads_any(&self, columns: &ColumnSet) -> bool {
        self.find(&|part| part.as_column().is_some_and(|id| columns.contains(&id))).is_some()
    }

    pub fn reads_only(&self, columns: &ColumnSet) -> bool {
        self.find(&|part| part.as_column().is_some_and(|id| !columns.contains(&id))).is_none()
    }

    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Self::size).sum::<usize>()
    }

    /// Replaces the outermost parts for which `replacement` gives something.
    pub fn replace(&mut self, replacement: &impl Fn(&Self) -> Option<Self>) {
        match replacement(self) {
            Some(new) => *self = Self { place: self.place, ..new },
            None => self.args.iter_mut().for_each(|arg| arg.replace(replacement)),
        }
    }

    /// Puts each column's definition in its place.
    pub fn inlined(mut self, definitions: &[(ColumnId, Self)]) -> Self {
        self.replace(&|part| {
            let id = part.as_column()?;
            definitions.iter().find(|(own, _)| *own == id).map(|(_, value)| value.clone())
        });
        self
    }

    /// A higher number binds more tightly.
    fn precedence(&self) -> u8 {
        match &self.op {
            Op::Or => 1,
            Op::And => 2,
            Op::Not => 3,
            Op::Infix("+" | "-") => 5,
            Op::Infix("*" | "/" | "%" | "//") => 6,
            Op::Infix(_) | Op::IsNull | Op::NotDistinct => 4,
            Op::Template(template) if template.is_open => 4,
            Op::Template(_) | Op::Path(_) | Op::Column(_) | Op::Literal(_) => 7,
        }
    }

    /// Writes the expression with few brackets, since the engine limits their depth.
    pub fn to_sql(&self, name: &mut dyn FnMut(ColumnId) -> String) -> String {
        let own = self.precedence();
        let is_chain = own > 4 || self.op == Op::Infix("||");
        let mut operands = Vec::new();
        for (index, arg) in self.args.iter().enumerate() {
            let is_bare = match &self.op {
                Op::Template(template) if !template.is_open => true,
                _ if index == 0 && is_chain && arg.op == self.op => true,
                _ if index == 0 && own > 4 => arg.precedence() >= own,
                Op::Infix("||") | Op::Template(_) | Op::Not => arg.precedence() == 7,
                _ => arg.precedence() > own,
            };
            let sql = arg.to_sql(name);
            operands.push(if is_bare { sql } else { format!("({sql})") });
        }
        match &self.op {
            Op::Column(id) => name(*id),
            Op::Literal(sql) => sql.to_string(),
            Op::And => operands.join(" AND "),
            Op::Or => operands.join(" OR "),
            Op::Not => format!("NOT {}", operands[0]),
            Op::IsNull => format!("{} IS NULL", operands[0]),
            Op::NotDistinct => operands.join(" IS NOT DISTINCT FROM "),
            Op::Infix(operator) => operands.join(&format!(" {operator} ")),
            Op::Path(steps) => format!("{}{steps}", operands[0]),
            Op::Template(template) => {
                operands.push(String::new());
                template.pieces.iter().zip(&operands).flat_map(|(a, b)| [&**a, b]).collect()
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub value: Scalar,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn ascending(value: impl Into<Scalar>) -> Self {
        Self { value: value.into(), is_descending: false, nulls_first: false }
    }

    /// The words that follow the value.
    pub fn direction(&self) -> &'static str {
        match (self.is_descending, self.nulls_first) {
            (false, false) => "",
            (true, false) => " DESC",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC NULLS FIRST",
        }
    }
}

/// Writes a [`Template`] from left to right.
pub struct TemplateWriter {
    pieces: Vec<String>,
    args: Vec<Scalar>,
}

impl TemplateWriter {
    pub fn new(sql: impl ToString) -> Self {
        Self { pieces: vec![sql.to_string()], args: Vec::new() }
    }

    pub fn sql(&mut self, sql: &str) -> &mut Self {
        self.pieces[self.args.len()].push_str(sql);
        self
    }

    pub fn arg(&mut self, arg: Scalar) -> &mut Self {
        self.args.push(arg);
        self.pieces.push(String::new());
        self
    }

    pub fn list(&mut self, args: impl IntoIterator<Item = Scalar>) -> &mut Self {
        for (index, arg) in args.into_iter().enumerate() {
            self.sql(if index == 0 { "" } else { ", " }).arg(arg);
        }
        self
    }

    pub fn order_by(&mut self, start: &str, keys: &[SortKey]) -> &mut Self {
        for (index, key) in keys.iter().enumerate() {
            self.sql(if index == 0 { start } else { ", " });
            self.arg(key.value.clone()).sql(key.direction());
        }
        self
    }

    pub fn finish(&mut self, is_strict: bool) -> Scalar {
        let (pieces, args) = (std::mem::take(&mut self.pieces), std::mem::take(&mut self.args));
        let template = Template { is_open: pieces[0].is_empty(), pieces, is_strict };
        Scalar::new(Op::Template(template.into()), args)
    }
}
