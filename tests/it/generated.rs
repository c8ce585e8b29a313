//! Help, completions, the manual page and the JSON Schema.

use crate::support::Project;

/// As `--help` lists them.
pub fn commands() -> Vec<String> {
    let help = Project::new().joinflow(&["--help"]).exits(0).stdout;
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example_a_section_of_the_manual_and_completions() {
    let project = Project::new();
    let print = |args: &[&str]| project.joinflow(args).exits(0).stdout;
    let scripts = ["bash", "zsh", "fish", "powershell"].map(|shell| print(&["completions", shell]));
    let manual = print(&["man"]);
    assert!(commands().len() >= 11);
    for command in commands() {
        let help = print(&[&command, "--help"]);
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("joinflow {command}")), "{command}");
        assert!(manual.contains(&format!(".SH \"JOINFLOW {}\"", command.to_uppercase())));
        assert!(scripts.iter().all(|script| script.contains(&command)), "{command}");
    }
}

#[test]
fn the_schema_in_config_is_current() {
    let printed = Project::new().joinflow(&["schema"]).exits(0).stdout;
    assert!(
        printed.lines().eq(include_str!("../../config/topology.schema.json").lines()),
        "run `cargo run -q schema > config/topology.schema.json`"
    );
}
