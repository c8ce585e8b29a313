//! The rules of arrival for files that were read so long ago that their receipts are in sorted runs.

use std::fs;

use crate::arrival::{copying, csv};
use crate::support::{Project, files};

const BATCHES: usize = 3;
const FILES: usize = 1100;

/// File `N.csv` has the one row `N,1`.
fn with_history(keys: &str) -> Project {
    let project = copying(keys);
    for batch in 0..BATCHES {
        for id in (batch..BATCHES * FILES).step_by(BATCHES) {
            project.write(&format!("in/{id}.csv"), csv(&format!("{id},1\n")));
        }
        project.once(&[]).exits(0);
    }
    let state = files(&project.path("t.state"));
    assert!(state.iter().any(|file| file.to_string_lossy().ends_with("merged.log")), "{state:?}");
    project
}

#[test]
fn old_files_are_still_known_by_path_content_and_identity() {
    let project = with_history("");
    fs::remove_file(project.path("in/1.csv")).unwrap();
    project.once(&[]).exits(0);
    project.write("in/1.csv", csv("1,1\n")).rename("in/2.csv", "in/moved.csv");
    project.append("in/3.csv", "3,2\nbad\n").write("in/4.csv", csv("4,2\n"));
    project.once(&[]).exits(3).says(&["in/3.csv, line 4", "holding in/4.csv"]);
    project.wait("in/moved.csv").exits(0);
    assert_eq!(project.rows("out").len(), BATCHES * FILES + 1);
    assert_eq!(project.status()["files"].as_array().unwrap().len(), BATCHES * FILES);

    fs::remove_file(project.path("in/5.csv")).unwrap();
    project.once(&["--rebuild"]).exits(1).says(&["in/5.csv", "--force"]);
}

#[test]
fn old_files_that_were_removed_keep_their_receipts_and_damage_to_those_is_found_at_the_start() {
    let project = with_history("after = 'delete'");
    project.wait("in/1.csv").exits(0);
    project.write("in/1.csv", csv("1,2\n")).write("in/again.csv", csv("2,1\n"));
    project.once(&[]).exits(3).says(&["holding in/again.csv", "as in/2.csv"]);
    assert_eq!(project.rows("out").len(), BATCHES * FILES + 1);
    assert_eq!(project.status()["files"][0]["state"], "deleted");

    let state = files(&project.path("t.state"));
    let run = state.iter().find(|file| file.to_string_lossy().ends_with("merged.log")).unwrap();
    let mut bytes = fs::read(run).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(run, bytes).unwrap();
    project.once(&[]).exits(1).says(&["merged.log", "--rebuild"]);
}
