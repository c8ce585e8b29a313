//! Turns the names of inputs into edges, and sorts the nodes so that each follows its inputs. A
//! cycle, or a graph past the limits below, is reported as a mistake.

use std::collections::HashMap;

use super::key_reader::Located;
use super::{Edge, Node, NodeKind};
use crate::ops::operator::Outlet;
use crate::plan::problem::{Problem, suggest};

/// A chain of nodes is limited, since a stage runs its chain by recursion.
const MAX_DEPTH: usize = 256;
const MAX_PATHS: usize = 4096;

/// Nodes whose inputs cannot be found are left out, and so are those that they feed.
pub fn connect(nodes: Vec<(Node, Vec<Located<String>>)>, problems: &mut Vec<Problem>) -> Vec<Node> {
    let (mut nodes, inputs): (Vec<Node>, Vec<_>) = nodes.into_iter().unzip();
    let names = index_names(&nodes, problems);
    for (index, inputs) in inputs.iter().enumerate() {
        for input in inputs {
            match resolve(input, &nodes, &names) {
                Ok(edge) => {
                    nodes[index].inputs.push(Located { value: edge, span: input.span.clone() })
                }
                Err(problem) => {
                    problems.push(problem);
                    nodes[index].is_broken = true;
                }
            }
        }
    }
    let order = sort(&nodes, problems);
    let mut rank = vec![0; nodes.len()];
    order.iter().enumerate().for_each(|(new, &old)| rank[old] = new);
    let renumber = |&old: &usize| {
        let mut node = nodes[old].clone();
        node.inputs.iter_mut().for_each(|input| input.value.node = rank[input.node]);
        node
    };
    let nodes: Vec<Node> = order.iter().map(renumber).collect();
    if let Some(problem) = too_many_paths(&nodes) {
        problems.push(problem);
        return Vec::new();
    }
    nodes
}

/// A map runs once for each way that rows reach it, and unions of unions multiply those.
fn too_many_paths(nodes: &[Node]) -> Option<Problem> {
    let mut paths = Vec::new();
    for node in nodes {
        let is_map = matches!(node.kind, NodeKind::Map(_));
        paths.push(if is_map {
            node.inputs.iter().map(|input| paths[input.node]).sum()
        } else {
            1
        });
        if paths[paths.len() - 1] > MAX_PATHS {
            return Some(Problem::at(
                &node.span,
                format!("rows reach this map in over {MAX_PATHS} ways, which is the limit"),
            ));
        }
    }
    None
}

fn index_names(nodes: &[Node], problems: &mut Vec<Problem>) -> HashMap<String, usize> {
    let mut names = HashMap::new();
    for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_sink()) {
        if let Some(first) = names.insert(node.name.clone(), index) {
            let message = format!("[{}] has the same name as [{}]", node.title, nodes[first].title);
            problems.push(
                Problem::at(&node.span, message).help("rename one; only a sink may reuse a name"),
            );
        }
    }
    names
}

/// Finds the edge that an input names, among nodes that are connected already.
pub fn find(input: &Located<String>, nodes: &[Node]) -> Result<Edge, Problem> {
    resolve(input, nodes, &index_names(nodes, &mut Vec::new()))
}

fn resolve(
    input: &Located<String>,
    nodes: &[Node],
    names: &HashMap<String, usize>,
) -> Result<Edge, Problem> {
    let is_join = |node: &Node| matches!(node.kind, NodeKind::Join(_));
    let named = |outlet: Outlet| Some((input.strip_suffix(outlet.suffix())?, outlet));
    let (name, outlet) = match names.contains_key(input.as_str()) {
        true => None,
        false => Outlet::ALL.into_iter().rev().find_map(named),
    }
    .unwrap_or((input.as_str(), Outlet::Main));
    match names.get(name) {
        Some(&node) if outlet == Outlet::Main || is_join(&nodes[node]) => Ok(Edge { node, outlet }),
        Some(_) => Err(Problem::at(
            &input.span,
            format!("`{name}` is not a join, so it has no unmatched rows"),
        )),
        None => {
            let mut choices = Vec::new();
            for node in nodes.iter().filter(|node| !node.is_sink()) {
                let outlets =
                    Outlet::ALL.into_iter().filter(|&it| it == Outlet::Main || is_join(node));
                choices.extend(outlets.map(|outlet| format!("{}{}", node.name, outlet.suffix())));
            }
            let choices: Vec<&str> = choices.iter().map(String::as_str).collect();
            let problem =
                Problem::at(&input.span, format!("there is no input named `{}`", input.value));
            Err(problem.help(suggest(input, &choices, "inputs")))
        }
    }
}

fn sort(nodes: &[Node], problems: &mut Vec<Problem>) -> Vec<usize> {
    let mut order = Vec::new();
    let mut placed = vec![false; nodes.len()];
    for _ in 0..MAX_DEPTH {
        let is_ready = |&node: &usize| {
            !placed[node] && nodes[node].inputs.iter().all(|input| placed[input.node])
        };
        let layer: Vec<usize> = (0..nodes.len()).filter(is_ready).collect();
        if layer.is_empty() {
            problems.extend(
                placed.iter().position(|&placed| !placed).map(|node| cycle(nodes, &placed, node)),
            );
            return order;
        }
        layer.iter().for_each(|&node| placed[node] = true);
        order.extend(layer);
    }
    problems
        .push(Problem::new(format!("a chain has {MAX_DEPTH} nodes or more, which is the limit")));
    order
}

/// Finds a cycle by following unsorted inputs until a node repeats.
fn cycle(nodes: &[Node], placed: &[bool], mut node: usize) -> Problem {
    let mut path = Vec::new();
    while !path.contains(&node) {
        path.push(node);
        node = nodes[node]
            .inputs
            .iter()
            .map(|input| input.node)
            .find(|&input| !placed[input])
            .unwrap_or(node);
    }
    let members = path.iter().rev().take_while(|&&member| member != node).chain([&node]);
    let names: Vec<&str> =
        [&node].into_iter().chain(members).map(|&member| nodes[member].name.as_str()).collect();
    Problem::at(&nodes[node].span, format!("these nodes form a cycle: {}", names.join(" -> ")))
        .help("rows must flow one way, from sources to sinks")
}
