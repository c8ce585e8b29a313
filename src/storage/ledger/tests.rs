//! The ledger against a model, through commits, merges and restarts.

use std::collections::BTreeMap;

use super::*;
use crate::error::Error;
use crate::protocol::ledger::{Disposition, PositionRange, Receipt};
use crate::protocol::outputs::Token;
use crate::protocol::{FileKey, Identity, Stamp};
use crate::storage::location::Location;

#[derive(Clone, Default)]
struct Model {
    links: BTreeMap<FileKey, ReceiptId>,
    cleared: BTreeMap<FileKey, ReceiptId>,
    receipts: BTreeMap<ReceiptId, (FileKey, u64)>,
    /// Each position has its receipt and its line.
    lines: Vec<(ReceiptId, u64)>,
}

fn key(number: u8) -> FileKey {
    FileKey { name: format!("in/{number}.csv").into(), source: "s".into() }
}

impl Model {
    fn operate(&mut self, ledger: &mut Ledger, random: &mut fastrand::Rng) {
        let (key, first) = (key(random.u8(..30)), self.lines.len() as u64);
        let id = match (self.links.get(&key).copied(), random.u8(..3)) {
            (Some(id), 0) => {
                ledger.unlink(&key, &Disposition::Deleted).unwrap();
                self.links.remove(&key);
                self.cleared.insert(key, id);
                return;
            }
            (Some(id), 1) => id,
            _ => {
                let identity = Identity { inode: first, ..Identity::default() };
                ledger.set_receipt(
                    first,
                    &Receipt { key: key.clone(), last_range: first, ..Receipt::default() },
                );
                ledger.set_link(&key, first, Stamp { identity, ..Stamp::default() }).unwrap();
                self.links.insert(key.clone(), first);
                first
            }
        };
        let (_, next_line) = self.receipts.entry(id).or_insert((key, 1));
        let lines = *next_line..*next_line + random.u64(1..4);
        *next_line = lines.end;
        self.lines.extend(lines.clone().map(|line| (id, line)));
        ledger.add_position_range(first, PositionRange { receipt: id, lines }).unwrap();
    }

    fn check(&self, ledger: &Ledger) {
        let links = ledger.links("s").map(Result::unwrap).map(|(key, link)| (key, link.receipt));
        assert!(links.eq(self.links.clone()));
        let receipts = ledger.receipts().map(Result::unwrap).map(|(id, receipt)| (id, receipt.key));
        assert!(receipts.eq(self.receipts.iter().map(|(id, (key, _))| (*id, key.clone()))));
        for key in (0..30).map(key) {
            assert_eq!(
                ledger.last_at(&key).unwrap().as_ref(),
                self.links.get(&key).or(self.cleared.get(&key))
            );
        }
        for position in 0..=self.lines.len() {
            let place = |(id, line): &(u64, u64)| {
                (self.receipts[id].0.name.to_string_lossy().into(), *line)
            };
            assert_eq!(
                ledger.origins().locate(position as u64).unwrap(),
                self.lines.get(position).map(place)
            );
        }
    }
}

#[test]
fn it_answers_as_a_map_would_and_keeps_few_runs() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (mut model, mut manifest) = (Model::default(), Manifest::new(Token::new(true, 0)));
    let mut files =
        LedgerFiles::open(&StateFolder::new(Location::given(folder.path())), &manifest.receipts)
            .unwrap();
    for commit in 1..=400 {
        let committed = model.clone();
        (0..random.u8(..4)).for_each(|_| model.operate(&mut files.ledger, &mut random));
        if random.u8(..25) == 0 {
            model.check(&files.ledger);
            (model, files) = (
                committed,
                LedgerFiles::open_verified(
                    &StateFolder::new(Location::given(folder.path())),
                    &manifest.receipts,
                )
                .unwrap(),
            );
            model.check(&files.ledger);
        }
        manifest.commit = commit;
        files.record(&HashSet::default(), &mut manifest).unwrap();
        files.merge(&manifest).unwrap();
        assert!(manifest.receipts.runs.len() < 10);
    }
    assert!(manifest.receipts.runs.len() > 1);
    for &id in model.receipts.keys() {
        let own = (0..).zip(&model.lines).filter(|(_, (own, _))| *own == id).map(|(at, _)| at);
        assert!(files.ledger.positions(id).unwrap().into_iter().flatten().eq(own));
    }
}

#[test]
fn damage_that_comes_after_the_start_fails_the_read() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (mut model, mut manifest) = (Model::default(), Manifest::new(Token::new(true, 0)));
    let mut files =
        LedgerFiles::open(&StateFolder::new(Location::given(folder.path())), &manifest.receipts)
            .unwrap();
    (0..20).for_each(|_| model.operate(&mut files.ledger, &mut random));
    files.record(&HashSet::default(), &mut manifest).unwrap();

    let files = LedgerFiles::open_verified(
        &StateFolder::new(Location::given(folder.path())),
        &manifest.receipts,
    )
    .unwrap();
    let run = manifest.receipts.runs[0].log.clone();
    std::fs::write(folder.path().join(&run.name), vec![0; run.len as usize]).unwrap();
    let error = Error::from(files.ledger.link(model.links.keys().next().unwrap()).unwrap_err());
    assert!(matches!(error, Error::Damaged { path, .. } if path.ends_with(&run.name)));
}
