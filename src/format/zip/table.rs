//! Presents the rows of an archive's members under the archive's own columns and line numbers.
//!
//! Each member is read by its own format's table, and a fault names the member that it concerns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::entry::Entry;
use crate::data::{Column, codec};
use crate::format::table::{DecimalCommas, RawRows, RowStream, Table};
use crate::format::{Fault, Input, Survey};

/// Where a member has one of the archive's columns.
#[derive(Clone)]
pub(super) enum ColumnOrigin {
    Column(usize),
    /// The column has the value of a Hive folder within the archive.
    Folder(Option<String>),
}

pub(super) struct Member {
    /// The member has this index in the archive's directory.
    index: usize,
    pub entry: Entry,
    pub survey: Survey,
    /// The keys are the archive's columns. A column that is absent is null, as a sparse JSON key
    /// is.
    pub origins: HashMap<usize, ColumnOrigin>,
    /// The members before this one have this many lines.
    lines_before: u64,
}

impl Member {
    pub fn new(index: usize, entry: Entry, survey: Survey) -> Self {
        Self { index, entry, survey, origins: HashMap::new(), lines_before: 0 }
    }
}

/// A fault of the file system is the archive's, and decides whether the file is tried again.
pub(super) fn in_member(name: &str, fault: Fault) -> Fault {
    match fault {
        Fault::Io(_) | Fault::Changed => fault,
        fault => Fault::Member { name: name.to_owned(), fault: Box::new(fault) },
    }
}

pub(super) struct Members {
    members: Vec<Member>,
    /// Each piece of the archive is a member and one of that member's pieces.
    pieces: Vec<(usize, usize)>,
    /// The member whose pieces are being read is kept, so that it is not unpacked again for each.
    current: Mutex<Option<(usize, Arc<dyn Input>)>>,
}

impl Members {
    pub fn new(mut members: Vec<Member>) -> Self {
        let mut lines = 0;
        for member in &mut members {
            member.lines_before = lines;
            lines += member.survey.extent.lines;
        }
        let mut table = Self { members, pieces: Vec::new(), current: Mutex::default() };
        table.list_pieces();
        // If one member needs the file, the others have no reason to take memory.
        if table.pieces.iter().any(|&(member, _)| table.of(member).kept_bytes() == 0) {
            table.release();
        }
        table
    }

    fn of(&self, member: usize) -> &dyn Table {
        &*self.members[member].survey.table
    }

    fn list_pieces(&mut self) {
        let pieces = |member| (0..self.of(member).pieces()).map(move |piece| (member, piece));
        self.pieces = (0..self.members.len()).flat_map(pieces).collect();
    }

    fn input(
        &self,
        (member, piece): (usize, usize),
        archive: Option<&Arc<dyn Input>>,
    ) -> Result<Option<Arc<dyn Input>>, Fault> {
        let Some(archive) = archive.filter(|_| self.of(member).kept_bytes() == 0) else {
            return Ok(None);
        };
        let (entry, mut current) = (
            &self.members[member].entry,
            self.current.lock().unwrap_or_else(PoisonError::into_inner),
        );
        let input = match current.take() {
            Some((known, input)) if known == member => input,
            _ => entry.open(archive)?.0,
        };
        // A first piece may be opened only for a glance, after which the file waits its turn.
        let has_more =
            entry.is_unpacked_whole && (1..self.of(member).pieces() - 1).contains(&piece);
        *current = has_more.then(|| (member, input.clone()));
        Ok(Some(input))
    }

    /// Maps the archive's columns to a member's own indexes, with their flags. Columns that the
    /// member lacks are left out.
    fn own_columns(
        &self,
        member: usize,
        columns: impl Iterator<Item = (usize, bool)>,
    ) -> Vec<(usize, bool)> {
        let own = |(column, flag)| match self.members[member].origins.get(&column)? {
            ColumnOrigin::Column(own) => Some((*own, flag)),
            ColumnOrigin::Folder(_) => None,
        };
        columns.filter_map(own).collect()
    }

    /// Runs `check` on each member that has rows, with the member's input and its own columns.
    fn check_each(
        &self,
        archive: &Arc<dyn Input>,
        columns: &[(usize, bool)],
        check: impl Fn(&dyn Table, &Arc<dyn Input>, &[(usize, bool)]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for &(member, _) in self.pieces.iter().filter(|(_, piece)| *piece == 0) {
            let (entry, own) =
                (&self.members[member].entry, self.own_columns(member, columns.iter().copied()));
            let checked =
                entry.open(archive).and_then(|(input, _)| check(self.of(member), &input, &own));
            checked.map_err(|fault| in_member(&entry.name, fault))?;
        }
        Ok(())
    }

    /// `open` is given the member's own columns.
    fn stream(
        &self,
        member: usize,
        columns: &[usize],
        skipped_lines: u64,
        open: impl FnOnce(&[usize]) -> Result<Option<Box<dyn RowStream>>, Fault>,
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        let Member { entry, origins, lines_before, .. } = &self.members[member];
        let origins: Vec<_> = columns.iter().map(|column| origins.get(column).cloned()).collect();
        let own = |origin: &ColumnOrigin| {
            if let ColumnOrigin::Column(own) = origin { Some(*own) } else { None }
        };
        let own: Vec<usize> = origins.iter().flatten().filter_map(own).collect();
        let rows = open(&own).map_err(|fault| in_member(&entry.name, fault))?;
        let (name, lines_before) = (entry.name.clone(), *lines_before);
        Ok(rows.map(|rows| {
            Box::new(MemberRows { name, rows, origins, lines_before, skipped_lines }) as _
        }))
    }
}

impl Table for Members {
    fn pieces(&self) -> usize {
        self.pieces.len()
    }

