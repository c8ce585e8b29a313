//! Binds `GROUP BY`, and makes the expressions after it read the groups.
//!
//! `ROLLUP`, `CUBE` and `GROUPING SETS` become a union of aggregates over one shared input.

use sqlparser::ast::{Expr, GroupByExpr, Spanned};

use super::Binder;
use super::outputs::Items;
use crate::data::fold_name;
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::relation::{Definitions, Operator, Relation};
use crate::plan::sql::scalar::{ColumnSet, Scalar};

const MAX_SETS: usize = 64;

pub struct Grouping {
    keys: Vec<Scalar>,
    /// Each set has indexes into `keys`.
    sets: Vec<Vec<usize>>,
}

/// Rewrites expressions over a `SELECT`'s input as expressions over its groups.
pub struct Groups {
    keys: Definitions,
    /// These columns of the input are gone.
    hidden: ColumnSet,
}

impl Grouping {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.sets.len() == 1
    }

    fn index(&mut self, key: Scalar) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }
}

fn too_many_sets(place: impl Into<Place>) -> Failure {
    Failure::past_limit(place, format!("GROUP BY makes over {MAX_SETS} grouping sets"))
}

impl Groups {
    fn substitute(&self, value: &mut Scalar) {
        value.replace(&|part| {
            self.keys.iter().find(|(_, key)| key == part).map(|(id, _)| (*id).into())
        });
    }
}

