//! Evaluates expressions over a batch, a column at a time. A branch runs only on the rows that need
//! it, a repeated part runs once, and a failure affects only its own row.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::kernel::{Args, Operand, TextWriter, with_scalar_type};
use super::node::Op;
use super::{Expr, ExprError};
use crate::data::{Batch, Column, Failures, Span, Specials, Type, keep, match_column};
use crate::ops::shared::batching::{self, BATCH_BYTES, BATCH_ROWS, Oversized, halves};

/// The expressions of a program are evaluated together, so that they share their common parts.
#[derive(Clone, Debug)]
pub struct Program(Vec<Expr>);

impl Program {
    pub fn new(exprs: Vec<Expr>) -> Self {
        Self(exprs)
    }

    /// A row is null in each column whose expression failed on it.
    pub fn eval(&self, batch: &Batch, failures: &mut Failures) -> Result<Vec<Column>, Oversized> {
        evaluate(&self.0, batch, failures)
    }
}

fn evaluate(
    exprs: &[Expr],
    batch: &Batch,
    failures: &mut Failures,
) -> Result<Vec<Column>, Oversized> {
    let frame = Frame::new(Input::Batch(batch), batch.rows);
    let values: Vec<Value> = exprs.iter().map(|expr| frame.eval(expr)).collect();
    frame.add_text(0)?;
    Ok(values.into_iter().map(|value| value.report(batch.rows, failures)).collect())
}

impl Expr {
    /// A row that fails is null.
    pub fn eval(&self, batch: &Batch, failures: &mut Failures) -> Result<Column, Oversized> {
        Ok(evaluate(std::slice::from_ref(self), batch, failures)?.remove(0))
    }

    /// Returns the rows for which this condition is true. A row on which it fails is not among
    /// them.
    pub fn true_rows(&self, batch: &Batch, failures: &mut Failures) -> Vec<u32> {
        match self.eval(batch, failures) {
            Ok(Column::Boolean(verdicts)) => {
                keep(0..batch.rows as u32, |row| verdicts[row] == Some(true))
            }
            Ok(_) => Vec::new(),
            Err(Oversized) => {
                let mut passed = Vec::new();
                for (half, first) in halves(batch).iter().zip([0, batch.rows as u32 / 2]) {
                    let mut own = Failures::default();
                    passed.extend(self.true_rows(half, &mut own).iter().map(|row| first + row));
                    for (row, reason) in own.into_rows() {
                        failures.push((first + row) as usize, reason);
                    }
                }
                passed
            }
        }
    }

    /// Folds the expression into a constant, if it reads no column.
    pub(super) fn folded(self) -> Result<Self, ExprError> {
        if self.args().is_empty() {
            return Ok(self);
        }
        let mut is_constant =
            self.args().iter().all(|arg| !arg.args().is_empty() || arg.as_constant().is_some());
        if is_constant {
            self.visit_columns(None, &mut |_, _| is_constant = false);
        }
        if !is_constant {
            return Ok(self);
        }
        let value = Frame::new(Input::Batch(&Batch::default()), 1).eval(&self);
        match value.failed.first() {
            Some(failure) => Err(ExprError::new(&*failure.reason)),
            None => Ok(Self::new(Op::Constant(value.operand.column), Vec::new(), self.ty())),
        }
    }
}

#[derive(Clone)]
struct Failure {
    row: u32,
    reason: Rc<str>,
    /// The label names the innermost column or expression that has a name.
    label: Option<std::sync::Arc<str>>,
}

/// Failures travel with a value, since whatever uses it may turn out not to need those rows.
#[derive(Clone)]
struct Value {
    operand: Operand,
    /// The failures are sorted by row, and those rows are null.
    failed: Vec<Failure>,
}

impl Value {
    fn new(column: Column, mut failed: Vec<Failure>, own: Failures) -> Self {
        let own = own.into_rows().into_iter();
        failed.extend(own.map(|(row, reason)| Failure { row, reason: reason.into(), label: None }));
        failed.sort_by_key(|failure| failure.row);
        failed.dedup_by_key(|failure| failure.row);
        let column = if failed.is_empty() { column } else { with_nulls(&column, &failed) };
        Self { operand: Operand::varying(column), failed }
    }

    fn sound(operand: Operand) -> Self {
        Self { operand, failed: Vec::new() }
    }

    /// `rows` must be in ascending order.
    fn take(&self, rows: &[u32]) -> Self {
        let renumber = |failure: &Failure| {
            Some(Failure { row: rows.binary_search(&failure.row).ok()? as u32, ..failure.clone() })
        };
        Self {
            operand: self.operand.take(rows),
            failed: self.failed.iter().filter_map(renumber).collect(),
        }
    }

    /// Renumbers the failures of a subset of `rows`, which undoes [`Value::take`].
    fn failed_among(&self, rows: &[u32]) -> impl Iterator<Item = Failure> {
        self.failed
            .iter()
            .map(|failure| Failure { row: rows[failure.row as usize], ..failure.clone() })
    }

