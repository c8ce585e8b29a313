//! Records what happens under a folder, and works out what a power cut may leave of it.
//!
//! A file's content lasts once the file is synced. A change of names, such as a rename, is whole. It
//! lasts once a folder that it touches is synced, and so do earlier changes of the same names.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::entries;
use super::scenario::Scenario;
use crate::storage::disk::DiskStep;
use crate::storage::disk::observer::CallSite;

/// An inode's number, and whether it is a symbolic link, whose number cannot be kept from reuse.
type Inode = (u64, bool);
/// A folder, and a name in it.
type Name = (Inode, OsString);
type Change = Vec<(Name, Option<Inode>)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Folder,
    File(Vec<u8>, SystemTime),
    /// The node is the same inode as the file at this path.
    Input(PathBuf),
    Link(PathBuf),
}

/// All that is under the root, with folders ahead of what they hold.
pub type Image = Vec<(PathBuf, Node)>;

pub enum Event {
    Named(Change),
    /// One of the test's own writers or readers made this change, and synced it.
    NamedDurably(Change),
    Written(Inode, Node),
    SyncedFile(Inode, Option<CallSite>),
    SyncedFolder(Inode, CallSite),
}

fn inode(path: &Path) -> Option<Inode> {
    path.symlink_metadata().ok().map(|about| (about.ino(), about.is_symlink()))
}

pub struct Recorder {
    scenario: Scenario,
    names: BTreeMap<Name, Inode>,
    /// Each file is kept open, so that its number is not used again.
    nodes: HashMap<Inode, (Node, File)>,
    pub events: Vec<Event>,
}

impl Recorder {
    pub fn new(scenario: &Scenario) -> Self {
        let (names, nodes, events) = Default::default();
        Self { scenario: scenario.clone(), names, nodes, events }
    }

    /// The observer calls this ahead of each step.
    pub fn step(&mut self, step: DiskStep, path: &Path, site: CallSite) {
        match (step, inode(path)) {
            (DiskStep::SyncFile, Some(file)) => {
                self.events.push(Event::SyncedFile(file, Some(site)))
            }
            (DiskStep::SyncFolder, Some(folder)) => {
                self.events.push(Event::SyncedFolder(folder, site))
            }
            _ => {}
        }
    }

    /// Records what has changed since the last call, as one step.
    pub fn notice(&mut self, is_durable: bool) {
        let (mut names, mut folders) = (BTreeMap::new(), vec![self.scenario.root.clone()]);
        while let Some(folder) = folders.pop() {
            let parent = inode(&folder).unwrap();
            for path in entries(&folder) {
                let (found, node) = (inode(&path).unwrap(), self.node(&path));
                names.insert((parent, path.file_name().unwrap().to_owned()), found);
                folders.extend((node == Node::Folder).then(|| path.clone()));
                if self.nodes.get(&found).is_none_or(|(known, _)| *known != node) {
                    self.events.push(Event::Written(found, node.clone()));
                    self.events.extend(is_durable.then_some(Event::SyncedFile(found, None)));
                    self.nodes.insert(found, (node, File::open(path).unwrap()));
                }
            }
        }
        let gone = self.names.keys().filter(|name| !names.contains_key(name));
        let new = names.iter().filter(|(name, found)| self.names.get(name) != Some(found));
        let change: Change = (gone.map(|name| (name.clone(), None)))
            .chain(new.map(|(name, found)| (name.clone(), Some(*found))))
            .collect();
        let event = if is_durable { Event::NamedDurably } else { Event::Named };
        self.events.extend((!change.is_empty()).then(|| event(change)));
        self.names = names;
    }

    fn node(&self, path: &Path) -> Node {
        let about = path.symlink_metadata().unwrap();
        if about.is_dir() {
            Node::Folder
        } else if about.is_symlink() {
            Node::Link(path.read_link().unwrap())
        } else if about.nlink() > 1 {
            let is_it = |kept: &PathBuf| inode(kept) == Some((about.ino(), false));
            Node::Input(entries(&self.scenario.vault).into_iter().find(is_it).unwrap())
        } else {
            Node::File(fs::read(path).unwrap(), about.modified().unwrap())
        }
    }
}

/// What a power cut spares of all that has not been synced.
#[derive(Clone, Copy, Debug)]
pub enum Survivors {
    Nothing,
    OnlyNames,
    OnlyLastName,
    Random(u64),
}

pub struct Disk {
    root: Inode,
    durable: BTreeMap<Name, Inode>,
    pending: Vec<Change>,
    written: HashMap<Inode, Node>,
    synced: HashMap<Inode, Node>,
    /// The syncs from this call site do nothing.
    skipped: Option<CallSite>,
}

