//! Runs the program of a sink or of `[notify]` once, without a shell. What the program prints goes to the log, so it cannot mix
//! with joinflow's own results, and its last line says why it failed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use crate::error::{Error, IoContext, Result};
use crate::storage::outages::STOP_CHECK;

/// A longer line of the program's output is logged in pieces.
const LINE_BYTES: u64 = 1000;

pub struct Call<'a> {
    /// The program comes first, and its arguments follow.
    pub words: &'a [String],
    pub folder: &'a Path,
    pub variables: &'a [(&'a str, String)],
    /// On Linux, a program that is killed then takes its own children with it.
    pub has_own_group: bool,
}

impl Call<'_> {
    /// Any end but exit code 0 is an outage of `sink`. The program is killed once `check` fails.
    pub fn run(&self, sink: &str, input: File, check: impl FnMut() -> Result<()>) -> Result<()> {
        let (program, temporary) = (&self.words[0], std::env::temp_dir());
        let printed = tempfile::tempfile().context("write in", &temporary)?;
        let mut child = self.start(input, &printed).map_err(|error| {
            let hint = match program.contains(' ') {
                true => "no shell is involved, so give each argument an entry of its own",
                false => "it must be executable, and on the PATH or at a path from the topology",
            };
            let reason = format!("cannot start `{program}`: {error}; {hint}");
            Error::Unwritable { place: sink.into(), reason }
        })?;
        let status = wait(&mut child, program, check).inspect_err(|_| {
            #[cfg(target_os = "linux")]
            if self.has_own_group {
                use rustix::process::{Pid, Signal, kill_process_group};
                _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            }
            _ = child.kill();
            _ = child.wait();
        })?;
        let last_line = log(program, printed).context("read in", &temporary)?;
        if status.success() {
            return Ok(());
        }
        let said = last_line.map(|line| format!(": {line}")).unwrap_or_default();
        let cause = format!("`{program}` failed ({status}){said}");
        Err(Error::Unavailable { place: sink.into(), cause })
    }

    fn start(&self, input: File, printed: &File) -> io::Result<Child> {
        let (folder, name) = (std::path::absolute(self.folder.join("."))?, &self.words[0]);
        // The platforms differ on whether a relative program is found before or after the change of folder.
        let is_path = name.contains(std::path::is_separator);
        let mut command = Command::new(if is_path { folder.join(name) } else { name.into() });
        if self.has_own_group {
            #[cfg(target_os = "linux")]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        command
            .args(&self.words[1..])
            .envs(self.variables.iter().cloned())
            .current_dir(folder)
            .stdin(input)
            .stdout(printed.try_clone()?)
            .stderr(printed.try_clone()?)
            .spawn()
    }
}

/// Looks often at first, so that a quick program adds little to a commit's latency.
fn wait(
    child: &mut Child,
    program: &str,
    mut check: impl FnMut() -> Result<()>,
) -> Result<ExitStatus> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait().context("wait for", Path::new(program))? {
            return Ok(status);
        }
        check()?;
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_micros(200), STOP_CHECK));
    }
}

/// Gives the last line that is not blank.
fn log(program: &str, mut printed: File) -> io::Result<Option<String>> {
    printed.rewind()?;
    let (mut lines, mut bytes, mut last) = (BufReader::new(printed), Vec::new(), None);
    while lines.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
        let line = String::from_utf8_lossy(&bytes).trim().replace(char::is_control, " ");
        if !line.is_empty() {
            tracing::info!("{program}: {line}");
            last = Some(line);
        }
        bytes.clear();
    }
    Ok(last)
}
