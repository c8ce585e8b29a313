//! Each step on the disk fails in turn, and the next start makes that good.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use super::scenario::{REBUILD, Scenario, Stage};
use super::simulated_disk::{photograph, restore};
use super::{ONCE, entries, job, rows, run_watch, scratch};
use crate::storage::disk::DiskStep;
use crate::storage::disk::observer::Observing;
use crate::{WatchOptions, watch};

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    /// Only one step fails.
    Error,
    /// One step and all later ones fail.
    Death,
}

/// Returns false if `watch` ended before it came to that step. A reader takes parts between the
/// steps.
fn fail_at(scenario: &Scenario, stage: Stage, step: usize, failure: Failure) -> bool {
    let steps = Arc::new(AtomicUsize::new(0));
    let (counted, reader, mut has_renamed) = (steps.clone(), scenario.clone(), false);
    let _observing = Observing::new(&scenario.root, move |kind, _, _| {
        if std::mem::replace(&mut has_renamed, kind == DiskStep::Rename) && !stage.is_rebuilding {
            reader.take_parts();
        }
        match counted.fetch_add(1, Relaxed) {
            at if at == step || at > step && failure == Failure::Death => {
                Err(ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        }
    });
    let options = if stage.is_rebuilding { REBUILD } else { ONCE };
    match scenario.watch(2, options) {
        Err(error) => assert!(error.to_string().contains("no storage space"), "{step}: {error}"),
        // Only tidying up may fail in silence.
        Ok(_) => scenario.check(stage.deliveries, stage.is_rebuilding).unwrap(),
    }
    steps.load(Relaxed) > step
}

/// The lengths of all names and files, in order, which do not depend on a state's random token.
fn outline(path: &Path) -> Vec<(usize, u64)> {
    let about = path.symlink_metadata().unwrap();
    let below = entries(path).into_iter().flat_map(|entry| outline(&entry));
    let mut all: Vec<_> = below.chain([(path.as_os_str().len(), about.len())]).collect();
    all.sort();
    all
}

fn fail_each_step(stage: Stage, memory: Option<usize>) {
    let folder = scratch();
    let scenario = Scenario { memory, ..Scenario::new(folder.path()) };
    for delivery in 1..=stage.deliveries {
        scenario.deliver(delivery);
        if delivery < stage.deliveries || stage.is_rebuilding {
            scenario.watch(2, ONCE).unwrap();
        }
    }
    let (start, mut random) = (photograph(&scenario), fastrand::Rng::with_seed(1));
    let mut last_left = Vec::new();
    for (step, failure) in (0..).flat_map(|step| [(step, Failure::Error), (step, Failure::Death)]) {
        restore(&scenario.root, &start);
        if !fail_at(&scenario, stage, step, failure) {
            return assert!(step > 50);
        }
        // A failed sync leaves what the step before it left, and an error mostly what a death does.
        let left = outline(&scenario.root);
        if std::mem::replace(&mut last_left, left) == last_left {
            continue;
        }
        if random.bool() {
            fail_at(&scenario, stage, random.usize(..30), Failure::Death);
        }
        let recovered = scenario.recover(stage, 1 + step % 2);
        recovered.unwrap_or_else(|fault| panic!("step {step}: {fault}"));
    }
}

#[test]
fn a_first_start_may_fail_at_any_step() {
    fail_each_step(Stage { deliveries: 1, is_rebuilding: false }, None);
}

#[test]
fn a_later_start_may_fail_at_any_step() {
    fail_each_step(Stage { deliveries: 2, is_rebuilding: false }, None);
}

#[test]
fn a_start_that_spills_and_compacts_may_fail_at_any_step() {
    fail_each_step(Stage { deliveries: 2, is_rebuilding: false }, Some(1));
}

#[test]
fn a_rebuild_may_fail_at_any_step() {
    fail_each_step(Stage { deliveries: 2, is_rebuilding: true }, None);
}

#[test]
fn a_file_that_is_rewritten_under_the_reader_gives_the_rows_of_its_new_version_only() {
    let folder = scratch();
    let (root, input) = (folder.path(), folder.path().join("a.csv"));
    let topology = "source.s = { path = 'a.csv', settle = '0s' }
                    sink.s = { input = 's', path = 'out' }";
    let version = |id: &str| format!("id\n{}", format!("{}\n", id.repeat(999)).repeat(2000));
    fs::write(root.join("t.toml"), topology).unwrap();
    fs::write(&input, version("a")).unwrap();
    let mut second = Some(version("b"));
    let _observing = Observing::new(root, move |step, _, _| {
        second.take_if(|_| step == DiskStep::Write).map_or(Ok(()), |text| fs::write(&input, text))
    });
    run_watch(root, 1, ONCE).unwrap();
    assert!(rows(&[root.join("out")], "id\n") == vec!["b".repeat(999); 2000]);
}

#[test]
fn a_stop_writes_a_table_that_is_behind() {
    let folder = scratch();
    let root = folder.path();
    let topology = "source.s = { path = 'in', settle = '0s' }
                    aggregate.a = { input = 's', select = ['count(*) AS n'] }
                    sink.t = { input = 'a', path = 'out.csv' }";
    fs::write(root.join("t.toml"), topology).unwrap();
    fs::create_dir(root.join("in")).unwrap();
    fs::write(root.join("in/a.csv"), "id\n1\n").unwrap();
    run_watch(root, 1, ONCE).unwrap();
    fs::write(root.join("in/b.csv"), "id\n2\n").unwrap();

    // The stop comes during the commit that leaves the table behind.
    let (send, stopper) = mpsc::channel::<Box<dyn Fn() + Send>>();
    let _observing = Observing::new(root, move |step, path, _| {
        if step == DiskStep::Rename && path.ends_with("manifest") {
            stopper.recv().into_iter().for_each(|stop| stop());
        }
        Ok(())
    });
    let (topology, settings) = job(root, 1);
    let running = watch(&topology, &settings, WatchOptions::default()).unwrap();
    send.send(Box::new(running.stopper())).unwrap();
    drop(send);
    running.join().unwrap();
    assert_eq!(rows(&[root.join("out.csv")], "n\n"), ["2"]);
}
