//! Keeps a source's first files from changing the types of what `watch` has stored.
//!
//! Until a source has had a file, its columns count as text. A join may meanwhile store the rows of its
//! other side under text keys, which a key of another type would never match. So a column whose type
//! would change a stored key, cell or accumulator is read as text. A sink still writes it in its type.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::data::Type;
use crate::ops::operator::{Outlet, Port};
use crate::plan::problem::{Problem, Problems};
use crate::plan::{Columns, Op, Plan};

/// A planner gives `None` if the topology has no valid plan for the columns.
type Planner<'a> = &'a dyn Fn(&Columns) -> Option<Arc<Plan>>;

/// A source, and the folded name of one of its columns.
type Name = (String, String);

/// Marks as text the columns that must be, and returns them. `before` is the plan for the sources that
/// had files earlier.
pub fn keep_stored_types(
    before: &Plan,
    columns: &mut Columns,
    planner: Planner,
) -> Result<Vec<Name>, Problems> {
    let mut typed = Vec::new();
    for (source, found) in columns.iter().filter(|(name, _)| !before.columns.contains_key(*name)) {
        let names = found.types.iter().filter(|(_, it)| it.ty() != Type::Text);
        typed.extend(names.map(|(name, _)| (source.clone(), name.clone())));
    }
    let stored = stored_types(before, &before.columns);
    // The result has the node of each stored value whose type would change.
    let changes = |columns: &Columns| {
        let mut new = stored_types(&*planner(columns)?, &before.columns);
        new.retain(|part, ty| stored.get(part).is_some_and(|old| old != ty));
        Some(Vec::from_iter(new.into_keys().map(|(node, _)| node)))
    };
    // Halving finds the few columns that matter among thousands with few plans.
    let (mut left, mut groups) = (changes(columns).unwrap_or_default(), vec![&typed[..]]);
    let mut as_text = Vec::new();
    while let Some(group) = groups.pop().filter(|_| !left.is_empty()) {
        set_text(columns, group, true);
        match (changes(columns), group) {
            (Some(fewer), [only]) if fewer.len() < left.len() => {
                left = fewer;
                as_text.push(only.clone());
                continue;
            }
            (same, [_, _, ..]) if same.as_ref() != Some(&left) => {
                groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
            }
            _ => {}
        }
        set_text(columns, group, false);
    }
    let Some(node) = left.first().map(|&node| &before.graph.nodes[node]) else {
        return Ok(as_text);
    };
    let message = format!("their types would change what [{}] has stored", node.title);
    let help = "recompute everything with `watch --rebuild`; `types` on the source avoids this";
    Err(before.graph.report(vec![Problem::at(&node.span, message).help(help)]))
}

fn set_text(columns: &mut Columns, which: &[Name], is_text: bool) {
    for (source, name) in which {
        if let Some(found) = columns.get_mut(source).and_then(|it| it.types.get_mut(name)) {
            found.is_text = is_text;
        }
    }
}

/// Says, for each node and outlet, whether the sources in `read` alone can make rows come out of
/// it.
fn reached(plan: &Plan, read: &Columns) -> Vec<[bool; Outlet::ALL.len()]> {
    let mut reached: Vec<[bool; Outlet::ALL.len()]> = Vec::new();
    for (node, op) in plan.graph.nodes.iter().zip(&plan.ops) {
        let inputs =
            Vec::from_iter(node.inputs.iter().map(|it| reached[it.node][it.outlet as usize]));
        let is_reached = |side: Port| inputs.get(side as usize) == Some(&true);
        let mut outlets = Outlet::ALL.map(|outlet| outlet.side().is_some_and(is_reached));
        outlets[Outlet::Main as usize] = match (op, &inputs[..]) {
            (Op::Source(_), _) => read.contains_key(&node.name),
            (Op::Values(_), _) => true,
            (Op::Join { spec, .. }, &[left, right]) => {
                left && (right || spec.kind.emits_unmatched_left())
                    || right && spec.kind.emits_unmatched_right()
            }
            _ => inputs.contains(&true),
        };
        reached.push(outlets);
    }
    reached
}

/// Gives the type of each value that the sources in `read` can have stored, by node and by a name
/// for the value.
fn stored_types(plan: &Plan, read: &Columns) -> BTreeMap<(usize, String), Type> {
    let (reached, mut types) = (reached(plan, read), BTreeMap::new());
    for node in plan.reducers() {
        let inputs = plan.graph.nodes[node].inputs.iter().enumerate();
        for (slot, _) in inputs.filter(|(_, input)| reached[input.node][input.outlet as usize]) {
            let mut add = |name: String, ty: Type| types.insert((node, name), ty);
            let keys = match &plan.ops[node] {
                Op::Join { spec, keying, .. } => {
                    for column in &[&spec.left, &spec.right][slot].layout.columns {
                        add(format!("{slot} {}", column.id), column.ty);
                    }
                    keying[slot].key_types().to_vec()
                }
                Op::Aggregate { spec, .. } => spec.input.columns.iter().map(|it| it.ty).collect(),
                Op::Distinct { keying, .. } => keying.key_types().to_vec(),
                Op::Recompute { spec, keying, .. } => {
                    spec.layouts[0].columns.iter().for_each(|it| _ = add(it.id.clone(), it.ty));
                    keying.key_types().to_vec()
                }
                _ => Vec::new(),
            };
            keys.into_iter().enumerate().for_each(|(index, ty)| _ = add(index.to_string(), ty));
        }
    }
    types
}
