//! A rebuild with no edit gives the rows that the live run gave, for random topologies and arrivals.

use std::collections::BTreeMap;

use fastrand::Rng;
use joinflow::{Mode, Settings, Topology, WatchOptions};

use super::case::{read_sink, topology};
use super::draw::{self, Scale};
use super::{Expiry, Row};
use crate::support::Project;

const SCALE: Scale = Scale { rows: [8, 6], keys: 5, hot: [0, 0] };

fn start(project: &Project, rng: &mut Rng, rebuild: bool) -> u64 {
    let mut options = WatchOptions::default();
    (options.once, options.rebuild) = (true, rebuild);
    let mut settings = Settings::default().with_workers(rng.usize(1..=3));
    settings.memory = (rng.u8(..4) == 0).then_some(1500);
    let topology = Topology::from_path(project.path("t.toml")).unwrap();
    let status = joinflow::watch(&topology, &settings, options).unwrap().join().unwrap().status;
    assert_eq!(status.held_files().count(), 0);
    status.rejected
}

fn sinks(project: &Project) -> BTreeMap<String, Vec<String>> {
    let names = project.path("out").read_dir().unwrap().map(|it| it.unwrap().file_name());
    let places =
        names.map(|name| format!("out/{}", name.display())).filter(|it| !it.contains("/."));
    places.map(|place| (place.clone(), read_sink(project, &place))).collect()
}

/// The waits are about as long as a start, so that some rows outlast them and others do not.
fn check(seed: u64) -> String {
    let (project, mut rng) = (Project::new(), Rng::with_seed(seed));
    let mut nodes = draw::graph(&mut rng, Mode::Watch, 4);
    // Without deadlines a rebuild joins commits, so that must be drawn too.
    while seed.is_multiple_of(2) && nodes.iter().any(super::nodes::Node::needs_wait) {
        nodes = draw::graph(&mut rng, Mode::Watch, 3);
    }
    let text = topology(&nodes, Expiry::Nothing);
    let has_deadline = |line: &&str| line.starts_with("wait") || line.starts_with("keep");
    let text =
        match seed.is_multiple_of(2) {
            true => text
                .lines()
                .filter(|line| !has_deadline(line))
                .map(|line| format!("{line}\n"))
                .collect(),
            // A group that `keep` drops between the two runs would be a difference of time alone.
            false => (text.split_inclusive("\n["))
                .map(|it| {
                    if it.starts_with("aggregate") { it.into() } else { it.replace("2h", "200ms") }
                })
                .collect::<String>()
                .replace("1h", "60ms"),
        };
    project.write("t.toml", &text);
    let (mut lines, mut names) = (0, Vec::<(usize, String)>::new());
    for round in 0..7 {
        for _ in 0..rng.usize(1..=2) {
            let grows = !names.is_empty() && rng.u8(..3) == 0;
            let source = rng.usize(..2);
            let (source, name) = match grows {
                true => draw::pick(&mut rng, &names),
                false => (source, format!("in/n{source}/{}-{round}-{lines}.csv", rng.u8(..))),
            };
            if !grows {
                project.write(&name, format!("{}\n", Row::HEADER));
                names.push((source, name.clone()));
            }
            for _ in 0..rng.usize(1..=SCALE.rows[source]) {
                lines += 1;
                project.append(&name, &(draw::row(&mut rng, SCALE, source, lines).line() + "\n"));
            }
        }
        start(&project, &mut rng, false);
    }
    // No deadline may be left to fire after the live rows have been read.
    let is_due = |project: &Project| {
        let status = project.status();
        let levels = |section: &str, keys: &[&str]| {
            let nodes = status[section].as_object().unwrap().values();
            nodes.flat_map(|node| keys.iter().map(|key| node[key].as_u64().unwrap())).sum::<u64>()
        };
        levels("joins", &["waiting", "waiting_right"]) > 0 && text.contains("wait")
    };
    while is_due(&project) {
        start(&project, &mut rng, false);
    }
    let live = (start(&project, &mut rng, false), sinks(&project));
    for _ in 0..2 {
        let rebuilt = (start(&project, &mut rng, true), sinks(&project));
        assert_eq!(rebuilt, live, "seed {seed}\n{text}");
    }
    text
}

#[test]
fn a_rebuild_gives_the_rows_of_the_live_run() {
    let mut rng = super::tests::rng(8);
    let topologies: String = (0..16).map(|case| check(rng.u64(..) / 2 * 2 + case % 2)).collect();
    for word in ["latest", "asof", "once", "wait"] {
        assert!(topologies.contains(word), "no topology had `{word}`");
    }
}
