//! Keeps the requests of `joinflow withdraw` in the state's folder, until a commit has carried them out.
//!
//! A request that `watch` cannot carry out stays there for the next rebuild. A request is about one
//! content of one file, so it lapses when that file changes.

use serde::{Deserialize, Serialize};

use super::location::Location;
use super::log;
use super::state::StateFolder;
use crate::data::codec;
use crate::error::{Error, Result};
use crate::protocol::ledger::Ledger;
use crate::protocol::{FileKey, ReceiptId, Stamp};

const PREFIX: &str = "withdraw-";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WithdrawalRequest {
    pub key: FileKey,
    pub receipt: ReceiptId,
    /// The receipt's content had this hash.
    pub hash: u128,
    /// The file had this stamp, if it was at its path. The file may have changed since it was read.
    pub seen: Option<Stamp>,
    /// `joinflow resolve` asks for a withdrawn file to be read again.
    pub is_undo: bool,
}

impl WithdrawalRequest {
    pub fn name(&self) -> String {
        format!("{PREFIX}{:016x}", twox_hash::XxHash3_64::oneshot(&codec::encode(self)))
    }

    /// Finds the version in force that the request is about. A rebuild may have given it another
    /// receipt since.
    pub fn target(&self, ledger: &Ledger) -> Result<Option<ReceiptId>> {
        let seen = ledger
            .link(&self.key)?
            .filter(|link| self.seen.is_some_and(|it| it.is_same_version(&link.stamp)));
        for id in [self.receipt].into_iter().chain(ledger.last_at(&self.key)?) {
            let Some(receipt) = ledger.find_receipt(id)? else { continue };
            let is_same = receipt.key.source == self.key.source && receipt.extent.hash == self.hash;
            if !self.is_undo
                && (is_same || seen.is_some_and(|link| link.receipt == id))
                && ledger.is_in_force(id)?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

impl StateFolder {
    pub fn withdrawal_file(&self, request: &WithdrawalRequest) -> Location {
        self.requests_folder().join(request.name())
    }

    pub fn add_withdrawal(&self, request: &WithdrawalRequest) -> Result<()> {
        self.requests_folder().create_folders()?;
        self.withdrawal_file(request).replace(log::single_value(request))
    }

    /// Reads the requests whose names are wanted. A file that is still being written is left out.
    pub fn withdrawals(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<WithdrawalRequest>> {
        let (folder, mut requests) = (self.requests_folder(), Vec::new());
        let is_request =
            |name: &str| name.strip_prefix(PREFIX).is_some_and(|hash| hash.len() == 16);
        for (name, _) in
            folder.list()?.iter().filter(|(name, _)| is_request(name) && is_wanted(name))
        {
            match folder.join(name).read_value() {
                Err(Error::Damaged { .. }) => {}
                request => requests.extend(request?),
            }
        }
        Ok(requests)
    }
}
