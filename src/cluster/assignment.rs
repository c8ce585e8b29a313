//! Assigns an epoch's pieces to the processes, evenly by bytes. Each piece goes to exactly one
//! process, and a file's first choice is the process that proved it.

use std::ops::Range;

/// `pieces` has the bytes of each piece. `prover` proved the file, and so has it in its cache.
pub struct FilePieces {
    pub pieces: Vec<u64>,
    pub prover: usize,
}

/// Returns the range of pieces for each file and process, and each process's total bytes.
pub fn assign_pieces(files: &[FilePieces], processes: usize) -> (Vec<Vec<Range<usize>>>, Vec<u64>) {
    let even = files.iter().flat_map(|file| &file.pieces).sum::<u64>() / processes as u64;
    let (mut shares, mut loads) = (vec![vec![0..0; processes]; files.len()], vec![0; processes]);
    let take = |pieces: &[u64], from: usize, least: usize, load: &mut u64| {
        let mut end = from;
        while pieces.get(end).is_some_and(|bytes| end < from + least || *load + bytes / 2 <= even) {
            (*load, end) = (*load + pieces[end], end + 1);
        }
        from..end
    };
    for (FilePieces { pieces, prover }, share) in files.iter().zip(&mut shares) {
        share[*prover] = take(pieces, 0, 0, &mut loads[*prover]);
    }
    for (FilePieces { pieces, prover }, share) in files.iter().zip(&mut shares) {
        let mut next = share[*prover].end;
        while next < pieces.len() {
            let free: Vec<usize> = (0..processes).filter(|&at| share[at].is_empty()).collect();
            let process =
                *free.iter().min_by_key(|&&at| loads[at]).expect("the last takes the rest");
            let least = if free.len() == 1 { pieces.len() } else { 1 };
            share[process] = take(pieces, next, least, &mut loads[process]);
            next = share[process].end;
        }
    }
    (shares, loads)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_is_dealt_once_and_no_process_gets_far_more_than_its_share() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (processes, count) = (rng.usize(2..6), rng.usize(..6));
            let mut file_pieces = |_| {
                let pieces = (0..rng.usize(..40)).map(|_| rng.u64(..=100)).collect();
                FilePieces { pieces, prover: rng.usize(..processes) }
            };
            let files: Vec<FilePieces> = (0..count).map(&mut file_pieces).collect();
            let (shares, loads) = assign_pieces(&files, processes);
            for (file, share) in files.iter().zip(shares) {
                let mut dealt: Vec<usize> = share.into_iter().flatten().collect();
                dealt.sort_unstable();
                assert_eq!(dealt, Vec::from_iter(0..file.pieces.len()));
            }
            let even = loads.iter().sum::<u64>() / processes as u64;
            assert!(loads.iter().all(|&load| load <= even + 100 * processes as u64), "{loads:?}");
        }
    }
}
