//! joinflow destroys no file that it cannot show to be its own, and copes with files that are not.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use crate::arrival::{copying, csv};
use crate::support::{Project, finish};

/// `input` is `s`, the rows of `in`, or `totals`, their sums by id.
fn writing(input: &str, path: &str) -> Project {
    let project = Project::new();
    let topology = format!(
        "source.s = {{ path = 'in', settle = '0s' }}
         aggregate.totals = {{ input = 's', group_by = 'id', select = 'sum(amt) AS amt' }}
         sink.result = {{ input = '{input}', path = '{path}' }}"
    );
    project.write("t.toml", topology).write("in/a.csv", csv("1,10\n"));
    project
}

fn mode(project: &Project, name: &str) -> u32 {
    project.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn watch_sets_aside_a_file_that_it_did_not_write() {
    for input in ["s", "totals"] {
        let project = writing(input, "out.csv");
        project.write("out.csv", "mine");
        fs::set_permissions(project.path("out.csv"), PermissionsExt::from_mode(0o600)).unwrap();
        project.once(&[]).exits(0).says(&["out.csv.~1~"]);
        assert_eq!(
            [project.read("out.csv.~1~"), project.read("out.csv")],
            ["mine", &csv("1,10\n")]
        );
        assert_eq!([mode(&project, "out.csv.~1~"), mode(&project, "out.csv")], [0o600; 2]);

        // Under a new name, its own earlier output is a file like any other.
        project.rename("out.csv", "new.csv").write("in/b.csv", csv("2,20\n"));
        project.write("t.toml", project.read("t.toml").replace("out.csv", "new.csv"));
        project.once(&[]).exits(0).says(&["new.csv.~1~"]);
        assert_eq!(project.read("new.csv.~1~"), csv("1,10\n"));
        project.write("in/c.csv", csv("3,30\n")).once(&[]).exits(0);
        assert!(!project.path("new.csv.~2~").exists());
    }
}

#[test]
fn a_file_that_was_saved_over_a_table_is_set_aside() {
    let project = writing("totals", "out.csv");
    project.once(&[]).exits(0);
    project.write("out.csv", "my notes").once(&[]).exits(0).says(&["out.csv.~1~"]);
    assert_eq!(
        [project.read("out.csv.~1~"), project.read("out.csv")],
        ["my notes", &csv("1,10\n")]
    );
}

#[test]
fn a_state_is_not_kept_among_inputs_output_or_the_users_own_files() {
    let project = copying("after = { archive = 'done' }");
    project.write("in/2026/a.csv", csv("1,10\n"));
    for name in ["a/requests/leave", "b/manifest", "c/absent", "d/lock"] {
        project.write(name, "mine");
    }
    for state in ["in", "./in/", "in/2026", "out", "done", "a", "b", "c", "d"] {
        project.once(&["--state", state, "--rebuild"]).exits(2).says(&["a folder of its own"]);
        project.joinflow(&["check", "t.toml", "--watch", "--state", state]).exits(2);
    }
    assert_eq!([project.read("a/requests/leave"), project.read("b/manifest")], ["mine"; 2]);

    project.once(&["--state", "."]).exits(0);
    project.write("requests/leave", "mine").once(&["--state", "."]).exits(0);
    assert_eq!(project.read("requests/leave"), "mine");
    assert_eq!(project.rows("out"), ["1,10"]);
}

#[test]
fn an_older_copy_of_the_state_is_refused_where_it_would_repeat_rows() {
    for (input, path, code) in [("s", "out", 1), ("s", "out.csv", 1), ("totals", "out.csv", 0)] {
        let project = writing(input, path);
        project.once(&[]).exits(0);
        finish(
            std::process::Command::new("cp")
                .args(["-r", "t.state", "old"])
                .current_dir(project.path("")),
        )
        .exits(0);
        project.write("in/b.csv", csv("2,20\n")).once(&[]).exits(0);
        project.joinflow(&["check", "t.toml", "--watch", "--state", "old"]).exits(code);
        let outcome = project.once(&["--state", "old"]).exits(code);
        assert_eq!(outcome.stderr.contains("older copy"), code == 1);
        assert_eq!(project.rows(path), ["1,10", "2,20"]);
    }
}

#[test]
fn status_says_when_there_is_no_state() {
    let project = writing("totals", "out");
    project.once(&["--state", "state"]).exits(0);
    for command in [&["status"][..], &["pending"], &["why", "1"]] {
        let ask = |args: &[&str]| {
            project.joinflow(&[&[command[0], "t.toml"], &command[1..], args].concat()).exits(0)
        };
        assert!(ask(&["--state", "stale"]).stdout.starts_with("there is no state in stale"));
        ask(&["--state", "stale", "--json"]).says(&["there is no state in stale"]);
        assert!(!ask(&["--state", "state"]).stdout.contains("no state"));
    }
}

#[test]
fn run_keeps_the_mode_of_the_file_that_it_replaces() {
    let project = writing("s", "out.csv");
    for wanted in [0o600, 0o664] {
        project.write("out.csv", "earlier");
        fs::set_permissions(project.path("out.csv"), PermissionsExt::from_mode(wanted)).unwrap();
        project.joinflow(&["run", "t.toml"]).exits(0);
        assert_eq!((mode(&project, "out.csv"), project.read("out.csv")), (wanted, csv("1,10\n")));
    }
}

#[test]
fn run_writes_into_a_fifo_and_watch_refuses_one() {
    for name in ["pipe.csv", "pipe"] {
        let project = writing("s", name);
        let path = project.path(name);
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let reader = std::thread::spawn(move || fs::read_to_string(path).unwrap());
        project.joinflow(&["join", "in/a.csv", "in/a.csv", "--on", "id,amt", "-o", name]).exits(0);
        assert!(project.path(name).metadata().unwrap().file_type().is_fifo());
        assert_eq!(reader.join().unwrap(), csv("1,10\n"));
        project.once(&[]).exits(2).says(&["is a pipe"]);
    }
}

#[test]
fn run_removes_the_folder_for_rejects_only_if_it_made_it() {
    let project = writing("totals", "out.csv");
    project.joinflow(&["run", "t.toml"]).exits(0);
    assert!(!project.path("t.rejects").exists());
    project.write("in/b.csv", csv("2,ten\n")).joinflow(&["run", "t.toml"]).exits(3);
    project.write("in/b.csv", csv("2,10\n")).joinflow(&["run", "t.toml"]).exits(0);
    assert_eq!(project.path("t.rejects").read_dir().unwrap().count(), 0);
}

/// Makes `renameat2` fail with `EINVAL` whenever it is given a flag, as it does on NFS.
#[cfg(target_os = "linux")]
fn without_rename_flags() -> std::io::Result<()> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jt, jf, k| libc::sock_filter { code: code as u16, jt, jf, k };
    let flags = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 4 * 8;
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0),
        step(BPF_JMP | BPF_JEQ, 0, 3, libc::SYS_renameat2 as u32),
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0, flags),
        step(BPF_JMP | BPF_JEQ, 1, 0, 0),
        step(BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32),
        step(BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: `program` and its steps outlive the calls, which only read them.
    let is_set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0
    };
    if is_set { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

#[cfg(target_os = "linux")]
#[test]
fn another_users_file_is_archived_where_a_rename_takes_no_flags() {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;

    let project = copying("after = { archive = 'done' }");
    project.write("in/a.csv", csv("1,10\n")).write("done/a.csv", "earlier");
    for folder in ["", "in", "done"] {
        fs::set_permissions(project.path(folder), PermissionsExt::from_mode(0o777)).unwrap();
    }
    // A file that is this old has been finished, even for a user who cannot see its writers.
    let old = std::time::SystemTime::now() - std::time::Duration::from_secs(86_400);
    fs::File::open(project.path("in/a.csv")).unwrap().set_modified(old).unwrap();
    // The other user may have no way into the folder that the binary was built in.
    let (built, binary) = (env!("CARGO_BIN_EXE_joinflow"), project.path("joinflow"));
    fs::hard_link(built, &binary).or_else(|_| fs::copy(built, &binary).map(drop)).unwrap();
    let mut command = std::process::Command::new(binary);
    command.args(["watch", "t.toml", "--once"]).current_dir(project.path(""));
    if project.path("").metadata().unwrap().uid() == 0 {
        command.uid(65534).gid(65534);
    }
    // SAFETY: the function makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(without_rename_flags) };
    finish(&mut command).exits(0);
    assert_eq!(project.read("done/a.csv"), "earlier");
    assert_eq!(project.read("done/a~2.csv"), csv("1,10\n"));
    assert_eq!(project.path("in").read_dir().unwrap().count(), 0);
}
