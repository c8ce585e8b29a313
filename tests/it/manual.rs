//! Runs the commands and topologies that the README and the manual show. Their Rust is in doctests.
//!
//! The guide is followed from top to bottom in an empty folder. The examples of every other page run
//! in a folder that has the files of which they speak.

mod transcript;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use self::transcript::Terminal;
use crate::support::postgres::{self, Database};
use crate::support::watch::{Watching, until};
use crate::support::{Project, files, finish};
use crate::writing::convert;

/// These build, install or time joinflow, which `.ci/` and `benches/` see to.
const OTHER_TOOLS: [&str; 6] = ["cargo ", "pip ", "uvx ", "maturin ", "benches/", ".ci/"];

const ORDERS: &str = r#"order_id,user_id,amount,quantity,ordered_at,items
1,7,12.50,2,2026-01-31 23:30:00,"[{""price"":2,""count"":3}]"
2,915,3,1,2026-02-01 10:00:00,[]
"#;
const USERS: &str = "user_id,name,city\n7,Ada,Oslo\n8,Bo,Rome\n";
const SOURCES: &str = "source.orders.path = 'in/orders'\nsource.users.path = 'in/users'\n";
const JOIN: &str =
    "join.joined = { left = 'orders', right = 'users', on = 'user_id', match = 'latest' }
sink.out = { input = 'joined', path = 'out/joined' }";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    let mut pages = [files(&root().join("docs")), vec![root().join("README.md")]].concat();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages
}

fn guide() -> PathBuf {
    root().join("docs/guide.md")
}

fn reference_pages() -> Vec<PathBuf> {
    pages().into_iter().filter(|page| *page != guide()).collect()
}

/// A fenced block of a page.
struct Block {
    language: String,
    body: String,
    /// The name to save it under, where the text before it ends in a name and a colon.
    file: Option<String>,
}

fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap();
    let pieces: Vec<&str> = text.split("\n```").collect();
    let block = |(before, fenced): (&&str, &&str)| {
        let (language, body) = fenced.split_once('\n').unwrap();
        let file = before.trim_end().strip_suffix("`:").and_then(|it| it.rsplit('`').next());
        Block { language: language.into(), body: body.into(), file: file.map(String::from) }
    };
    pieces.iter().zip(&pieces[1..]).step_by(2).map(block).collect()
}

