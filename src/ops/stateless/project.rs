//! Applies expressions to whole batches, for `where`, `select` and keys. A row on which an
//! expression fails is rejected, and the others go on.

use std::sync::Arc;

use crate::data::{Batch, Column, Failures, NO_POSITION, Type};
use crate::ops::custom::Transform;
use crate::ops::expr::{Expr, Program};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::Oversized;
use crate::ops::shared::keys::{Keyed, Keys, Nulls, Spaces};

/// Only the columns that are needed are evaluated. The others become [`Column::Null`].
#[derive(Clone, Debug)]
pub struct Select {
    program: Program,
    needed: Vec<bool>,
    code: Option<Transform>,
}

impl Select {
    pub fn new(exprs: impl IntoIterator<Item = Option<Expr>>) -> Self {
        let exprs: Vec<_> = exprs.into_iter().collect();
        let needed = exprs.iter().map(Option::is_some).collect();
        Self { program: Program::new(exprs.into_iter().flatten().collect()), needed, code: None }
    }

    /// Hands the selected columns to a program's code, whose rows are then the result.
    pub fn then(self, code: Option<Transform>) -> Self {
        Self { code, ..self }
    }

    pub fn has_code(&self) -> bool {
        self.code.is_some()
    }

    /// Replaces the batch's columns with the selected ones, and rejects the rows on which they
    /// fail.
    pub fn apply(&self, batch: &Batch, rejected: &mut Vec<Rejected>) -> Result<Batch, Oversized> {
        let mut failures = Failures::default();
        let mut values = self.program.eval(batch, &mut failures)?.into_iter();
        let mut next = |&needed: &bool| needed.then(|| values.next()).flatten();
        let columns =
            self.needed.iter().map(|needed| next(needed).unwrap_or(Column::Null)).collect();
        let mut selected = batch.with_columns(columns);
        if !failures.is_empty() {
            selected = selected.take(&failures.survivors(batch.rows));
            rejected.push(Rejected(batch.clone(), failures));
        }
        match &self.code {
            Some(code) => code.apply(selected, rejected),
            None => Ok(selected),
        }
    }
}

/// Returns the rows for which `condition` is true, and the number for which it is false or null.
pub fn filter(condition: &Expr, batch: &Batch, rejected: &mut Vec<Rejected>) -> (Batch, usize) {
    let mut failures = Failures::default();
    let rows = condition.true_rows(batch, &mut failures);
    let mut evaluated = batch.rows;
    if !failures.is_empty() {
        evaluated = failures.survivors(batch.rows).len();
        rejected.push(Rejected(batch.clone(), failures));
    }
    let passed = if rows.len() == batch.rows { batch.clone() } else { batch.take(&rows) };
    (passed, evaluated - rows.len())
}

/// Gives the rows of one input of a union the union's columns, and positions of this many words.
pub fn align(
    (branches, position_words): (&[Select], usize),
    branch: usize,
    batch: &Batch,
    rejected: &mut Vec<Rejected>,
) -> Result<Batch, Oversized> {
    let mut rows = branches[branch].apply(batch, rejected)?;
    rows.positions.resize(position_words - 1, Arc::new(vec![NO_POSITION; rows.rows]));
    rows.positions.push(Arc::new(vec![branch as u64; rows.rows]));
    Ok(rows)
}

/// Gives rows their keys, ahead of an exchange.
#[derive(Clone, Debug)]
pub struct Keying {
    /// The columns to carry come first, and the key's columns follow.
    select: Select,
    key_types: Vec<Type>,
    nulls: Nulls,
    spaces: Spaces,
}

impl Keying {
    pub fn new(carried: Vec<Option<Expr>>, keys: Vec<Expr>, nulls: Nulls) -> Self {
        let key_types = keys.iter().map(Expr::ty).collect();
        let select = Select::new(carried.into_iter().chain(keys.into_iter().map(Some)));
        Self { select, key_types, nulls, spaces: Spaces::Trimmed }
    }

    pub fn with_nulls(self, nulls: Nulls) -> Self {
        Self { nulls, ..self }
    }

    pub fn with_spaces(self, spaces: Spaces) -> Self {
        Self { spaces, ..self }
    }

    fn keys(&self, columns: &[Column], rows: usize) -> Keys {
        Keys::with_spaces(columns, &self.key_types, rows, self.nulls, self.spaces)
    }

    /// The code may drop rows and change the carried columns.
    pub fn then(self, code: Option<Transform>) -> Self {
        Self { select: self.select.then(code), ..self }
    }

    pub fn key_types(&self) -> &[Type] {
        &self.key_types
    }

    pub fn apply(&self, batch: &Batch, rejected: &mut Vec<Rejected>) -> Result<Keyed, Oversized> {
        Ok(self.split(self.evaluate(batch, rejected)?).into_keyed())
    }

    /// Gives the columns to carry, and then those of the key.
    pub fn evaluate(
        &self,
        batch: &Batch,
        rejected: &mut Vec<Rejected>,
    ) -> Result<Batch, Oversized> {
        self.select.apply(batch, rejected)
    }

    /// Splits the key's columns off the result of [`Keying::evaluate`].
    pub fn split(&self, mut batch: Batch) -> Unkeyed<'_> {
        let key_columns = batch.columns.split_off(batch.columns.len() - self.key_types.len());
        Unkeyed { batch, key_columns, keying: self }
    }
}

/// Rows whose keys have not been made yet.
pub struct Unkeyed<'a> {
    pub batch: Batch,
    pub key_columns: Vec<Column>,
    keying: &'a Keying,
}

impl Unkeyed<'_> {
    pub fn keys_of(&self, rows: &[u32]) -> Keys {
        let columns: Vec<_> = self.key_columns.iter().map(|column| column.take(rows)).collect();
        self.keying.keys(&columns, rows.len())
    }

    pub fn into_keyed(self) -> Keyed {
        let Self { batch, key_columns, keying } = self;
        Keyed { keys: keying.keys(&key_columns, batch.rows), batch }
    }
}
