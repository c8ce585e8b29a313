//! joinflow destroys no file that it cannot show to be its own, and copes with files that are not.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::arrival::{copying, csv};
use crate::support::finish;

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