/// The files that the examples speak of.
fn a_readers_folder() -> Project {
    let project = Project::new();
    for name in ["orders.csv", "orders/monday.csv", "in/orders/monday.csv"] {
        project.write(name, ORDERS);
    }
    project.write("users.csv", USERS).write("in/users/users.csv", USERS);
    project.write("trades.csv", "symbol,at\nA,2026-01-31 10:00:05\n");
    project.write("quotes.csv", "symbol,at,price\nA,2026-01-31 10:00:00,1.5\n");
    project.write("invoices.csv", "invoice,due\nA,100.00\nB,100.04\n");
    project.write("payments.csv", "payment,paid\nP,100.04\nQ,99.98\n");
    project.write("load.sh", "#!/bin/sh\ncat > loaded\n");
    fs::set_permissions(project.path("load.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    project.write("orders.toml", [SOURCES, JOIN].concat());
    project
}

fn commands(page: &Path) -> Vec<String> {
    let mut commands = Vec::new();
    for Block { language, body, .. } in
        blocks(page).into_iter().filter(|it| it.language != "console")
    {
        let is_script = ["sh", "bash"].contains(&language.as_str());
        for line in body.replace("\\\n", "").replace("cargo run --release --", "joinflow").lines() {
            commands
                .extend(line.strip_prefix("$ ").or(is_script.then_some(line)).map(String::from));
        }
    }
    commands.retain(|line| !line.is_empty() && !OTHER_TOOLS.iter().any(|it| line.starts_with(it)));
    commands
}

/// A reader's folder that also has the examples of a checkout.
fn a_checkout() -> Project {
    let project = a_readers_folder();
    project.write("users.xlsx", convert("id,name\n7,Ada\n", "", "users.xlsx", ""));
    for file in ["topology", "examples", "config"].iter().flat_map(|it| files(&root().join(it))) {
        project
            .write(file.strip_prefix(root()).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
    project
}

/// A `watch` goes on beside the page's later commands, as if in another terminal.
fn run_in_order(commands: &[String]) {
    let project = a_checkout();
    let mut watching: Option<Watching> = None;
    for line in commands {
        println!("$ {line}");
        let is_watch = line.starts_with("joinflow watch");
        watching.take_if(|_| is_watch).map(Watching::stop);
        if is_watch && !line.contains("--once") && !line.contains("--dry-run") {
            let started = Watching::start(shell(&project, &format!("exec {}", on_any_port(line))));
            until(|| started.log().contains("watching"), true);
            watching = Some(started);
        } else {
            finish(&mut shell(&project, line)).exits(0);
        }
    }
    watching.map(Watching::stop);
}

/// The port that a page names may be taken.
fn on_any_port(line: &str) -> String {
    let mut words: Vec<&str> = line.split(' ').collect();
    if let Some(flag) = words.iter().position(|&word| word == "--listen") {
        words[flag + 1] = "127.0.0.1:0";
    }
    words.join(" ")
}

fn shell(project: &Project, line: &str) -> std::process::Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_joinflow")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = std::process::Command::new("sh");
    command.args(["-c", line]).env("PATH", path).current_dir(project.path(""));
    command
}

#[test]
fn every_command_runs() {
    let by_page: Vec<Vec<String>> = reference_pages().iter().map(|page| commands(page)).collect();
    assert!(by_page.concat().len() >= 8);
    by_page.iter().filter(|commands| !commands.is_empty()).for_each(|it| run_in_order(it));
}

#[test]
fn every_transcript_shows_what_is_printed() {
    for page in reference_pages() {
        let mut transcripts = blocks(&page);
        transcripts.retain(|block| block.language == "console");
        if !transcripts.is_empty() {
            let project = a_checkout();
            let mut terminal = Terminal::new(&project);
            transcripts.iter().for_each(|block| terminal.replay(&block.body));
        }
    }
}

/// The command that an example for cron, systemd or Airflow would start, as the guide's folder needs it.
fn scheduled_command(example: &str) -> String {
    let line = example.split_once("/usr/local/bin/").unwrap().1.split(['\n', '"']).next().unwrap();
    line.replace("/srv/shop/", "")
}

/// Gives `None` for an example that needs a database, if there is none.
fn with_database(example: &str, database: Option<&Database>) -> Option<String> {
    if !["DATABASE_URL", "managers.toml"].iter().any(|it| example.contains(it)) {
        return Some(example.into());
    }
    let psql = format!("$ {} ", postgres::programs()?.join("psql").display());
    Some(example.replace("${DATABASE_URL}", &database?.url).replace("$ psql ", &psql))
}

#[test]
fn the_guide_can_be_followed_from_an_empty_folder() {
    let project = Project::new();
    let mut terminal = Terminal::new(&project);
    let database = Database::new();
    for Block { language, body, file } in blocks(&guide()) {
        let Some(body) = with_database(&body, database.as_ref()) else { continue };
        match language.as_str() {
            "console" => terminal.replay(&body),
            "csv" | "toml" | "sql" => _ = project.move_in(&file.unwrap(), body + "\n"),
            // The tests of the Python module run these.
            "python" if body.starts_with("import joinflow") => {}
            "crontab" | "python" => {
                _ = finish(&mut shell(&project, &scheduled_command(&body))).exits(0)
            }
            "ini" => terminal
                .replay(&format!("$ {} 2> unit.log &\n$ kill %1; wait", scheduled_command(&body))),
            other => panic!("the guide has a block of `{other}`, which no test runs"),
        }
    }
    assert_eq!(project.rows("out/revenue.csv"), ["Oslo,4,26.25", "Rome,2,40.00"]);
}

/// A fragment gets the sources that it lacks, and a sink for each of its nodes.
fn completed(text: &str) -> String {
    let mut topology: toml::Table = text.parse().unwrap();
    let mut defaults = SOURCES.to_owned();
    for (section, nodes) in topology.iter().filter(|_| !topology.contains_key("sink")) {
        for name in nodes.as_table().expect(section).keys() {
            defaults += &format!("sink.{name} = {{ input = '{name}', path = 'out/{name}' }}\n");
        }
    }
    for (section, nodes) in defaults.parse::<toml::Table>().unwrap() {
        topology.entry(section).or_insert(nodes);
    }
    topology.to_string()
}

#[test]
fn every_topology_gives_rows_in_run_and_is_ready_for_watch() {
    let all = reference_pages().into_iter().flat_map(|page| blocks(&page));
    let topologies = Vec::from_iter(all.filter(|block| block.language == "toml"));
    assert!(topologies.len() >= 4);
    for Block { body: text, .. } in topologies {
        let database = text.contains("DATABASE_URL").then(Database::new).flatten();
        let Some(text) = with_database(&text, database.as_ref()) else { continue };
        let project = a_readers_folder();
        let status = project.run(&completed(&text), &["--json"]).exits(0).json();
        let mut sinks = status["sinks"].as_object().unwrap().values();
        assert!(sinks.all(|sink| sink["rows"] != 0), "{text}");
        project.joinflow(&["check", "t.toml", "--watch"]).exits(0);
    }
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_kept = |letter: &char| letter.is_alphanumeric() || ['-', '_'].contains(letter);
    headings.map(|(_, it)| it.replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let others = ["CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    for page in pages().into_iter().chain(others) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = link.split(')').next().unwrap();
            let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if name.is_empty() { page.clone() } else { page.with_file_name(name) };
            let has_heading =
                || anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor);
            let is_there = link.contains("://") || (target.exists() && has_heading());
            assert!(is_there, "{} links to {link}", page.display());
        }
    }
}
