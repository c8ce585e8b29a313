//! Lays a plan's stages out as a timely dataflow.

use std::cell::RefCell;
use std::rc::Rc;

use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::operators::Concatenate;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{Scope, Stream};

use super::context::Desk;
use super::guarded;
use super::operator::{Exit, Operator, Stage};
use super::packet::{ByAddress, Mail};
use crate::ops::operator::Port;
use crate::plan::{Op, Plan};
use crate::stage::ReducerStage;

type Streams<'scope> = Vec<Stream<'scope, u64, Mail>>;

/// `reducers` are in the order of their nodes, which is one in which rows can flow.
pub fn build(
    scope: Scope<u64>,
    plan: &Plan,
    reducers: Vec<ReducerStage>,
    desk: &Rc<RefCell<Desk>>,
) {
    let mut feeders: Vec<[Streams; 2]> = plan.ops.iter().map(|_| Default::default()).collect();
    let (mut notes, mut reducers) = (Streams::new(), reducers.into_iter());
    for (node, op) in plan.ops.iter().enumerate() {
        let stage = match op {
            Op::Source(_) => Stage::Mapper(None),
            _ if op.is_reducer() => Stage::reducer(reducers.next().expect("each has a stage")),
            _ => continue,
        };
        let mut builder = OperatorBuilder::new(plan.graph.nodes[node].title.clone(), scope);
        let ports = [Port::Main, Port::Right].into_iter().zip(std::mem::take(&mut feeders[node]));
        let mut inputs = Vec::new();
        for (port, streams) in ports.filter(|(_, streams)| !streams.is_empty()) {
            let exchange = DistributorPact(|_| ByAddress);
            inputs.push((port, builder.new_input(scope.concatenate(streams), exchange)));
        }
        let mut outputs = Vec::new();
        for to in plan.exits(node).into_iter().map(Some).chain([None]) {
            let (output, stream) = builder.new_output();
            to.map_or(&mut notes, |(node, port)| &mut feeders[node][port as usize]).push(stream);
            outputs.push((to, output));
        }
        desk.borrow_mut().activators[node] =
            Some(scope.activator_for(builder.operator_info().address));
        let desk = desk.clone();
        builder.build(move |capabilities| {
            let exit = |((to, output), capability)| Exit { to, output, capability };
            let mut operator = Operator::new(
                node,
                stage,
                outputs.into_iter().zip(capabilities).map(exit).collect(),
            );
            move |frontiers| {
                let desk = &mut *desk.borrow_mut();
                let outcome = guarded(|| {
                    for ((port, input), frontier) in inputs.iter_mut().zip(frontiers) {
                        input.for_each(|_, mail| desk.receive(std::mem::take(mail)));
                        if desk.epoch().is_some_and(|epoch| !frontier.less_equal(&epoch)) {
                            desk.close(node, *port);
                        }
                    }
                    operator.run(desk)
                });
                desk.failure = desk.failure.take().or(outcome.err());
            }
        });
    }
    let mut builder = OperatorBuilder::new("notes".into(), scope);
    let mut input = builder.new_input(scope.concatenate(notes), DistributorPact(|_| ByAddress));
    let desk = desk.clone();
    builder.build(move |_| {
        move |frontiers| {
            let desk = &mut *desk.borrow_mut();
            input.for_each(|_, mail| desk.receive(std::mem::take(mail)));
            desk.is_over = desk.epoch().is_some_and(|epoch| !frontiers[0].less_equal(&epoch));
        }
    });
}
