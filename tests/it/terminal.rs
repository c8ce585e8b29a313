//! What `watch` and `sql` write to a terminal, to a log, and to a pipe that closes.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::{Child, Stdio};
use std::ptr::null_mut;
use std::sync::mpsc;

use serde_json::Value;

use crate::pending::{LOOKUP, shop};
use crate::support::Project;
use crate::support::watch::until;

/// A command that writes to a terminal. Killed when dropped.
struct OnTerminal {
    child: Child,
    written: mpsc::Receiver<Vec<u8>>,
    screen: String,
}

impl OnTerminal {
    fn start(project: &Project, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut command = project.command(&[&["watch", "t.toml"], flags].concat());
        command.env("TERM", "xterm").env_remove("NO_COLOR").envs(variables.iter().copied());
        Self::spawn(|terminal| command.stderr(terminal).spawn().unwrap())
    }

    fn spawn(start: impl FnOnce(File) -> Child) -> Self {
        let (mut near, mut far) = (0, 0);
        let mut size = libc::winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: each pointer is null or to a live value, and the two descriptors have no other owner.
        let [mut near, far] = unsafe {
            assert_eq!(
                libc::openpty(&mut near, &mut far, null_mut(), null_mut(), &raw mut size),
                0
            );
            [near, far].map(|descriptor| File::from_raw_fd(descriptor))
        };
        let (sender, written) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = near.read(&mut bytes) {
                _ = sender.send(bytes[..count].to_vec());
            }
        });
        Self { child: start(far), written, screen: String::new() }
    }

    /// Gives all that has been written, once it has `phrase`.
    #[track_caller]
    fn shows(&mut self, phrase: &str) -> &str {
        let lacking = || {
            let bytes: Vec<u8> = self.written.try_iter().flatten().collect();
            self.screen.push_str(&String::from_utf8_lossy(&bytes));
            (!self.screen.contains(phrase)).then(|| self.screen.clone())
        };
        until(lacking, None);
        &self.screen
    }
}

impl Drop for OnTerminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn has_colour(screen: &str) -> bool {
    screen.contains("\x1b[0m")
}

#[test]
fn a_terminal_gets_a_live_summary_with_colour_unless_that_is_refused() {
    for no_color in ["", "1"] {
        let project = shop(LOOKUP);
        let mut terminal = OnTerminal::start(&project, &[], &[("NO_COLOR", no_color)]);
        terminal.shows("Watching t.toml");
        project.deliver("orders/a.csv", "id,user_id\n1,7\n");
        terminal.shows("1 waiting");
        terminal.shows("joinflow pending t.toml");
        project.deliver("users/u.csv", "user_id\n7\n").move_in("users/\x1b]0;x.csv", "\"");
        terminal.shows("1 joined");
        let screen = terminal.shows("held users/");
        assert!(screen.contains("holding users/") && !screen.contains("committed"), "{screen}");
        assert!(!screen.contains("\x1b]"), "{screen:?}");
        assert_eq!(has_colour(screen), no_color.is_empty(), "{screen:?}");
    }
}

#[test]
fn a_dumb_terminal_gets_lines_and_a_quiet_one_only_warnings() {
    for (flags, term, logs) in [(&[][..], "dumb", true), (&["--quiet"], "xterm", false)] {
        let project = shop(LOOKUP);
        let mut terminal = OnTerminal::start(&project, flags, &[("TERM", term)]);
        project.deliver("orders/a.csv", "id,user_id\n1,7\n").move_in("users/u.csv", "\"");
        let screen = terminal.shows("holding users/u.csv");
        assert_eq!(screen.contains("committed orders/a.csv"), logs, "{screen}");
        assert!(!screen.contains("Watching"), "{screen}");
        assert_eq!(has_colour(screen), term != "dumb");
    }
}

#[test]
fn a_log_gets_one_line_for_each_event() {
    for format in ["text", "json"] {
        let project = shop(&format!("{LOOKUP}\nkind = 'left'\nwait = '1h'"));
        let watching = project.spawn_watch(&["--log-format", format]);
        project.move_in("users/u.csv", "\"").wait("users/u.csv").exits(3);
        project.deliver("users/u.csv", "user_id\n7\n");
        project.deliver("orders/a\nb.csv", "id,user_id\n1,8\n2,\n3\n");
        until(|| watching.log().contains("rejected 1 row"), true);
        let log = watching.log();
        for event in [
            "holding users/u.csv: ",
            "no longer holding",
            r"committed orders/a\nb.csv",
            "no partner",
        ] {
            assert_eq!(log.matches(event).count(), 1, "{event}: {log}");
        }
        assert!(
            !log.contains('\x1b') && log.lines().all(|line| line.starts_with(['2', '{'])),
            "{log}"
        );
        let line = log.lines().rfind(|line| line.contains("committed")).unwrap();
        match line.parse::<Value>() {
            Ok(event) => {
                assert_eq!([&event["rows"], &event["rejected"], &event["waiting"]], [3, 1, 1])
            }
            Err(_) => {
                assert!(format == "text" && line.ends_with("rows=3 rejected=1 waiting=1"), "{line}")
            }
        }
    }
}

#[test]
fn watch_outlives_a_closed_log_and_ends_well_when_its_rows_have_no_reader() {
    let project = Project::new();
    project.write("t.toml", "source.a.path = 'in'\nsink.out = { input = 'a', path = '-' }");
    let mut command = project.command(&["watch", "t.toml"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stderr = None;
    project.deliver("in/a.csv", "k\n1\n").deliver("in/b.csv", "k\n2\n");
    child.stdout = None;
    let mut files = 0..;
    let mut feed = || project.move_in(&format!("in/{}.csv", files.next().unwrap()), "k\n3\n");
    until(|| (feed(), child.try_wait().unwrap()).1.map(|status| status.code()), Some(Some(0)));
}

#[test]
fn a_query_shows_an_aligned_table_on_a_terminal() {
    let query = "VALUES ('Oslo', 120.5), ('a\nb\x1b', 7), (NULL, NULL) ORDER BY 2";
    let project = Project::new();
    let mut command = project.command(&["sql", "-q", query]);
    let mut terminal = OnTerminal::spawn(|terminal| command.stdout(terminal).spawn().unwrap());
    let table = [
        "col0         col1",
        "----------  -----",
        r"a\nb\u{1b}      7",
        "Oslo        120.5",
        "",
        "(3 rows)",
    ];
    assert_eq!(Vec::from_iter(terminal.shows("rows)").lines()), table);
}
