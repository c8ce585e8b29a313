//! The columns of a `FROM` clause, by the names that find them.

use crate::data::fold_name;
use crate::plan::bind::Completeness;
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::scalar::ColumnId;

#[derive(Clone, Default)]
pub struct Scope {
    pub columns: Vec<ScopeColumn>,
    pub tables: Vec<ScopeTable>,
}

#[derive(Clone)]
pub struct ScopeColumn {
    /// The folded alias of its table. The column that `USING` makes has none.
    pub table: Option<String>,
    pub name: String,
    folded: String,
    pub id: ColumnId,
    pub visibility: Visibility,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Shown,
    /// The column is one side's copy of a `USING` column, and needs its table's name.
    Qualified,
    /// The column can be named but is no part of `*`, like `_file`.
    Hidden,
}

#[derive(Clone)]
pub struct ScopeTable {
    /// The alias is folded.
    pub alias: String,
    /// A table that may have further columns has its key in the catalog here.
    pub incomplete: Option<(String, Completeness)>,
}

impl ScopeColumn {
    pub fn new(table: Option<&str>, name: &str, id: ColumnId) -> Self {
        let (table, folded) = (table.map(fold_name), fold_name(name));
        Self { table, name: name.to_owned(), folded, id, visibility: Visibility::Shown }
    }
}

impl Scope {
    pub fn of(alias: Option<&str>, outputs: &[(String, ColumnId)]) -> Self {
        let table = |alias| ScopeTable { alias: fold_name(alias), incomplete: None };
        Self {
            columns: outputs.iter().map(|(name, id)| ScopeColumn::new(alias, name, *id)).collect(),
            tables: alias.map(table).into_iter().collect(),
        }
    }

    pub fn and(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        self.tables.extend(other.tables);
        self
    }

    pub fn has_table(&self, alias: &str) -> bool {
        self.tables.iter().any(|table| table.alias == fold_name(alias))
    }

    /// Gives the index of the one column that a name means.
    pub fn find(&self, table: Option<&str>, name: &str, place: Place) -> Outcome<Option<usize>> {
        let (table, folded) = (table.map(fold_name), fold_name(name));
        let is_meant = |(_, column): &(usize, &ScopeColumn)| {
            column.folded == folded
                && match &table {
                    Some(_) => column.table == table,
                    None => column.visibility != Visibility::Qualified,
                }
        };
        let mut found = Vec::from_iter(self.columns.iter().enumerate().filter(is_meant));
        let best = found.iter().map(|(_, column)| column.visibility).min();
        found.retain(|(_, column)| Some(column.visibility) == best);
        if found.len() < 2 {
            return Ok(found.first().map(|(index, _)| *index));
        }
        let mut tables = Vec::from_iter(found.iter().filter_map(|(_, it)| it.table.as_deref()));
        tables.dedup();
        let choices = Vec::from_iter(tables.iter().map(|table| format!("`{table}.{name}`")));
        let help = match choices.len() {
            2.. => format!("write {}", choices.join(" or ")),
            _ => "give each table an alias of its own, and write it before the name".into(),
        };
        Err(Failure::at(place, format!("`{name}` is in more than one table")).help(help))
    }

    /// Gives the columns that `*` or `table.*` stands for.
    pub fn star(&self, table: Option<&str>) -> Vec<&ScopeColumn> {
        let table = table.map(fold_name);
        let is_meant = |column: &&ScopeColumn| match &table {
            Some(_) => column.table == table && column.visibility != Visibility::Hidden,
            None => column.visibility == Visibility::Shown,
        };
        self.columns.iter().filter(is_meant).collect()
    }

    /// Gives the catalog's keys of the tables with this completeness, among those that `table`
    /// allows.
    pub fn incomplete(&self, table: Option<&str>, wanted: Completeness) -> Vec<&str> {
        let meant =
            self.tables.iter().filter(|it| table.is_none_or(|name| it.alias == fold_name(name)));
        let incomplete = meant.filter_map(|it| it.incomplete.as_ref());
        incomplete.filter(|(_, own)| *own == wanted).map(|(key, _)| &**key).collect()
    }

    /// Fails if one of the tables has had no file yet.
    pub fn require_known(&self, table: Option<&str>) -> Outcome<()> {
        match self.incomplete(table, Completeness::Unknown).first() {
            Some(&table) => Err(Failure::Undecided { table: table.to_owned() }),
            None => Ok(()),
        }
    }
}
