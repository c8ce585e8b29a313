//! `joinflow wait`, `resolve` and `withdraw`, which are about one input file. They print nothing to
//! standard output, so scripts go by the exit status.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::tz::TimeZone;
use joinflow::report::FileReceipt;
use joinflow::{Resolution, Result, Topology, Withdrawn};

use super::exit::Exit;
use super::output::print_message;
use super::settings::Setup;
use super::table::plural;

/// Return when a file's rows are committed and their output is visible; exit 3 if it is held
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mv today.csv in/orders/ && joinflow wait orders.toml in/orders/today.csv\n  joinflow wait orders.toml in/sales.csv --since 2h --timeout 1h"
)]
pub struct WaitArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// An input file
    file: PathBuf,
    /// Give up, with exit status 1, after this long
    #[arg(long, default_value = "30s", value_parser = duration)]
    timeout: Duration,
    /// Count only a version that was read since then: a duration such as 2h, or a time such as
    /// 2027-01-31T06:00:00Z, which is local if it has no offset
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
}

fn duration(text: &str) -> Result<Duration, String> {
    joinflow::parse_duration(text).map(|micros| Duration::from_micros(micros.unsigned_abs()))
}

/// A time before 1970 is before every reading, and so is 1970.
pub fn moment(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    let time = match duration(text) {
        // A time of day, such as 06:00:00, would pass for a duration too.
        Ok(age) if !text.contains(':') => {
            return Ok(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH));
        }
        _ => text.parse::<jiff::Timestamp>().or_else(|_| {
            let local = text.parse::<jiff::civil::DateTime>()?;
            TimeZone::system().to_timestamp(local)
        }),
    };
    let help = "write a duration such as 2h, or a time such as 2027-01-31T06:00:00Z";
    let micros = time.map_err(|_| help)?.as_microsecond().max(0);
    Ok(UNIX_EPOCH + Duration::from_micros(micros.unsigned_abs()))
}

/// Says why some or all of a file's rows are not in the output.
fn shortfall(receipt: &FileReceipt, topology: &Topology) -> Option<String> {
    let FileReceipt { file, rows, rejected, .. } = receipt;
    let place = topology.rejects_folder().map(|folder| format!("; see {}", folder.display()));
    let place = place.unwrap_or_default();
    Some(match receipt.state {
        "withdrawn" => format!("{file} is withdrawn, so its rows are not in the output"),
        _ if *rejected > 0 => {
            let rows = plural(*rows, "row");
            format!("{file} had {rejected} of its {rows} rejected as it was read{place}")
        }
        _ if receipt.has_rejects => format!("{file} had rows rejected after its source{place}"),
        _ => return None,
    })
}

impl WaitArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let (topology, settings) = (Topology::from_path(&self.topology)?, &setup.settings);
        let receipts =
            joinflow::wait_since(&topology, settings, &self.file, self.since, self.timeout)?;
        for warning in receipts.iter().filter_map(|receipt| shortfall(receipt, &topology)) {
            print_message(format_args!("warning: {warning}"));
        }
        Ok(Exit::Done)
    }
}

/// Settle a file that is held because it changed, is a duplicate or seems cut short
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow resolve orders.toml in/orders/today.csv --as-new")]
#[command(group = clap::ArgGroup::new("answer").required(true))]
pub struct ResolveArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// The held file
    file: PathBuf,
    /// Read none of its present content
    #[arg(long, group = "answer")]
    ignore: bool,
    /// Read all of it, as another file
    #[arg(long, group = "answer")]
    as_new: bool,
    /// Read it as a correction, whose rows take the place of its earlier version's
    #[arg(long, group = "answer")]
    replace: bool,
}

impl ResolveArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let resolution = match (self.ignore, self.replace) {
            (true, _) => Resolution::Ignore,
            (_, true) => Resolution::Replace,
            _ => Resolution::AsNew,
        };
        joinflow::resolve(
            &Topology::from_path(&self.topology)?,
            &setup.settings,
            &self.file,
            resolution,
        )?;
        Ok(Exit::Done)
    }
}

/// Take back the rows of a file until its content changes; exit 3 if that needs a rebuild
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow withdraw orders.toml in/orders/tuesday.csv")]
pub struct WithdrawArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// An input file, by its path or by its name in the archive
    file: PathBuf,
}

impl WithdrawArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let topology = Topology::from_path(&self.topology)?;
        let outcome = joinflow::withdraw(&topology, &setup.settings, &self.file)?;
        if outcome == Withdrawn::Recorded && !setup.quiet {
            print_message(format_args!(
                "`watch` is stopped or busy, and will withdraw {} when it goes on",
                self.file.display()
            ));
        }
        Ok(Exit::Done)
    }
}
