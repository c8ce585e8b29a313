//! Lowers a join. Its equalities become keys, and the side that is expected to be smaller becomes the
//! right one, which the join stores.

use super::stream::Stream;
use super::{Lowering, exact_keys, list, set};
use crate::plan::sql::error::Outcome;
use crate::plan::sql::predicate::key;
use crate::plan::sql::relation::{JoinKind, Relation};
use crate::plan::sql::scalar::{ColumnSet, Op, Scalar};

impl Lowering<'_> {
    pub(super) fn join(
        &mut self,
        join: &Relation,
        (kind, on): (JoinKind, &[Scalar]),
        wanted: &ColumnSet,
    ) -> Outcome<Stream> {
        let mut inputs = [&join.inputs[0], &join.inputs[1]];
        let [left_rows, right_rows] = inputs.map(|input| self.estimates.rows(input));
        let is_swapped = kind.shows_right() && left_rows < right_rows;
        if is_swapped {
            inputs.swap(0, 1);
        }
        let (reads, passed) = (join.op.reads(), &join.columns() & wanted);
        let needed = &reads | &passed;
        let (left, right) = (self.input(inputs[0], &needed)?, self.input(inputs[1], &needed)?);
        let mut both = left.clone();
        both.fields.extend(right.fields.clone());

        let (own, mut keys, mut rest) = (left.columns(), Vec::new(), Vec::new());
        let is_null_safe = on.iter().any(|it| it.op == Op::NotDistinct && key(it, &own).is_some());
        for condition in on {
            match key(condition, &own) {
                Some(sides) => {
                    let must_be_set = is_null_safe && condition.op != Op::NotDistinct;
                    rest.extend(must_be_set.then(|| !sides[0].clone().test_null()));
                    keys.push(self.comparable(sides)?);
                }
                None => rest.push(condition.clone()),
            }
        }
        let kind = match kind {
            JoinKind::Inner => "inner",
            JoinKind::Left if is_swapped => "right",
            JoinKind::Left => "left",
            JoinKind::Full => "full",
            JoinKind::Semi => "semi",
            JoinKind::Anti => "anti",
        };
        let mut select = self.entries(&both, &passed);
        select.extend(passed.is_empty().then(|| self.filler()));
        let side = |at: usize| keys.iter().map(|pair| both.write(&pair[at])).collect();
        let written = [
            set("left", &*left.nodes[0]),
            set("right", &*right.nodes[0]),
            set("kind", kind).filter(|_| kind != "inner"),
            set("match", "all"),
            set("on", Vec::<String>::new()).filter(|_| keys.is_empty()),
            list("left_on", side(0)),
            list("right_on", side(1)),
            set("null_safe", true).filter(|_| is_null_safe),
            exact_keys(!keys.is_empty()),
            (!rest.is_empty()).then(|| ("condition", both.write(&Scalar::all(rest)).into())),
            list("select", select),
        ];
        let name = self.join_name([&left, &right], kind, &reads);
        self.add("join", &name, written)?;
        Ok(self.output(name, passed))
    }

    /// Where a file gave one side its type, the join itself reads the other as that type, and leaves
    /// text that does not fit unmatched.
    fn comparable(&self, sides: [Scalar; 2]) -> Outcome<[Scalar; 2]> {
        let is_from_file = |side: &Scalar| {
            side.as_column()
                .is_some_and(|id| self.context.column(id).sample.storage().known().is_some())
        };
        if sides.iter().any(is_from_file) { Ok(sides) } else { self.context.in_one_type(sides) }
    }

    /// Names a join after the tables whose columns it compares, as in `orders left join users`.
    fn join_name(&mut self, sides: [&Stream; 2], kind: &str, reads: &ColumnSet) -> String {
        let [left, right] = sides.map(|side| {
            let mut columns = side.fields.keys().copied();
            columns.clone().find(|id| reads.contains(id)).or(columns.next())
        });
        let word = match kind {
            "inner" if reads.is_empty() => "cross join".to_owned(),
            "inner" => "join".to_owned(),
            _ => format!("{kind} join"),
        };
        let what = format!("{} {word} {}", self.owner(left, sides[0]), self.owner(right, sides[1]));
        let part = |id: Option<_>| id.map(|id| &self.context.column(id).part);
        self.names.node(left.filter(|_| part(left) == part(right)), &what)
    }
}
