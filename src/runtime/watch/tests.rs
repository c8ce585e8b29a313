//! Failures at every step on the disk.

use std::fs;
use std::path::Path;

use crate::storage::disk::observer::Observing;
use crate::{Result, Settings, Summary, Topology, WatchOptions, watch};

fn catch_up(root: &Path) -> Result<Summary> {
    let topology = Topology::from_path(root.join("t.toml"))?;
    watch(&topology, &Settings::default(), WatchOptions { once: true, ..WatchOptions::default() })?
        .join()
}

#[test]
fn a_first_commit_that_fails_at_any_step_is_made_good() {
    for failing in 0.. {
        let root = tempfile::tempdir().unwrap();
        let topology = "source.s = { path = 'a.csv', settle = '0s' }\nsink.s = { input = 's', path = 'out.csv' }";
        fs::write(root.path().join("t.toml"), topology).unwrap();
        fs::write(root.path().join("a.csv"), "id\n1\n").unwrap();
        let mut steps = 0..;
        let observing =
            Observing::new(root.path(), move |_, _, _| match steps.next() < Some(failing) {
                true => Ok(()),
                false => Err(std::io::ErrorKind::StorageFull.into()),
            });
        let outcome = catch_up(root.path());
        drop(observing);
        catch_up(root.path()).unwrap();
        assert_eq!(
            fs::read_to_string(root.path().join("out.csv")).unwrap(),
            "id\n1\n",
            "step {failing}"
        );
        if outcome.is_ok() {
            break;
        }
    }
}
