//! Lays a plan's stages out as a timely dataflow. Rows go through exchanges, and all control
//! messages go to one last operator, so the graph has no cycle.

use std::cell::RefCell;
use std::rc::Rc;

use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::operators::Concatenate;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{Scope, Stream};

use super::context::WorkerContext;
use super::operator::{OperatorOutput, StageOperator, Target};
use super::packet::{ByAddress, Packet};
use crate::ops::operator::Port;
use crate::plan::{Op, Plan};
use crate::stage::{Stage, StageId};

type Streams<'scope> = Vec<Stream<'scope, u64, Packet>>;

/// `stages` are in an order in which rows can flow.
pub fn build(
    scope: Scope<u64>,
    plan: &Plan,
    stages: Vec<(StageId, Box<dyn Stage>)>,
    context: &Rc<RefCell<WorkerContext>>,
) {
    let mut feeders: Vec<[Streams; 2]> =
        (0..StageId::slots(plan)).map(|_| Default::default()).collect();
    let mut control = Streams::new();
    for (id, stage) in stages {
        let mut builder = OperatorBuilder::new(plan.graph.nodes[id.node()].title.clone(), scope);
        let ports =
            [Port::Main, Port::Right].into_iter().zip(std::mem::take(&mut feeders[id.slot()]));
        let mut inputs = Vec::new();
        for (port, streams) in ports.filter(|(_, streams)| !streams.is_empty()) {
            let exchange = DistributorPact(|_| ByAddress);
            inputs.push((port, builder.new_input(scope.concatenate(streams), exchange)));
        }
        // Rows reach a combiner without timely, so that the combiner need not wait for the frontier
        // of all workers.
        let (targets, mut outputs) = (targets(plan, id), Vec::new());
        let exchanged = targets.iter().filter(|(stage, _)| matches!(stage, StageId::Reducer(_)));
        for to in exchanged.copied().map(Some).chain([None]) {
            let (output, stream) = builder.new_output();
            to.map_or(&mut control, |(stage, port)| &mut feeders[stage.slot()][port as usize])
                .push(stream);
            outputs.push((to, output));
        }
        context.borrow_mut().activators[id.slot()] =
            Some(scope.activator_for(builder.operator_info().address));
        let (context, has_input) =
            (context.clone(), !plan.graph.nodes[id.node()].inputs.is_empty());
        builder.build(move |capabilities| {
            let exit = |((to, output), capability)| OperatorOutput { to, output, capability };
            let exits = outputs.into_iter().zip(capabilities).map(exit).collect();
            let mut operator = StageOperator::new(id, stage, targets, exits, has_input);
            move |frontiers| {
                context.borrow_mut().guard(|context| {
                    for ((port, input), frontier) in inputs.iter_mut().zip(frontiers) {
                        input.for_each(|_, packet| context.receive(std::mem::take(packet)));
                        if context.epoch().is_some_and(|epoch| !frontier.less_equal(&epoch)) {
                            context.close(id, *port);
                        }
                    }
                    operator.run(context)
                });
            }
        });
    }
    let mut builder = OperatorBuilder::new("control".into(), scope);
    let mut input = builder.new_input(scope.concatenate(control), DistributorPact(|_| ByAddress));
    let context = context.clone();
    builder.build(move |_| {
        move |frontiers| {
            let context = &mut *context.borrow_mut();
            input.for_each(|_, packet| context.receive(std::mem::take(packet)));
            context.is_over = context.epoch().is_some_and(|epoch| !frontiers[0].less_equal(&epoch));
        }
    });
}

fn targets(plan: &Plan, from: StageId) -> Vec<Target> {
    let target = |(node, port)| match plan.ops[node] {
        Op::Aggregate { .. } => (StageId::Combiner(node), port),
        _ => (StageId::Reducer(node), port),
    };
    match from {
        StageId::Combiner(node) => vec![(StageId::Reducer(node), Port::Main)],
        _ => plan.exits(from.node()).into_iter().map(target).collect(),
    }
}
