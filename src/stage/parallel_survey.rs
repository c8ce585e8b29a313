//! Gives a large file's survey threads of its own.

use crate::format::{self, Fault, File, Resume, Sharding, Survey};

const SHARD_BYTES: u64 = 8 << 20;
/// Smaller files mostly come several at a time, and are then surveyed side by side anyway.
const BYTES_PER_THREAD: u64 = 64 << 20;

pub fn survey(file: &File, resume: Resume, workers: usize) -> Result<Survey, Fault> {
    let threads = workers.min((file.size / BYTES_PER_THREAD) as usize);
    let spread = |work: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| _ = scope.spawn(work));
            work();
        });
    };
    format::survey_in_shards(
        file,
        resume,
        (threads > 1).then_some(Sharding { bytes: SHARD_BYTES, spread: &spread }),
    )
}
