use fastrand::Rng;
use joinflow::Mode;

use super::Key;
use super::case::Case;
use super::draw::{self, Scale};
use super::join::Join;
use super::nodes::{Kind, Node};

const SMALL: Scale = Scale { rows: [40, 24], keys: 12, hot: [30, 15] };
/// Joins of joins multiply their rows.
const TINY: Scale = Scale { rows: [14, 10], keys: 6, hot: [0, 0] };

/// JOINFLOW_TEST_SEED picks other cases.
pub fn rng(test: u64) -> Rng {
    let seed = std::env::var("JOINFLOW_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    Rng::with_seed(100 * seed + test)
}

/// The joins side by side, each over the same two sources.
fn beside_each_other(joins: &[Join]) -> Vec<Node> {
    let mut nodes = draw::sources();
    for join in joins {
        nodes.push(Node::new(Kind::Join(join.clone()), vec![(0, 0), (1, 0)], &nodes));
    }
    nodes
}

fn check_every_join(mut rng: Rng, mode: Mode) {
    let mut joins = draw::every_join(&mut rng, mode);
    let flipped = |join: &Join| Join { has_condition: !join.has_condition, ..join.clone() };
    joins.extend(joins.iter().map(flipped).collect::<Vec<_>>());
    rng.shuffle(&mut joins);
    for some in joins.chunks(6) {
        Case::check(rng.u64(..), beside_each_other(some), SMALL, mode);
    }
}

#[test]
fn every_join_agrees_with_the_model_in_run() {
    (0..2).for_each(|test| check_every_join(rng(test), Mode::Run));
}

#[test]
fn every_join_agrees_with_the_model_in_watch() {
    check_every_join(rng(2), Mode::Watch);
}

#[test]
fn random_graphs_agree_with_the_model_in_run() {
    let mut rng = rng(3);
    for _ in 0..50 {
        Case::check(rng.u64(..), draw::graph(&mut rng, Mode::Run, 5), TINY, Mode::Run);
    }
}

#[test]
fn random_graphs_agree_with_the_model_in_watch() {
    let mut rng = rng(4);
    for _ in 0..25 {
        Case::check(rng.u64(..), draw::graph(&mut rng, Mode::Watch, 5), TINY, Mode::Watch);
    }
}

/// One join for each `match`, over many left rows and then over a key with many right rows.
fn check_large_joins(mut rng: Rng, mode: Mode) {
    let many_left = Scale { rows: [6000, 60], keys: 40, hot: [60, 0] };
    let many_right = Scale { rows: [6, 6000], keys: 2, hot: [50, 90] };
    for scale in [many_left, many_right] {
        let mut joins = draw::every_join(&mut rng, mode);
        rng.shuffle(&mut joins);
        joins.sort_by_key(|join| join.matching);
        joins.dedup_by_key(|join| join.matching);
        Case::check(rng.u64(..), beside_each_other(&joins), scale, mode);
    }
}

#[test]
fn joins_larger_than_a_batch_agree_with_the_model_in_run() {
    check_large_joins(rng(5), Mode::Run);
}

#[test]
fn joins_larger_than_a_batch_agree_with_the_model_in_watch() {
    check_large_joins(rng(6), Mode::Watch);
}

#[test]
fn tables_larger_than_a_batch_agree_with_the_model() {
    let mut rng = rng(7);
    for mode in [Mode::Run, Mode::Watch] {
        let mut nodes = draw::sources();
        let joins = draw::every_join(&mut rng, Mode::Watch);
        let lookup = joins.into_iter().find(|join| join.matching == "latest").unwrap();
        for (kind, inputs) in [
            (Kind::Aggregate { has_having: true }, vec![(1, 0)]),
            (Kind::Filter, vec![(2, 0)]),
            (Kind::Join(Join { key: Key::Single, ..lookup }), vec![(0, 0), (3, 0)]),
            (Kind::Distinct(Key::Composite), vec![(1, 0)]),
        ] {
            nodes.push(Node::new(kind, inputs, &nodes));
        }
        Case::check(rng.u64(..), nodes, Scale { rows: [100, 7000], keys: 3000, hot: [0, 0] }, mode);
    }
}
