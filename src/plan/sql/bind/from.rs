//! Binds `FROM`: tables, subqueries and joins. As in DuckDB, a subquery may read the tables before it,
//! with or without `LATERAL`.

use std::rc::Rc;

use sqlparser::ast::{self, JoinConstraint, Spanned, TableFactor};

use super::names::missing;
use super::outputs::unique_names;
use super::scope::{Scope, ScopeColumn, ScopeTable, Visibility};
use super::{Binder, BoundQuery};
use crate::data::fold_name;
use crate::plan::bind::Completeness;
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::relation::{Definitions, JoinKind, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, Scalar, SortKey};
use crate::plan::sql::tables::{TableName, WrittenJoin, join_parts, unnested};
use crate::plan::topology::values::stem;

const MAX_TABLES: usize = 256;

/// Rows, with the names of their columns.
pub struct Input {
    pub relation: Relation,
    pub scope: Scope,
    /// A subquery that is joined with nothing keeps its order.
    pub order: Vec<SortKey>,
}

impl Binder<'_> {
    pub(super) fn from(&mut self, list: &[ast::TableWithJoins]) -> Outcome<Input> {
        let Some((first, rest)) = list.split_first() else {
            let relation = self.context.single_row();
            return Ok(Input { relation, scope: Scope::default(), order: Vec::new() });
        };
        let mut left = self.joined(first)?;
        for next in rest {
            let right = self.within(left.scope.clone(), |binder| binder.joined(next))?;
            let sides = [left.relation, right.relation];
            let relation = self.context.join(JoinKind::Inner, sides, Vec::new())?;
            left = Input { relation, scope: left.scope.and(right.scope), order: Vec::new() };
        }
        Ok(left)
    }

    fn joined(&mut self, joined: &ast::TableWithJoins) -> Outcome<Input> {
        let mut left = self.factor(&joined.relation)?;
        for join in &joined.joins {
            let right = self.within(left.scope.clone(), |binder| binder.factor(&join.relation))?;
            let both = left.scope.clone().and(right.scope.clone());
            left = self.within(both, |binder| binder.join([left, right], join))?;
        }
        Ok(left)
    }

    fn factor(&mut self, factor: &TableFactor) -> Outcome<Input> {
        self.tables_read += 1;
        if self.tables_read > MAX_TABLES {
            let what = format!("the query reads over {MAX_TABLES} tables and subqueries");
            return Err(Failure::past_limit(factor.span(), what));
        }
        match factor {
            _ if let Some((array, alias)) = unnested(factor) => {
                let bound = self.within(Scope::default(), |binder| binder.unnest(array))?;
                self.aliased(bound, None, alias)
            }
            TableFactor::Table {
                name,
                alias,
                args,
                with_ordinality: false,
                sample: None,
                with_hints,
                partitions,
                ..
            } if with_hints.is_empty() && partitions.is_empty() => {
                let table = TableName::of(name, args.as_ref()).ok_or_else(|| {
                    Failure::unsupported(name.span(), "a table function with anything but a path").help(
                        "write a path in single quotes, and say how to read it with the command's flags or a source's keys",
                    )
                })?;
                self.named(&table, alias.as_ref())
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => {
                let part = alias.as_ref().map_or("subquery", |alias| &alias.name.value);
                let bound = self.in_part(part, |binder| binder.query(subquery))?;
                self.aliased(bound, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let input = self.joined(table_with_joins)?;
                if alias.is_none() {
                    return Ok(input);
                }
                input.scope.require_known(None)?;
                let outputs =
                    input.scope.star(None).iter().map(|it| (it.name.clone(), it.id)).collect();
                let bound = BoundQuery { relation: input.relation, outputs, order: input.order };
                self.aliased(bound, None, alias.as_ref())
            }
            _ => Err(Failure::unsupported(factor.span(), "this kind of table")),
        }
    }

    fn unnest(&mut self, array: &ast::Expr) -> Outcome<BoundQuery> {
        let (array, row) = (self.scalar(array)?, self.context.single_row());
        self.frame().forbid_calls(std::slice::from_ref(&array), "`unnest`")?;
        let row = self.provide_for(row, [&array])?;
        let element = self.context.define("unnest", array)?;
        let outputs = vec![("unnest".to_owned(), element.0)];
        Ok(BoundQuery {
            relation: Operator::Unnest(vec![element]).over([row]),
            outputs,
            order: Vec::new(),
        })
    }

    fn named(&mut self, name: &TableName, alias: Option<&ast::TableAlias>) -> Outcome<Input> {
        if let Some(bound) = self.defined_query(name)? {
            return self.aliased(bound, Some(&name.name), alias);
        }
        let table = &self.catalog[&name.name];
        let own = match name.is_path || name.name.contains('/') {
            true => stem(&name.name, &table.node),
            false if name.name.contains('.') => {
                table.node.rsplit('.').next().unwrap_or_default().into()
            }
            false => name.name.clone(),
        };
        let own = alias.map_or(own, |alias| alias.name.value.clone());
        let (mut scope, mut columns, owner) =
            (Scope::default(), Vec::new(), Rc::<str>::from(&*own));
        let mut renames = alias.iter().flat_map(|alias| &alias.columns);
        for column in &table.columns {
            let id = self.context.add(&column.name, column.sample.clone());
            self.context.columns[id.0].owner = owner.clone();
            let renamed = (!column.is_hidden).then(|| renames.next()).flatten();
            let mut entry =
                ScopeColumn::new(Some(&own), renamed.map_or(&column.name, |it| &it.name.value), id);
            entry.visibility =
                if column.is_hidden { Visibility::Hidden } else { Visibility::Shown };
            scope.columns.push(entry);
            columns.push((id, column.name.clone()));
        }
        let is_complete = table.completeness == Completeness::Closed;
        let incomplete = (!is_complete).then(|| (name.name.clone(), table.completeness));
        scope.tables.push(ScopeTable { alias: fold_name(&own), incomplete });
        if alias.is_some_and(|alias| !alias.columns.is_empty()) {
            scope.require_known(None)?;
        }
        if let Some(extra) = renames.next() {
            return Err(too_many_names(extra));
        }
        let relation =
            Operator::Table { node: table.node.clone(), rows: table.rows, columns }.over([]);
        Ok(Input { relation, scope, order: Vec::new() })
    }

    fn aliased(
        &mut self,
        mut bound: BoundQuery,
        name: Option<&str>,
        alias: Option<&ast::TableAlias>,
    ) -> Outcome<Input> {
        rename(&mut bound.outputs, alias)?;
        let name = alias.map(|alias| &*alias.name.value).or(name);
        for (_, id) in &bound.outputs {
            self.context.columns[id.0].owner = name.unwrap_or("subquery").into();
        }
        let scope = Scope::of(name, &unique_names(bound.outputs));
        Ok(Input { relation: bound.relation, scope, order: bound.order })
    }

    fn join(&mut self, [mut left, mut right]: [Input; 2], join: &ast::Join) -> Outcome<Input> {
        let place = Place::from(join.relation.span());
        let (written, constraint) = join_parts(&join.join_operator)
            .ok_or_else(|| Failure::unsupported(place, "this kind of join"))?;
        let (on, merged) =
            self.constraint([&mut left.scope, &mut right.scope], (written, constraint), place)?;
        self.frame().forbid_calls(&on, "ON")?;
        let is_lateral = !right.relation.free_columns().is_disjoint(&left.relation.columns());
        if is_lateral && (join.global || matches!(written, WrittenJoin::Right | WrittenJoin::Full))
        {
            return Err(Failure::at(place, "in this kind of join, one side cannot read the other"));
        }
        let (l, r) = (left.relation, right.relation);
        let relation = match written {
            // The parser marks an ASOF join in this way.
            WrittenJoin::Inner | WrittenJoin::Left if join.global => {
                let is_using = !matches!(constraint, JoinConstraint::On(_));
                self.asof([l, r], on, (written == WrittenJoin::Left, is_using), place)?
            }
            _ if join.global => return Err(Failure::unsupported(place, "this kind of ASOF join")),
            WrittenJoin::Cross | WrittenJoin::Inner => {
                let pairs = self.context.join(JoinKind::Inner, [l, r], Vec::new())?;
                self.filter(pairs, on)?
            }
            WrittenJoin::Left => self.outer_join(JoinKind::Left, [l, r], on)?,
            WrittenJoin::Right => self.outer_join(JoinKind::Left, [r, l], on)?,
            WrittenJoin::Full => self.outer_join(JoinKind::Full, [l, r], on)?,
            WrittenJoin::Semi => self.outer_join(JoinKind::Semi, [l, r], on)?,
            WrittenJoin::Anti => self.outer_join(JoinKind::Anti, [l, r], on)?,
        };
        let shows_right = !matches!(written, WrittenJoin::Semi | WrittenJoin::Anti);
        let scope = if shows_right { left.scope.and(right.scope) } else { left.scope };
        Ok(Input { relation: relation.compute(merged), scope, order: Vec::new() })
    }

    /// A subquery in the condition is computed on the side whose columns it reads.
    fn outer_join(
        &mut self,
        kind: JoinKind,
        mut sides: [Relation; 2],
        on: Vec<Scalar>,
    ) -> Outcome<Relation> {
        let [left, right] = sides.each_ref().map(Relation::columns);
        let condition = Scalar::all(on.clone());
        for subquery in self.frame().subqueries.iter().map(|it| it.id).collect::<Vec<_>>() {
            let Some(value) = condition.find(&|it| it.as_column() == Some(subquery)) else {
                continue;
            };
            let [reads_left, reads_right] =
                [&left, &right].map(|it| self.frame().find_use(value, it).is_some());
            let [l, r] = sides;
            sides = match (reads_left, reads_right) {
                (true, true) => {
                    let what = "in the ON of this join, a subquery that reads both sides";
                    return Err(Failure::unsupported(value.place, what));
                }
                (true, false) => [self.provide_for(l, [value])?, r],
                (false, _) => [l, self.provide_for(r, [value])?],
            };
        }
        self.context.join(kind, sides, on)
    }

    /// Gives a join's conditions, and the columns that a full join with `USING` has to compute.
    fn constraint(
        &mut self,
        [left, right]: [&mut Scope; 2],
        (written, constraint): (WrittenJoin, &JoinConstraint),
        place: Place,
    ) -> Outcome<(Vec<Scalar>, Definitions)> {
        let names: Vec<(String, Place)> = match constraint {
            JoinConstraint::On(condition) => return Ok((self.condition(condition)?, Vec::new())),
            JoinConstraint::None if written == WrittenJoin::Cross => Vec::new(),
            JoinConstraint::Using(names) => {
                let name = |it: &ast::ObjectName| match &it.0[..] {
                    [ast::ObjectNamePart::Identifier(name)] => {
                        Ok((name.value.clone(), name.span.into()))
                    }
                    _ => Err(Failure::at(
                        it.span(),
                        "USING takes the names of columns, without their tables",
                    )),
                };
                names.iter().map(name).collect::<Outcome<_>>()?
            }
            JoinConstraint::Natural => {
                left.require_known(None).and(right.require_known(None))?;
                self.has_star = true;
                let others = Vec::from_iter(right.star(None).iter().map(|it| fold_name(&it.name)));
                let common =
                    left.star(None).into_iter().filter(|it| others.contains(&fold_name(&it.name)));
                common.map(|it| (it.name.clone(), place)).collect()
            }
            _ => {
                return Err(Failure::at(place, "this join needs ON or USING")
                    .help("for every pair of rows, write CROSS JOIN"));
            }
        };
        if names.is_empty() && written != WrittenJoin::Cross {
            return Err(Failure::at(place, "the two sides have no column in common"));
        }
        let (mut on, mut merged) = (Vec::new(), Vec::new());
        for (name, place) in names {
            let [(at, own), (_, other)] =
                [qualify(left, &name, place)?, qualify(right, &name, place)?];
            let sides = [own, other].map(|id| Scalar::from(id).at(place));
            on.push(sides[0].clone().infix("=", sides[1].clone()));
            self.context.check_condition(&on[on.len() - 1])?;
            let name = left.columns[at].name.clone();
            let id = match written {
                WrittenJoin::Right => other,
                WrittenJoin::Full => {
                    merged.push(
                        self.context.define(&name, Scalar::template("coalesce({}, {})", sides))?,
                    );
                    merged[merged.len() - 1].0
                }
                _ => own,
            };
            left.columns.insert(at, ScopeColumn::new(None, &name, id));
        }
        Ok((on, merged))
    }
}

/// Finds one side's copy of a `USING` column, which from now on needs its table's name.
fn qualify(scope: &mut Scope, name: &str, place: Place) -> Outcome<(usize, ColumnId)> {
    let at = scope.find(None, name, place)?.ok_or_else(|| missing(&[scope], None, name, place))?;
    scope.columns[at].visibility = Visibility::Qualified;
    Ok((at, scope.columns[at].id))
}

/// Applies the column names of `alias (a, b)`.
pub fn rename(outputs: &mut [(String, ColumnId)], alias: Option<&ast::TableAlias>) -> Outcome<()> {
    for (index, column) in alias.iter().flat_map(|alias| &alias.columns).enumerate() {
        outputs.get_mut(index).ok_or_else(|| too_many_names(column))?.0 = column.name.value.clone();
    }
    Ok(())
}

fn too_many_names(extra: &ast::TableAliasColumnDef) -> Failure {
    Failure::at(extra.name.span, "there are more names here than the table has columns")
}