impl Binder<'_> {
    /// Gives `None` if there is no `GROUP BY`.
    pub(super) fn group_by(
        &mut self,
        written: &GroupByExpr,
        items: &Items,
    ) -> Outcome<Option<Grouping>> {
        let mut grouping = Grouping { keys: Vec::new(), sets: vec![Vec::new()] };
        match written {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                for key in self.plain_items(items) {
                    let index = grouping.index(key);
                    grouping.sets[0].push(index);
                }
                Ok(Some(grouping).filter(|it| !it.is_empty()))
            }
            GroupByExpr::Expressions(exprs, modifiers) if modifiers.is_empty() => {
                for expr in exprs {
                    let own = self.grouping_sets(expr, items, &mut grouping)?;
                    let combined = |set: &Vec<usize>| {
                        Vec::from_iter(own.iter().map(|own| [&set[..], own].concat()))
                    };
                    grouping.sets = grouping.sets.iter().flat_map(combined).collect();
                    if grouping.sets.len() > MAX_SETS {
                        return Err(too_many_sets(expr.span()));
                    }
                }
                self.frame().forbid_calls(&grouping.keys, "GROUP BY")?;
                let is_repeated =
                    |key: &&Scalar| items.iter().filter(|it| it.1 == **key).count() > 1;
                if let Some(key) =
                    grouping.keys.iter().find(is_repeated).filter(|_| grouping.sets.len() > 1)
                {
                    return Err(Failure::unsupported(
                        key.place,
                        "with grouping sets, a key that is selected twice",
                    ));
                }
                Ok((!exprs.is_empty()).then_some(grouping))
            }
            _ => Err(Failure::unsupported(written.span(), "this form of GROUP BY")),
        }
    }

    /// Gives the keys of `GROUP BY ALL`: the entries that read the input, and no aggregate or window.
    fn plain_items(&mut self, items: &Items) -> Vec<Scalar> {
        let frame = self.frame();
        let mut calls = frame.group_results();
        calls.extend(frame.windows.iter().map(|window| window.id));
        let input = frame.scope.columns.iter().map(|column| column.id).collect();
        let is_plain = |value: &&Scalar| {
            frame.find_use(value, &calls).is_none() && frame.find_use(value, &input).is_some()
        };
        items.iter().map(|(_, value)| value).filter(is_plain).cloned().collect()
    }

    fn grouping_sets(
        &mut self,
        expr: &Expr,
        items: &Items,
        grouping: &mut Grouping,
    ) -> Outcome<Vec<Vec<usize>>> {
        let single = match expr {
            Expr::Tuple(parts) => [parts.clone()],
            Expr::GroupingSets(_) | Expr::Rollup(_) | Expr::Cube(_) => [Vec::new()],
            _ => [vec![expr.clone()]],
        };
        let lists = match expr {
            Expr::GroupingSets(lists) | Expr::Rollup(lists) | Expr::Cube(lists) => &lists[..],
            _ => &single,
        };
        let mut parts = Vec::new();
        for list in lists {
            let keys =
                list.iter().map(|key| Ok(grouping.index(self.ordinal_or_value(key, items)?)));
            parts.push(keys.collect::<Outcome<Vec<usize>>>()?);
        }
        Ok(match expr {
            _ if parts.len() > MAX_SETS => return Err(too_many_sets(expr.span())),
            Expr::Rollup(_) => (0..=parts.len()).rev().map(|len| parts[..len].concat()).collect(),
            Expr::Cube(_) if parts.len() > MAX_SETS.ilog2() as usize => {
                return Err(too_many_sets(expr.span()));
            }
            Expr::Cube(_) => parts.iter().fold(vec![Vec::new()], |sets, part| {
                sets.into_iter().flat_map(|set| [[&set[..], part].concat(), set]).collect()
            }),
            _ => parts,
        })
    }

    /// Aggregates the rows, and makes the frame's window functions and subqueries read the groups.
    pub(super) fn group(
        &mut self,
        relation: Relation,
        grouping: Option<Grouping>,
    ) -> Outcome<(Relation, Groups)> {
        let Grouping { keys, sets } =
            grouping.unwrap_or(Grouping { keys: Vec::new(), sets: vec![Vec::new()] });
        let calls = self.frame().aggregates.clone();
        let input = self.provide_for(relation, keys.iter().chain(calls.iter().map(|it| &it.1)))?;
        let (mut hidden, mut groups) = (input.columns(), Definitions::new());
        for key in keys {
            groups.push(match key.as_column() {
                Some(id) if hidden.remove(&id) => (id, key),
                _ => self.context.define(&self.context.describe(&key), key)?,
            });
        }
        let relation = self.aggregate_sets(input, &groups, &sets, calls)?;
        let (groups, frame) = (Groups { keys: groups, hidden }, self.frame());
        frame.subqueries.retain(|it| groups.keys.iter().all(|(id, _)| *id != it.id));
        frame
            .subqueries
            .iter_mut()
            .for_each(|it| it.each_scalar(&mut |value| groups.substitute(value)));
        // A subquery that the aggregate read can be computed again for the groups.
        let hidden = &groups.hidden - &frame.subqueries.iter().map(|it| it.id).collect();
        let groups = Groups { hidden, ..groups };
        let (mut windows, mut arrays) = (frame.windows.clone(), frame.arrays.clone());
        let in_windows =
            windows.iter_mut().flat_map(|it| it.partition.iter_mut().chain(&mut it.call.args));
        for value in in_windows.chain(arrays.iter_mut().map(|it| &mut it.1)) {
            self.regroup(value, &groups, &[])?;
        }
        (self.frame().windows, self.frame().arrays) = (windows, arrays);
        Ok((relation, groups))
    }

    fn aggregate_sets(
        &mut self,
        input: Relation,
        groups: &Definitions,
        sets: &[Vec<usize>],
        calls: Definitions,
    ) -> Outcome<Relation> {
        let mut flags = Vec::new();
        for (id, args) in &self.frame().groupings {
            let index = |arg: &Scalar| {
                let found = groups.iter().position(|(_, key)| key == arg);
                found
                    .ok_or_else(|| Failure::at(arg.place, "`grouping` takes only keys of GROUP BY"))
            };
            flags.push((*id, args.iter().map(index).collect::<Outcome<Vec<_>>>()?));
        }
        let flag = |keys: &[usize], set: &[usize]| {
            Scalar::literal(
                keys.iter().fold(0_u64, |bits, key| bits << 1 | u64::from(!set.contains(key))),
            )
        };
        if let [set] = sets {
            let flags = flags.iter().map(|(id, keys)| (*id, flag(keys, set))).collect();
            return Ok(input.aggregate(groups.clone(), calls).compute(flags));
        }
        let input = self.context.share(input)?;
        let (mut inputs, mut branches) = (Vec::new(), Vec::new());
        for set in sets {
            let own = groups
                .iter()
                .enumerate()
                .map(|(index, group)| set.contains(&index).then_some(group));
            inputs.push(
                input.clone().aggregate(own.clone().flatten().cloned().collect(), calls.clone()),
            );
            let keys = own.map(|group| group.map_or_else(Scalar::null, |(id, _)| (*id).into()));
            let results = calls.iter().map(|(id, _)| (*id).into());
            branches.push(
                keys.chain(results).chain(flags.iter().map(|(_, keys)| flag(keys, set))).collect(),
            );
        }
        let columns = groups.iter().chain(&calls).map(|it| it.0).chain(flags.iter().map(|it| it.0));
        Ok(Operator::Union { columns: columns.collect(), branches }.over(inputs))
    }

    /// Makes `value` read the groups. A column that is not grouped stands for the entry of `aliases`
    /// with its name, as in `SELECT sum(x) AS x ... HAVING x > 1`.
    pub(super) fn regroup(
        &mut self,
        value: &mut Scalar,
        groups: &Groups,
        aliases: &[(String, Scalar)],
    ) -> Outcome<()> {
        groups.substitute(value);
        let frame = self.frame();
        let name_of = |part: &Scalar| {
            let id = part.as_column().filter(|id| groups.hidden.contains(id))?;
            frame.scope.columns.iter().find(|column| column.id == id).map(|column| &*column.name)
        };
        value.replace(&|part| {
            let name = fold_name(name_of(part)?);
            aliases
                .iter()
                .find(|(alias, _)| fold_name(alias) == name)
                .map(|(_, value)| value.clone())
        });
        let Some(part) = frame.find_use(value, &groups.hidden) else { return Ok(()) };
        Err(match name_of(part) {
            Some(name) => Failure::at(
                part.place,
                format!("`{name}` is neither in GROUP BY nor inside an aggregate"),
            )
            .help(format!("add it to GROUP BY, write GROUP BY ALL, or write any_value({name})")),
            None => Failure::at(part.place, "this subquery reads a column that is not in GROUP BY"),
        })
    }
}