    #[inline]
    fn has_failed(&self, row: usize) -> bool {
        self.failed.binary_search_by_key(&(row as u32), |failure| failure.row).is_ok()
    }

    fn report(self, rows: usize, failures: &mut Failures) -> Column {
        for Failure { row, reason, label } in self.failed {
            let place = label.map(|label| format!("`{label}`: ")).unwrap_or_default();
            failures.push(row as usize, place + &reason);
        }
        self.operand.into_column(rows)
    }
}

#[cold]
fn with_nulls(column: &Column, failed: &[Failure]) -> Column {
    fn overwrite<T: Copy>(values: &[T], failed: &[Failure], null: T) -> Vec<T> {
        let mut values = values.to_vec();
        failed.iter().for_each(|failure| values[failure.row as usize] = null);
        values
    }
    match_column!(column,
        null => Column::Null,
        text => Column::Text(text.with_spans(overwrite(text.spans(), failed, Span::NULL))),
        values => overwrite(values, failed, None).into_iter().collect(),
    )
}

enum Input<'a> {
    Batch(&'a Batch),
    /// The frame has these rows of another frame, in ascending order.
    Subset(&'a Frame<'a>, &'a [u32]),
}

/// A frame caches the values that have been computed for one set of rows.
struct Frame<'a> {
    input: Input<'a>,
    rows: usize,
    computed: RefCell<HashMap<Expr, Value>>,
    /// The evaluation has made this much text. Only the frame of a whole batch counts it.
    text_bytes: Cell<usize>,
}

impl<'a> Frame<'a> {
    fn new(input: Input<'a>, rows: usize) -> Self {
        Self { input, rows, computed: RefCell::default(), text_bytes: Cell::new(0) }
    }

    /// Counts new text, and fails once the batch has made too much.
    fn add_text(&self, bytes: usize) -> Result<(), Oversized> {
        if let Input::Subset(parent, _) = self.input {
            return parent.add_text(bytes);
        }
        self.text_bytes.set(self.text_bytes.get() + bytes);
        Oversized::check(self.rows, self.text_bytes.get())
    }

    /// Counts the text of a result, unless it lies in the block of an argument.
    fn count_result(&self, result: &Column, operands: &[Operand]) {
        if let Column::Text(text) = result {
            let mut given = batching::texts(operands.iter().map(|operand| &operand.column));
            if !given.any(|given| given.block().is_same(text.block())) {
                _ = self.add_text(text.block().bytes().len());
            }
        }
    }

    fn eval(&self, expr: &Expr) -> Value {
        let mut value = self.find(expr).unwrap_or_else(|| {
            let value = self.compute(expr);
            self.computed.borrow_mut().insert(expr.clone(), value.clone());
            value
        });
        for failure in value.failed.iter_mut().filter(|failure| failure.label.is_none()) {
            failure.label.clone_from(&expr.label);
        }
        value
    }

    fn eval_among(&self, expr: &Expr, rows: &[u32]) -> Value {
        match rows.len() {
            0 => Value::sound(Operand::constant(Column::Null)),
            all if all == self.rows => self.eval(expr),
            some => Frame::new(Input::Subset(self, rows), some).eval(expr),
        }
    }

    fn find(&self, expr: &Expr) -> Option<Value> {
        match (expr.op(), &self.input) {
            (Op::Constant(value), _) => {
                // Each row may get a copy of the constant, but a short one cannot fill a batch.
                let len = expr.as_text().map_or(0, str::len);
                if len * BATCH_ROWS > BATCH_BYTES {
                    _ = self.add_text(len * self.rows);
                }
                Some(Value::sound(Operand::constant(value.clone())))
            }
            (Op::Column(index), Input::Batch(batch)) => {
                Some(Value::sound(Operand::varying(batch.columns[*index].clone())))
            }
            (_, Input::Batch(_)) => self.computed.borrow().get(expr).cloned(),
            (_, Input::Subset(parent, rows)) => {
                let own = self.computed.borrow().get(expr).cloned();
                own.or_else(|| Some(parent.find(expr)?.take(rows)))
            }
        }
    }

    fn compute(&self, expr: &Expr) -> Value {
        match expr.op() {
            _ if self.add_text(0).is_err() => Value::sound(Operand::constant(Column::Null)),
            Op::Column(_) | Op::Constant(_) => unreachable!("a leaf is always found"),
            Op::Cast(zone) => self.apply(expr.args(), |args, failures| {
                args.operands[0].clone().into_column(args.rows).cast(expr.ty(), zone, failures)
            }),
            Op::Kernel(kernel) => self.apply(expr.args(), &*kernel.run),
            Op::Try => Value::sound(self.eval(&expr.args()[0]).operand),
            Op::And => self.connect(expr.args(), false),
            Op::Or => self.connect(expr.args(), true),
            Op::Coalesce => self.coalesce(expr),
            Op::Case => self.case(expr),
        }
    }

