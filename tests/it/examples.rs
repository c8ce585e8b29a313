//! Each ready topology gives its expected output.

use std::fs;
use std::path::Path;

use crate::support::{Project, files, finish, rows};

#[test]
fn every_topology_gives_its_expected_output() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let topologies: Vec<_> = files(&root.join("topology"))
        .into_iter()
        .filter(|path| path.extension().unwrap() == "toml")
        .collect();
    assert!(topologies.len() >= 7);
    for topology in topologies {
        let (project, example) =
            (Project::new(), root.join("examples").join(topology.file_stem().unwrap()));
        let mut command = project.command(&["run", topology.to_str().unwrap(), "--workers", "2"]);
        let outcome =
            finish(command.env("IN", example.join("sample")).env("OUT", project.path("out")))
                .exits(0);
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
