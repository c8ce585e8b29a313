//! A zip archive, read as one table: the rows of its members, one member after another.
//!
//! Each member is proven by the reader of its own format. An archive of one member has that member's
//! fingerprint, so `a.zip` and `a.csv` are the same content. Members whose columns differ are refused,
//! since their union would have nulls that no file holds. Lines are counted through all members.

mod entry;
mod table;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use entry::{Directory, Entry};
use table::{ColumnOrigin, Member, Members};

use super::binary::{self, OpenedTable};
use super::extent::Fingerprint;
use super::table::Table;
use super::{Extent, Fault, File, Header, Proof, Relation, Resume, Survey, hive};
use crate::data::{codec, fold_name};

/// People pack notes with these stems beside their data.
const NOTES: [&str; 5] = ["readme", "read_me", "license", "licence", "copying"];

/// Whether a zip file is an Excel workbook. Other documents in this container are named.
pub(super) fn is_workbook(file: &File) -> Result<bool, Fault> {
    let directory = entry::directory(file)?;
    let has = |name: &str| directory.index_for_name(name).is_some();
    let what = if has("xl/workbook.bin") {
        "an .xlsb workbook"
    } else if has("mimetype") && has("content.xml") {
        "an OpenDocument file"
    } else {
        return Ok(has("[Content_Types].xml") || has("xl/workbook.xml"));
    };
    Err(Fault::Foreign { what, fix: "save it as .xlsx or as CSV" })
}

/// `prove` surveys one member.
pub(super) fn survey(
    file: &File,
    resume: Resume,
    prove: impl Fn(&File, Resume) -> Result<Survey, Fault>,
) -> Result<Survey, Fault> {
    let mut directory = entry::directory(file)?;
    let chosen = choose(file, &directory)?;
    // Only a lone member can be taken for the continuation of what was read.
    let alone = Resume { follow: false, appended: false, ..resume };
    let member_resume = if chosen.len() == 1 { alone } else { Resume::default() };
    let (mut members, mut kept) = (Vec::new(), 0);
    for (index, name) in chosen {
        let mut read = || {
            let entry = Entry::new(file, &mut directory, index)?;
            entry.verify(file.input)?;
            let survey = entry.with_file(file, |member| prove(member, member_resume))?;
            Ok(Member::new(index, entry, survey))
        };
        let mut member: Member = read().map_err(|fault| table::in_member(&name, fault))?;
        kept += member.survey.kept_bytes();
        if kept > file.options.limits.kept_text {
            member.survey.release();
        }
        members.push(member);
    }
    let header = unite(file, &mut members)?;
    let Some(Member { survey: first, .. }) = members.first() else {
        return binary::survey(&File { size: 0, ..*file }, resume, OpenedTable::empty());
    };
    let mut whole = Survey { header, ..first.as_proof().with_table(OpenedTable::empty().table) };
    whole.ends.iter_mut().for_each(|ends| ends.may_be_cut = false);
    if members.len() > 1 {
        (whole.extent, whole.ends) = (extent(&members), None);
        whole.relation = binary::relation(resume, &whole.extent);
        if whole.relation == Relation::Same {
            whole.first_line = whole.extent.lines + 1;
            members.clear();
        }
    }
    Ok(Survey { table: Box::new(Members::new(members)), ..whole })
}

/// Restores the table that another process has proven, from its [`Table::cuts`].
pub(super) fn reopen(file: &File, cuts: &[u8]) -> Result<Box<dyn Table>, Fault> {
    let proofs: Vec<(usize, Proof)> = codec::decode(&mut &*cuts).map_err(|_| Fault::Changed)?;
    let (mut directory, mut members) = (entry::directory(file)?, Vec::new());
    for (index, proof) in proofs {
        let entry = Entry::new(file, &mut directory, index)?;
        let survey = entry.with_file(file, |member| proof.into_survey(member))?;
        members.push(Member::new(index, entry, survey));
    }
    unite(file, &mut members)?;
    Ok(Box::new(Members::new(members)))
}

