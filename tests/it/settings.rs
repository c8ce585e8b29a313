//! Settings come from a flag, else the environment, else a file.

use std::path::Path;

use crate::support::{Project, files, finish};

fn project() -> Project {
    let project = Project::new();
    project.write("a.csv", "k,x,y\n1,2,3\n").write(
        "t.toml",
        "source.a = { path = 'a.csv', settle = '0s' }
        join.j = { left = 'a', right = 'a', on = 'k', match = 'all' }
        sink.o = { input = 'j', path = 'out' }",
    );
    project
}

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let project = project();
    project.write("s.toml", "\u{feff}workers = 3\r\n");
    let workers = |args: &[&str], variables: &[(&str, &str)]| {
        let mut command = project.command(&[&["run", "t.toml", "--json"], args].concat());
        let status = finish(command.envs(variables.iter().copied())).exits(0).json();
        status["joins"]["j"]["reducer_rows"].as_array().unwrap().len()
    };
    let variables = [("JOINFLOW_CONFIG", "s.toml"), ("JOINFLOW_WORKERS", "4")];
    assert_eq!(workers(&["--config", "s.toml"], &[]), 3);
    assert_eq!(workers(&[], &variables[..1]), 3);
    assert_eq!(workers(&[], &variables), 4);
    assert_eq!(workers(&["--workers", "5"], &variables), 5);
    assert_eq!(workers(&[], &[variables[0], ("JOINFLOW_WORKERS", "")]), 3);

    project.write("s.toml", "quiet = true");
    let mut command = project.command(&["run", "t.toml", "--config", "s.toml"]);
    assert!(finish(&mut command).exits(0).stderr.is_empty());
    assert!(!finish(command.env("JOINFLOW_QUIET", "false")).exits(0).stderr.is_empty());
}

#[test]
fn a_path_in_the_file_is_relative_to_the_file() {
    let project = project();
    project.write("etc/s.toml", "state = 'kept'").once(&["--config", "etc/s.toml"]).exits(0);
    assert!(project.path("etc/kept").is_dir() && !project.path("t.state").exists());
}

#[test]
fn every_sample_loads_and_so_does_every_line_that_it_offers() {
    let project = project();
    let all = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("config"));
    for sample in all.into_iter().filter(|file| file.extension().is_some_and(|it| it == "toml")) {
        let text = std::fs::read_to_string(&sample).unwrap();
        let settings = text.lines().filter(|line| line.contains(" = "));
        let all: Vec<&str> = settings.map(|line| line.trim_start_matches("# ")).collect();
        assert!(!all.is_empty(), "{}", sample.display());
        for text in [all.join("\n"), text.clone()] {
            project
                .write("s.toml", text)
                .joinflow(&["check", "t.toml", "--config=s.toml"])
                .exits(0);
        }
    }
}

#[test]
fn a_setting_that_cannot_be_used_is_refused() {
    let project = project();
    project.write("s.toml", "worker = 3");
    for (flag, cause) in [
        ("--config=s.toml", "unknown field `worker`"),
        ("--config=none.toml", "none.toml"),
        ("--workers=0", "--workers"),
        ("--workers=1000", "at most 256"),
        ("--max-record=1GiB", "at most 256"),
    ] {
        project.joinflow(&["run", "t.toml", flag]).exits(2).says(&[cause]);
    }
    project.joinflow(&["run", "t.toml", "--max-columns=2"]).exits(1).says(&["a.csv", "columns"]);
}

#[test]
fn messages_can_be_json_or_left_out() {
    let project = project();
    assert_eq!(project.joinflow(&["run", "t.toml", "--quiet"]).exits(0).stderr, "");
    for (topology, code) in [("t.toml", 0), ("a.csv", 2)] {
        let log = project.joinflow(&["run", topology, "--log-format", "json"]).exits(code).stderr;
        assert!(!log.is_empty());
        for line in log.lines() {
            assert!(line.parse::<serde_json::Value>().unwrap()["message"].is_string());
        }
    }
}

#[test]
fn a_topology_saved_on_windows_loads() {
    let project = project();
    let text = format!("\u{feff}{}\r\n", project.read("t.toml").replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.into_bytes(), utf16] {
        project.write("t.toml", saved).joinflow(&["run", "t.toml"]).exits(0);
        assert_eq!(project.rows("out"), ["1,2,3,2,3"]);
    }
}
