//! Finds the parts that jobs have written in a folder and in its partitions.

use crate::error::Result;
use crate::protocol::outputs::Token;
use crate::storage::location::Location;

/// A folder with this subfolder is a Delta table, in which only the log says which parts count.
pub const DELTA_LOG: &str = "_delta_log";

/// Gives each part with the job that wrote it.
pub fn below(root: &Location) -> Result<Vec<(Location, Token)>> {
    let (mut parts, mut folders) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for (name, is_folder) in folder.list()? {
            match Token::of_part(&name) {
                Some(token) if !is_folder => parts.push((folder.join(name), token)),
                _ if is_folder && name.contains('=') => folders.push(folder.join(name)),
                _ => {}
            }
        }
    }
    Ok(parts)
}