/// Gives the members to read, each with its index, in order of name as the files of a folder are.
fn choose(file: &File, directory: &Directory) -> Result<Vec<(usize, String)>, Fault> {
    if directory.has_duplicate_names() {
        return Err(Fault::Archive("two of its members have the same name".into()));
    }
    let names = directory.file_names().map(|name| name.map(|name| name.replace('\\', "/")));
    let names = names.collect::<Result<Vec<String>, _>>().map_err(entry::fault)?;
    let is_hidden =
        |part: &str| part.starts_with(['.', '_']) && part != "." || part.starts_with("~$");
    let is_note = |name: &str| {
        let stem = Path::new(name).file_stem().unwrap_or_default();
        NOTES.iter().any(|note| stem.eq_ignore_ascii_case(note))
    };
    let is_wanted = |(_, name): &(usize, String)| match &file.options.members {
        _ if name.ends_with('/') || name.starts_with("__MACOSX/") => false,
        Some(globs) => globs.is_match(name),
        None => !name.split('/').any(is_hidden) && !is_note(name),
    };
    let first = names.iter().find(|name| !name.ends_with('/')).cloned();
    let mut chosen: Vec<_> = names.into_iter().enumerate().filter(is_wanted).collect();
    if let Some(name) = first.filter(|_| chosen.is_empty()) {
        return Err(Fault::Members(format!("none of its members, such as {name}, counts as data")));
    }
    chosen.sort_by(|a, b| a.1.cmp(&b.1));
    Ok(chosen)
}

/// Gives the archive's header, and tells each member where it has each of those columns.
fn unite(file: &File, members: &mut [Member]) -> Result<Header, Fault> {
    let (mut all, mut places) = (Vec::<String>::new(), HashMap::new());
    let mut first: Option<(&str, bool, BTreeSet<usize>)> = None;
    let mut lone = None;
    for Member { entry, survey, origins, .. } in members.iter_mut() {
        let mut header = survey.header.clone();
        let folder = Path::new(&entry.name).parent().filter(|_| file.options.hive);
        let partitions = hive::partitions_of(folder.unwrap_or(Path::new("")));
        header.add_partitions(partitions.clone());
        for (index, name) in header.columns.iter().enumerate() {
            let folded = fold_name(name);
            let partition = partitions.iter().find(|it| fold_name(&it.key) == folded);
            let origin = match partition.filter(|_| index >= header.own_columns().len()) {
                Some(partition) => ColumnOrigin::Folder(partition.value.clone()),
                None => ColumnOrigin::Column(index),
            };
            let place = *places.entry(folded).or_insert(all.len());
            all.extend((place == all.len()).then(|| name.clone()));
            origins.insert(place, origin);
        }
        if header.columns.is_empty() {
            continue;
        }
        let own: BTreeSet<usize> = origins.keys().copied().collect();
        let (other, is_open, theirs) = first.get_or_insert((&entry.name, header.open, own.clone()));
        if let Some(&odd) = own.symmetric_difference(theirs).next()
            && !(*is_open && header.open)
        {
            return Err(Fault::Members(format!(
                "its members {other} and {} are not parts of one table: only one has the column `{}`",
                entry.name, all[odd]
            )));
        }
        lone = Some(Header { partitions: 0, ..header });
    }
    let open = first.is_some_and(|(_, is_open, _)| is_open);
    match lone.filter(|_| members.len() == 1) {
        Some(header) => Ok(header),
        None => {
            let json = members.iter().map(|it| &it.survey.header).filter(|it| it.open);
            let mut typed =
                members.iter().map(|it| &it.survey.header).filter(|it| !it.columns.is_empty());
            // A column keeps its type only if every member agrees on it.
            let mut types = typed.next().map(|first| first.types.clone()).unwrap_or_default();
            typed.for_each(|other| types.retain(|name, ty| other.types.get(name) == Some(ty)));
            Ok(Header {
                open,
                types,
                members: json.cloned().collect(),
                ..Header::new(&all, &file.options.limits)?
            })
        }
    }
}

/// Fingerprints the members' unpacked content, and neither their names nor how they are packed.
fn extent(members: &[Member]) -> Extent {
    let extents = || members.iter().map(|member| &member.survey.extent);
    let mut fingerprint = Fingerprint::default();
    extents().for_each(|extent| fingerprint.add(&extent.hash.to_le_bytes()));
    let mut whole = fingerprint.finish(extents().map(|extent| extent.lines).sum());
    whole.bytes = extents().map(|extent| extent.bytes).sum();
    whole
}