    fn piece_bytes(&self, piece: usize) -> u64 {
        let (member, piece) = self.pieces[piece];
        let stored = &self.members[member].entry.stored;
        self.of(member).piece_bytes(piece).min(stored.end - stored.start)
    }

    fn kept_bytes(&self) -> usize {
        self.members.iter().map(|member| member.survey.kept_bytes()).sum()
    }

    fn release(&mut self) {
        self.members.iter_mut().for_each(|member| member.survey.release());
        self.list_pieces();
    }

    fn notes(&self) -> Vec<String> {
        let notes = |Member { entry, survey, .. }: &Member| {
            let named = |note| format!("in its member {}, {note}", entry.name);
            survey.table.notes().into_iter().map(named).collect::<Vec<_>>()
        };
        self.members.iter().flat_map(notes).collect()
    }

    fn cuts(&self) -> Option<Vec<u8>> {
        let proofs = self.members.iter().map(|member| (member.index, member.survey.as_proof()));
        Some(codec::encode(&proofs.collect::<Vec<_>>()))
    }

    fn open(
        &self,
        piece: usize,
        archive: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault> {
        self.open_typed(piece, archive, columns, &vec![false; columns.len()])
    }

    fn open_typed(
        &self,
        piece: usize,
        archive: Option<&Arc<dyn Input>>,
        columns: &[usize],
        are_typed: &[bool],
    ) -> Result<Box<dyn RowStream>, Fault> {
        // The survey accounts for the first member's header, and the first piece for the others.
        let above_rows =
            |Member { survey, .. }: &Member| survey.title_lines() + survey.header_lines();
        let skipped = if piece == 0 { self.members[1..].iter().map(above_rows).sum() } else { 0 };
        let (input, (member, piece)) =
            (self.input(self.pieces[piece], archive)?, self.pieces[piece]);
        let flagged =
            self.own_columns(member, columns.iter().copied().zip(are_typed.iter().copied()));
        let are_typed: Vec<bool> = flagged.into_iter().map(|(_, is_typed)| is_typed).collect();
        let open = |own: &[usize]| {
            self.of(member).open_typed(piece, input.as_ref(), own, &are_typed).map(Some)
        };
        self.stream(member, columns, skipped, open)?.ok_or(Fault::Changed)
    }

    fn open_top(
        &self,
        archive: &Arc<dyn Input>,
        columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        let Some(&(member, piece)) = self.pieces.first() else { return Ok(None) };
        let input = self.input((member, piece), Some(archive))?.unwrap_or(archive.clone());
        self.stream(member, columns, 0, |own| self.of(member).open_top(&input, own))
    }

    fn open_earlier(
        &self,
        archive: &Arc<dyn Input>,
        columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        let [lone] = &self.members[..] else { return Ok(None) };
        let (input, _) = lone.entry.open(archive)?;
        self.stream(0, columns, 0, |own| self.of(0).open_earlier(&input, own))
    }

    fn check(&self, archive: &Arc<dyn Input>, columns: &[(usize, bool)]) -> Result<(), Fault> {
        self.check_each(archive, columns, |table, input, own| table.check(input, own))
    }

    fn check_limits(&self, archive: &Arc<dyn Input>, columns: &[usize]) -> Result<(), Fault> {
        let columns: Vec<_> = columns.iter().map(|&column| (column, false)).collect();
        self.check_each(archive, &columns, |table, input, own| {
            table.check_limits(input, &Vec::from_iter(own.iter().map(|(column, _)| *column)))
        })
    }

    fn former_footer(&self) -> u64 {
        self.members.iter().map(|member| member.survey.table.former_footer()).sum()
    }

    fn commas(&self) -> DecimalCommas {
        let has = |commas| self.members.iter().any(|it| it.survey.table.commas() == commas);
        [DecimalCommas::Usual, DecimalCommas::Unusual]
            .into_iter()
            .find(|&it| has(it))
            .unwrap_or(DecimalCommas::Impossible)
    }

    fn empty_is_null(&self) -> bool {
        self.pieces.iter().all(|&(member, _)| self.of(member).empty_is_null())
    }
}

struct MemberRows {
    name: String,
    rows: Box<dyn RowStream>,
    /// Each column that was asked for has one entry.
    origins: Vec<Option<ColumnOrigin>>,
    lines_before: u64,
    /// This many header lines are still to be counted.
    skipped_lines: u64,
}

impl RowStream for MemberRows {
    fn next_rows(&mut self) -> Result<Option<RawRows>, Fault> {
        let rows = self.rows.next_rows().map_err(|fault| in_member(&self.name, fault))?;
        let Some(mut rows) = rows else { return Ok(None) };
        let (mut own, count) = (std::mem::take(&mut rows.columns).into_iter(), rows.lines.len());
        let column = |origin: &Option<ColumnOrigin>| match origin {
            Some(ColumnOrigin::Column(_)) => own.next().unwrap_or(Column::Null),
            Some(ColumnOrigin::Folder(value)) => {
                Column::Text([value.as_deref()].into_iter().collect()).take(&vec![0; count])
            }
            None => Column::Null,
        };
        rows.columns = self.origins.iter().map(column).collect();
        rows.shift_lines(self.lines_before);
        rows.skipped_lines += std::mem::take(&mut self.skipped_lines);
        Ok(Some(rows))
    }
}
