//! Each ready topology gives its expected output.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Outcome, Project, files, finish, rows};

#[test]
fn every_topology_gives_its_expected_output() {
    check_all(|command| finish(&mut command()));
}

#[test]
#[cfg(feature = "cluster")]
fn every_topology_gives_the_same_on_three_processes() {
    check_all(|command| crate::support::cluster::Peers::new(3).finish(command));
}

fn check_all(run: impl Fn(&dyn Fn() -> Command) -> Outcome) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let topologies: Vec<_> = files(&root.join("topology"))
        .into_iter()
        .filter(|path| path.extension().unwrap() == "toml")
        .collect();
    assert!(topologies.len() >= 7);
    for topology in topologies {
        let (project, example) =
            (Project::new(), root.join("examples").join(topology.file_stem().unwrap()));
        let command = || {
            let mut command =
                project.command(&["run", topology.to_str().unwrap(), "--workers", "2"]);
            command.env("IN", example.join("sample")).env("OUT", project.path("out"));
            command
        };
        let outcome = run(&command).exits(0);
        let expected = files(&example.join("expected"));
        assert!(!expected.is_empty(), "{}", topology.display());
        for file in expected {
            let sink = format!("out/{}", file.file_stem().unwrap().display());
            let written =
                [rows(&outcome.stdout), project.rows(&sink), project.rows(&format!("{sink}.csv"))]
                    .concat();
            assert_eq!(written, rows(&fs::read_to_string(&file).unwrap()), "{}", file.display());
        }
    }
}