impl Disk {
    /// The root must be the folder that the events were recorded in.
    pub fn new(root: &Path, skipped: Option<CallSite>) -> Self {
        let (durable, pending, written, synced) = Default::default();
        Self { root: inode(root).unwrap(), durable, pending, written, synced, skipped }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Named(change) => self.pending.push(change.clone()),
            Event::NamedDurably(change) => {
                self.pending.push(change.clone());
                self.pending = settle(&mut self.durable, &self.pending, |other| other == change);
            }
            Event::Written(file, node) => _ = self.written.insert(*file, node.clone()),
            Event::SyncedFile(_, Some(site)) | Event::SyncedFolder(_, site)
                if self.skipped == Some(site) => {}
            Event::SyncedFile(file, _) => _ = self.synced.insert(*file, self.written[file].clone()),
            Event::SyncedFolder(folder, _) => {
                let touches = |change: &Change| change.iter().any(|((at, _), _)| at == folder);
                self.pending = settle(&mut self.durable, &self.pending, touches);
            }
        }
    }

    pub fn after_power_cut(&self, luck: Survivors) -> Image {
        let mut random =
            fastrand::Rng::with_seed(if let Survivors::Random(seed) = luck { seed } else { 0 });
        let mut names = self.durable.clone();
        settle(&mut names, &self.pending, |change| match luck {
            Survivors::Nothing => false,
            Survivors::OnlyNames => true,
            Survivors::OnlyLastName => self.pending.last() == Some(change),
            Survivors::Random(_) => random.bool(),
        });
        let (mut image, mut folders) = (Image::new(), vec![(PathBuf::new(), self.root)]);
        while let Some((path, folder)) = folders.pop() {
            let from_here = names.range((folder, OsString::new())..);
            for ((_, name), found) in from_here.take_while(|((at, _), _)| *at == folder) {
                let node = self
                    .content(found, matches!(luck, Survivors::Random(_)).then_some(&mut random));
                folders.extend((node == Node::Folder).then(|| (path.join(name), *found)));
                image.push((path.join(name), node));
            }
        }
        image
    }

    /// With luck a file has part of what was added to it, perhaps followed by zeros.
    fn content(&self, file: &Inode, random: Option<&mut fastrand::Rng>) -> Node {
        let Node::File(written, time) = &self.written[file] else {
            return self.written[file].clone();
        };
        let (mut bytes, time) = match self.synced.get(file) {
            Some(Node::File(synced, time)) => (synced.clone(), *time),
            _ => (Vec::new(), *time),
        };
        if let Some((random, added)) = random.zip(written.strip_prefix(&bytes[..])) {
            bytes.extend(&added[..random.usize(..=added.len())]);
            bytes.resize(if random.bool() { written.len() } else { bytes.len() }, 0);
        }
        Node::File(bytes, time)
    }
}

/// Applies the changes that `lasts` picks, and those that they build on. Returns the others.
fn settle(
    names: &mut BTreeMap<Name, Inode>,
    pending: &[Change],
    mut lasts: impl FnMut(&Change) -> bool,
) -> Vec<Change> {
    let mut touched: Vec<&Name> = Vec::new();
    let (lasting, others): (Vec<&Change>, Vec<&Change>) =
        pending.iter().rev().partition(|&change| {
            let lasts = lasts(change) || change.iter().any(|(name, _)| touched.contains(&name));
            touched.extend(change.iter().filter(|_| lasts).map(|(name, _)| name));
            lasts
        });
    for (name, found) in lasting.into_iter().rev().flatten() {
        match found {
            Some(found) => names.insert(name.clone(), *found),
            None => names.remove(name),
        };
    }
    others.into_iter().rev().cloned().collect()
}

/// Captures all that is under the scenario's root now.
pub fn photograph(scenario: &Scenario) -> Image {
    let (mut recorder, mut disk) = (Recorder::new(scenario), Disk::new(&scenario.root, None));
    recorder.notice(true);
    recorder.events.iter().for_each(|event| disk.apply(event));
    disk.after_power_cut(Survivors::Nothing)
}

/// Replaces all that is under the root with the image.
pub fn restore(root: &Path, image: &Image) {
    for entry in entries(root) {
        fs::remove_dir_all(&entry).or_else(|_| fs::remove_file(&entry)).unwrap();
    }
    for (name, node) in image {
        let path = root.join(name);
        match node {
            Node::Folder => fs::create_dir(path),
            Node::Input(kept) => fs::hard_link(kept, path),
            Node::Link(target) => symlink(target, path),
            Node::File(bytes, time) => {
                fs::write(&path, bytes).and_then(|()| File::open(path)?.set_modified(*time))
            }
        }
        .unwrap();
    }
}
