//! Binds `ASOF JOIN`, in which a left row meets the nearest right row in time.
//!
//! The rows of both sides are put in one order for each key. Each right row then starts a run, and the
//! left rows of that run take its columns. So the cost is that of a sort, and in `watch` a late right
//! row corrects the left rows after it.

use super::Binder;
use crate::data::Type;
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::predicate::{conjuncts, key, sides};
use crate::plan::sql::relation::{Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Op, Scalar, SortKey, TemplateWriter};

/// The left side comes first in each pair.
struct Matching {
    keys: Vec<[Scalar; 2]>,
    times: [Scalar; 2],
    /// The right row is the earliest one after the left row, and not the latest before it.
    looks_forward: bool,
    allows_equal: bool,
}

impl Matching {
    fn new(on: Vec<Scalar>, left: &ColumnSet, place: Place) -> Outcome<Self> {
        let help = "write equalities and one comparison, as in `a.id = b.id AND a.at >= b.at`";
        let (mut keys, mut comparison) = (Vec::new(), None);
        for condition in on.into_iter().flat_map(conjuncts) {
            match (&condition.op, sides(&condition, left)) {
                (Op::Infix("="), Some(_)) => keys.extend(key(&condition, left)),
                (Op::Infix(operator @ ("<" | "<=" | ">" | ">=")), Some((times, is_swapped)))
                    if comparison.is_none() =>
                {
                    comparison = Some((
                        times,
                        operator.starts_with('<') != is_swapped,
                        operator.ends_with('='),
                    ));
                }
                _ => {
                    return Err(Failure::unsupported(
                        condition.place,
                        "in an ASOF join, this condition",
                    )
                    .help(help));
                }
            }
        }
        let (times, looks_forward, allows_equal) = comparison.ok_or_else(|| {
            Failure::at(place, "an ASOF join needs a comparison of times").help(help)
        })?;
        Ok(Self { keys, times, looks_forward, allows_equal })
    }
}

impl Binder<'_> {
    pub(super) fn asof(
        &mut self,
        [left, right]: [Relation; 2],
        mut on: Vec<Scalar>,
        (keeps_unmatched, is_using): (bool, bool),
        place: Place,
    ) -> Outcome<Relation> {
        if let Some(subquery) = self.frame().subqueries.first() {
            let found = on.iter().find_map(|it| it.find(&|it| it.as_column() == Some(subquery.id)));
            return Err(Failure::unsupported(
                found.map_or(place, |it| it.place),
                "a subquery in an ASOF join",
            ));
        }
        // With USING, the last column is the time.
        on.last_mut().filter(|_| is_using).into_iter().for_each(|time| time.op = Op::Infix(">="));
        let (own, others) = (left.columns(), right.columns());
        let Matching { mut keys, times, looks_forward, allows_equal } =
            Matching::new(on, &own, place)?;
        keys.push(times);
        let right = right.filter(keys.iter().map(|[_, value]| !value.clone().test_null()));

        let (mut columns, mut branches) = (Vec::new(), vec![Vec::new(), Vec::new()]);
        let mut add = |id: ColumnId, values: [Scalar; 2]| {
            columns.push(id);
            branches.iter_mut().zip(values).for_each(|(branch, value)| branch.push(value));
            Scalar::from(id)
        };
        own.iter().for_each(|&id| _ = add(id, [id.into(), Scalar::null()]));
        let carried =
            others.iter().map(|&id| (id, add(self.context.copy(id), [Scalar::null(), id.into()])));
        let carried = Vec::from_iter(carried);
        let is_right =
            add(self.context.add_typed("is_right", Type::Integer), [0, 1].map(Scalar::literal));
        let mut partition = Vec::new();
        for pair in keys {
            let pair = self.context.in_one_type(pair)?;
            let (id, _) = self.context.define(&self.context.describe(&pair[0]), pair[0].clone())?;
            partition.push(add(id, pair));
        }
        let time = partition.pop().expect("the times are the last pair");
        let both = Operator::Union { columns, branches }.over([left, right]);

        // A left row without a time comes before all right rows, so it is in no run.
        let order = [
            SortKey { value: time, is_descending: looks_forward, nulls_first: true },
            SortKey { is_descending: allows_equal, ..SortKey::ascending(is_right.clone()) },
        ];
        let run = self.context.add_typed("asof_run", Type::Integer);
        let mut count = TemplateWriter::new("sum(");
        count
            .arg(is_right.clone())
            .order_by(") OVER (ORDER BY ", &order)
            .sql(" ROWS UNBOUNDED PRECEDING)");
        let runs = both.window(partition.clone(), vec![(run, count.finish(false))]);
        partition.push(run.into());
        let first = |value| {
            Scalar::template("first_value({}) OVER (ORDER BY {} DESC)", [value, is_right.clone()])
        };
        let filled =
            runs.window(partition, carried.into_iter().map(|(id, it)| (id, first(it))).collect());
        let has_partner =
            (!keeps_unmatched).then(|| Scalar::from(run).infix(">", Scalar::literal(0)));
        Ok(filled.filter([is_right.infix("=", Scalar::literal(0))].into_iter().chain(has_partner)))
    }
}
