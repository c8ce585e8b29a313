//! Many small files stay within `--memory`, and count together whatever the budget is.

use std::fs;

use crate::arrival::copying;
use crate::arrival_changes::{gzip, joining};
use crate::support::{Project, files};

/// With this budget, memory has room for about ten files.
const TIGHT: [&str; 2] = ["--memory", "1MiB"];

/// Runs a command to its end, and gives its peak memory. That leaves out the program's code, of which
/// the kernel maps several MiB more in one run than in the next.
#[cfg(target_os = "linux")]
fn peak(project: &Project, args: &[&str]) -> usize {
    let mut command = project.command(&[args, &["--memory", "44MiB", "--workers", "1"]].concat());
    let mut child = command.stderr(fs::File::create(project.path("log")).unwrap()).spawn().unwrap();
    let (mut peak, path) = (0, format!("/proc/{}/status", child.id()));
    let figure = |status: &str, name: &str| {
        status.split_once(name)?.1.split_whitespace().next()?.parse::<usize>().ok()
    };
    // The figures are gone once the process has ended.
    while let status = fs::read_to_string(&path).unwrap()
        && let Some((most, code)) = figure(&status, "VmHWM:").zip(figure(&status, "RssFile:"))
    {
        peak = peak.max(most.saturating_sub(code) << 10);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{}", project.read("log"));
    peak
}

/// The measure is what the files add to a job of one file.
#[cfg(target_os = "linux")]
fn stays_small(keys: &str, commands: &[&[&str]]) {
    const FILES: usize = 5000;
    let [one, many] = [1, FILES].map(|count| {
        let project = copying(keys);
        (0..count).for_each(|id| _ = project.write(&format!("in/{id}.csv"), format!("id\n{id}\n")));
        project
    });
    for args in commands {
        let growth = peak(&many, args).saturating_sub(peak(&one, args));
        assert!(growth < 16 << 20, "{args:?} grew by {} MiB", growth >> 20);
        assert_eq!(many.rows("out").len(), FILES);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn run_keeps_little_for_each_file() {
    stays_small("", &[&["run", "t.toml"]]);
}

#[test]
#[cfg(target_os = "linux")]
fn watch_and_a_rebuild_keep_little_for_each_file() {
    let once = ["watch", "t.toml", "--once", "--rebuild"];
    stays_small("after = { archive = 'done' }", &[&once[..3], &once]);
}

/// The last order brings a column and a bad row, and the users sort after all orders.
fn shop() -> Project {
    let project = joining("match = 'latest'");
    for id in 0..300 {
        let (name, text) = (format!("orders/{id:03}.csv"), format!("id,user\n{id},u{}\n", id % 50));
        match id % 7 {
            0 => project.write(&format!("{name}.gz"), gzip(&text)),
            _ => project.write(&name, text),
        };
    }
    for version in 0..100 {
        let text = format!("user,tier\nu{},t{version}\n", version % 50);
        project.write(&format!("users/{version:03}.csv"), text);
    }
    project.write("orders/300.csv", "id,user,note\n300,u0,late\n301,u1,too,many\n");
    project
}

fn joined() -> Vec<String> {
    let early = (0..300).map(|id| format!("{id},u{},,t{}", id % 50, id % 50 + 50));
    let mut rows = Vec::from_iter(early.chain(["300,u0,late,t50".to_owned()]));
    rows.sort();
    rows
}

#[test]
fn run_gives_the_same_rows_and_faults_at_any_budget() {
    for budget in [&TIGHT[..], &[]] {
        let project = shop();
        let run = || project.joinflow(&[&["run", "t.toml"], budget].concat());
        run().says(&["orders/300.csv", "line 3"]);
        assert_eq!(project.rows("out"), joined());
        project.write("orders/999.csv", project.read("orders/001.csv"));
        run().exits(1).says(&["orders/999.csv", "orders/001.csv"]);
    }
}

#[test]
fn watch_takes_them_together_at_any_budget() {
    for budget in [&TIGHT[..], &[]] {
        let project = shop();
        project.write("orders/998.csv", "id,user\n998,u1");
        project.write("orders/999.csv", project.read("orders/001.csv"));
        for flags in [&[][..], &[], &["--rebuild"]] {
            project.once(&[budget, flags].concat());
            assert_eq!(project.rows("out"), joined(), "{budget:?} {flags:?}");
            assert_eq!(project.status()["sources"]["orders"]["held"].as_array().unwrap().len(), 2);
        }
    }
}

#[test]
fn more_files_than_the_budget_can_list_are_refused() {
    let project = copying("");
    for id in 0..41_000 {
        fs::hard_link(project.path("t.toml"), project.path(&format!("in/{id}.csv")))
            .or_else(|_| fs::write(project.path(&format!("in/{id}.csv")), ""))
            .unwrap();
    }
    let args = ["run", "t.toml", "--memory", "44MiB", "--workers", "1"];
    project.joinflow(&args).exits(2).says(&["41000 files", "40960", "--memory 45MiB"]);
    assert!(files(&project.path("out")).is_empty());
}