    fn apply(&self, args: &[Expr], run: impl Fn(&Args<'_>, &mut Failures) -> Column) -> Value {
        let (mut operands, mut failed) = (Vec::new(), Vec::new());
        for arg in args {
            let value = self.eval(arg);
            operands.push(value.operand);
            failed.extend(value.failed);
        }
        let mut own = Failures::default();
        let column = run(&Args { rows: self.rows, operands: &operands }, &mut own);
        self.count_result(&column, &operands);
        Value::new(column, failed, own)
    }

    /// Evaluates AND, for which false is `decisive`, or OR, for which true is. A row that one part
    /// decides does not fail, even if an earlier part failed on it.
    fn connect(&self, parts: &[Expr], decisive: bool) -> Value {
        let mut open: Vec<u32> = (0..self.rows as u32).collect();
        let (mut unknown, mut failed) = (Vec::new(), Vec::new());
        for part in parts {
            let value = self.eval_among(part, &open);
            let verdict = value.operand.scalars::<bool>();
            failed.extend(value.failed_among(&open));
            unknown.extend((0..open.len()).filter(|&at| verdict(at).is_none()).map(|at| open[at]));
            open = keep(open.into_iter(), |at| verdict(at) != Some(decisive));
        }
        let mut verdicts = vec![Some(decisive); self.rows];
        open.iter().for_each(|&row| verdicts[row as usize] = Some(!decisive));
        for row in unknown {
            verdicts[row as usize].take_if(|verdict| *verdict != decisive);
        }
        failed.retain(|failure| verdicts[failure.row as usize].is_none());
        Value::new(Column::Boolean(verdicts.into()), failed, Failures::default())
    }

    fn coalesce(&self, expr: &Expr) -> Value {
        let mut open: Vec<u32> = (0..self.rows as u32).collect();
        let mut branches = Vec::new();
        for part in expr.args() {
            let value = self.eval_among(part, &open);
            let rest =
                keep(open.iter().copied(), |at| value.operand.is_null(at) && !value.has_failed(at));
            branches.push((std::mem::replace(&mut open, rest), value));
        }
        self.merge(expr.ty(), branches, Vec::new())
    }

    fn case(&self, expr: &Expr) -> Value {
        let mut open: Vec<u32> = (0..self.rows as u32).collect();
        let (mut branches, mut failed) = (Vec::new(), Vec::new());
        for arm in expr.args().chunks(2) {
            let chosen = if let [condition, _] = arm {
                let value = self.eval_among(condition, &open);
                let verdict = value.operand.scalars::<bool>();
                failed.extend(value.failed_among(&open));
                let chosen = keep(open.iter().copied(), |at| verdict(at) == Some(true));
                open = keep(open.into_iter(), |at| verdict(at) != Some(true));
                chosen
            } else {
                std::mem::take(&mut open)
            };
            let result = self.eval_among(&arm[arm.len() - 1], &chosen);
            branches.push((chosen, result));
        }
        self.merge(expr.ty(), branches, failed)
    }

    /// Puts each branch's values in its rows. A later branch overwrites an earlier one.
    fn merge(
        &self,
        ty: Type,
        mut branches: Vec<(Vec<u32>, Value)>,
        mut failed: Vec<Failure>,
    ) -> Value {
        failed.extend(branches.iter().flat_map(|(rows, value)| value.failed_among(rows)));
        branches.retain(|(_, value)| !matches!(value.operand.column, Column::Null));
        let mut own = Failures::default();
        let column = match &branches[..] {
            [] => Column::Null,
            [(rows, only)] if rows.len() == self.rows => {
                only.operand.clone().into_column(self.rows)
            }
            _ => with_scalar_type!(ty,
                text => self.merge_text(&branches, &mut own),
                T => self.scatter(&branches, Operand::scalars::<T>).into_iter().collect(),
            ),
        };
        Value::new(column, failed, own)
    }

    fn merge_text(&self, branches: &[(Vec<u32>, Value)], failures: &mut Failures) -> Column {
        let mut out = TextWriter::default();
        for cell in self.scatter(branches, Operand::cells) {
            out.push(cell, failures);
        }
        let lacks = branches.iter().map(|(_, value)| value.operand.column.to_text(0).lacks());
        let merged = out.finish(lacks.fold(Specials::ALL, |all, one| all & one));
        self.count_result(&merged, &[]);
        merged
    }

    fn scatter<'v, T: Copy, Read: Fn(usize) -> Option<T>>(
        &self,
        branches: &'v [(Vec<u32>, Value)],
        reader: impl Fn(&'v Operand) -> Read,
    ) -> Vec<Option<T>> {
        let mut merged = vec![None; self.rows];
        for (rows, value) in branches {
            let read = reader(&value.operand);
            rows.iter().enumerate().for_each(|(at, &row)| merged[row as usize] = read(at));
        }
        merged
    }
}
