//! Replays a `console` block of the manual, and compares what its commands print with what it shows.
//!
//! A line that starts with `$ ` is a command, and the lines up to the next one are its standard
//! output and standard error. A line that ends in `...` shows only the start of the real line. A
//! command must exit 0, unless `echo $?` follows it and shows another status.

use regex::Regex;

use super::shell;
use crate::support::watch::{Watching, until};
use crate::support::{Project, finish};

/// Durations, ages and the numbers of commits differ from one run to the next.
const VARYING: &str = r"done in [\d.]+ s|\b(\d+m )?\d+s\b *|last commit: \d+";

/// A reader's terminal, with at most one job in the background.
pub struct Terminal<'a> {
    project: &'a Project,
    background: Option<Watching>,
}

impl<'a> Terminal<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, background: None }
    }

    pub fn replay(&mut self, transcript: &str) {
        let transcript = format!("\n{transcript}");
        let steps = transcript.split("\n$ ").skip(1);
        let mut steps = steps.map(|step| step.split_once('\n').unwrap_or((step, ""))).peekable();
        while let Some((command, shown)) = steps.next() {
            println!("$ {command}");
            let status = steps.next_if(|(next, _)| *next == "echo $?");
            let status = status.map_or(0, |(_, shown)| shown.trim().parse().unwrap());
            let printed = self.enter(command, status);
            assert!(agree(shown, &printed), "`{command}` printed:\n{printed}\nand not:\n{shown}");
        }
    }

    fn enter(&mut self, command: &str, status: i32) -> String {
        if let Some(job) = command.strip_suffix(" &") {
            let mut started = Watching::start(shell(self.project, &format!("exec {job}")));
            // A reader types slowly enough for the job to have started.
            let file = self.project.path(job.rsplit_once("2> ").unwrap().1);
            let log = || std::fs::read_to_string(&file).unwrap_or_default();
            until(|| log().contains("watching") || started.has_ended(), true);
            assert!(!started.has_ended(), "{}", log());
            self.background = Some(started);
            return String::new();
        }
        if command == "kill %1; wait" {
            return self.background.take().unwrap().stop().stdout;
        }
        let outcome = finish(&mut shell(self.project, &format!("exec 2>&1; {command}")));
        assert_eq!(outcome.code, Some(status), "`{command}` printed:\n{}", outcome.stdout);
        outcome.stdout
    }
}

fn agree(shown: &str, printed: &str) -> bool {
    let varying = Regex::new(VARYING).unwrap();
    let [shown, printed] = [shown, printed].map(|text| varying.replace_all(text, "~"));
    let same = |(shown, printed): (&str, &str)| match shown.strip_suffix("...") {
        Some(start) => printed.starts_with(start),
        None => shown == printed,
    };
    shown.lines().count() == printed.lines().count() && shown.lines().zip(printed.lines()).all(same)
}

#[test]
fn only_times_and_marked_ends_may_differ() {
    assert!(agree("a,1\nerror: b...\ndone in 0.01 s", "a,1\nerror: b c\ndone in 2.50 s\n"));
    assert!(!agree("a,1", "a,2\n"));
    assert!(!agree("a,1", "a,1\nb,2\n"));
    assert!(!agree("error: b...", "error: c\n"));
}
