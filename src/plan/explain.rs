//! Explains a plan, as `graph` prints it: the actors of each node and the route of each edge, as
//! text or as a Mermaid chart. Names are escaped, so a chart cannot take them for markup.

use std::fmt::Write;

use super::topology::write::setting;
use super::topology::{Edge, KINDS, MATCHES, NodeKind};
use super::{Op, Plan};
use crate::protocol::query::CompiledQuery;

use crate::ops::operator::Outlet;
use crate::ops::stateful::join::Route;

pub fn name_of<T: PartialEq>(names: &[(&'static str, T)], wanted: T) -> &'static str {
    names.iter().find(|(_, value)| *value == wanted).map_or("", |(name, _)| name)
}

pub fn role(plan: &Plan, node: usize, workers: usize) -> String {
    match (&plan.ops[node], &plan.graph.nodes[node].kind) {
        (Op::Source(_), NodeKind::Source(source)) => {
            let paths: Vec<&str> = source.paths.iter().map(|path| path.as_str()).collect();
            format!("mapper x{workers}, reading {}", paths.join(", "))
        }
        (Op::Join { spec, .. }, _) => {
            format!(
                "reducer x{workers}, {} join, match {}",
                name_of(&KINDS, spec.kind),
                name_of(&MATCHES, spec.matching)
            )
        }
        (Op::Aggregate { .. }, _) => format!("combiner x{workers}, reducer x{workers}"),
        (Op::Distinct { .. } | Op::Recompute { .. }, _) => format!("reducer x{workers}"),
        (Op::Values(rows), _) => format!("{} rows, from the first worker", rows.rows),
        (Op::Sink(sink), NodeKind::Sink(written)) => {
            format!(
                "{}publisher, {} {}",
                if sink.sort.is_some() { "sorter and " } else { "" },
                if written.is_callback { "calling" } else { "writing" },
                written.path.value
            )
        }
        _ => "runs in the actors that feed it".into(),
    }
}

pub fn route(plan: &Plan, node: usize, slot: usize) -> &'static str {
    match (&plan.ops[node], slot) {
        (Op::Join { route: Route::Local, .. }, 0) => "left, stays on its worker",
        (Op::Join { route: Route::Local, .. }, _) => "right, by hash, then broadcast",
        (Op::Join { route: Route::Salted, .. }, 0) => "left, shuffle by hash, hot keys salted",
        (Op::Join { .. }, 0) => "left, shuffle by hash",
        (Op::Join { .. }, _) => "right, shuffle by hash",
        (Op::Aggregate { spec, .. }, _) if spec.placement.is_some() => "combiner, then partitioner",
        (Op::Aggregate { .. }, _) => "combiner, then shuffle by hash",
        (Op::Distinct { .. } | Op::Recompute { .. }, _) => "shuffle by hash",
        (Op::Sink(sink), _) if sink.sort.is_some() => "gathered",
        _ => "direct",
    }
}

/// `live` is the plan for `watch`, which alone has tables.
pub fn output_kind(live: Option<&Plan>, node: usize) -> Option<&'static str> {
    let live = live.filter(|live| !live.graph.nodes[node].is_sink())?;
    Some(if live.is_table(Edge { node, outlet: Outlet::Main }) { "table" } else { "stream" })
}

fn description(plan: &Plan, live: Option<&Plan>, node: usize, workers: usize) -> String {
    let kind = output_kind(live, node).map(|kind| format!(", giving a {kind}"));
    role(plan, node, workers) + &kind.unwrap_or_default()
}

pub fn text(plan: &Plan, live: Option<&Plan>, workers: usize) -> String {
    let mut out = String::new();
    for (index, node) in plan.graph.nodes.iter().enumerate() {
        _ = writeln!(out, "{}: {}", node.title, description(plan, live, index, workers));
        for (slot, input) in node.inputs.iter().enumerate() {
            _ = writeln!(
                out,
                "  <- {} ({})",
                plan.graph.edge_name(**input),
                route(plan, index, slot)
            );
        }
    }
    out
}

pub fn queries(plan: &Plan) -> String {
    let text = |query: &CompiledQuery| match &query.plan.sort_by[..] {
        [] => query.plan.nodes.clone(),
        keys => format!("{}# Its sinks get {}\n", query.plan.nodes, setting("sort_by", keys)),
    };
    Vec::from_iter(plan.graph.queries.values().map(text)).join("\n")
}

pub fn mermaid(plan: &Plan, live: Option<&Plan>, workers: usize) -> String {
    let escape = |text: &str| -> String {
        let is_safe = |letter: char| letter.is_alphanumeric() || " .,_-/".contains(letter);
        text.chars()
            .map(
                |letter| {
                    if is_safe(letter) { letter.into() } else { format!("#{};", letter as u32) }
                },
            )
            .collect()
    };
    let mut out = String::from("flowchart LR\n");
    for (index, node) in plan.graph.nodes.iter().enumerate() {
        _ = writeln!(
            out,
            "  n{index}[\"{}<br>{}\"]",
            escape(&node.title),
            escape(&description(plan, live, index, workers))
        );
        for (slot, input) in node.inputs.iter().enumerate() {
            let outlet = input.outlet.suffix().strip_prefix('.');
            let outlet =
                outlet.map(|name| format!("{}, ", name.replace('_', " "))).unwrap_or_default();
            _ = writeln!(
                out,
                "  n{} -->|\"{outlet}{}\"| n{index}",
                input.node,
                route(plan, index, slot)
            );
        }
    }
    out
}
