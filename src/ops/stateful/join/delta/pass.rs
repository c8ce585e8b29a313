//! Takes one batch of left rows past each part of the right side that it has to meet.

use super::right::{Part, RightSide};
use crate::data::{Change, keep};
use crate::ops::operator::{Emit, OpError, Outlet, Port};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::Ref;
use crate::ops::stateful::join::matching::{Probe, Shards, Verdict, padded, pair_batch};
use crate::ops::stateful::join::spec::JoinSpec;

/// Says why left rows are probed.
pub enum Origin {
    Inserted,
    Retracted,
    /// The rows had no partner, and are stored at these addresses.
    Waiting(Vec<Ref>),
    /// The rows had a partner, and their keys' right rows have changed.
    Matched,
    /// The rows may be the last partners of some right rows.
    Remaining,
}

/// A pass meets one part of the right side.
#[derive(Clone, Copy)]
enum Pass {
    /// The pairs are emitted with this change.
    Emit(Part, Change),
    /// The pass finds out whether a row still has a partner.
    FindPartner,
    /// The pass only marks the rechecked right rows that still have a partner.
    MarkRechecked,
}

impl Pass {
    fn part(self) -> Part {
        match self {
            Self::Emit(part, _) => part,
            Self::FindPartner => Part::Staying,
            Self::MarkRechecked => Part::Rechecked,
        }
    }
}

pub struct LeftRows {
    rows: Keyed,
    pub origin: Origin,
    /// These passes have not begun, and the next one is last.
    passes: Vec<Pass>,
    current: Option<(Pass, Probe, Shards)>,
    /// A retracted row had a partner, and any other row has one now. A pair on which the condition
    /// fails counts here, since it is rejected and its row must not be unmatched too.
    has_partner: Vec<bool>,
    /// Whether each row passed the condition with some right row, before the epoch and after it.
    passes_condition: [Vec<bool>; 2],
}

impl LeftRows {
    pub fn new(rows: Keyed, origin: Origin, right: &RightSide) -> Self {
        use {Change::*, Part::*};
        let mut passes = match origin {
            Origin::Inserted => vec![Pass::Emit(Coming, Insert), Pass::Emit(Staying, Insert)],
            Origin::Retracted => vec![Pass::Emit(Going, Retract), Pass::Emit(Staying, Retract)],
            Origin::Waiting(_) => vec![Pass::Emit(Coming, Insert)],
            Origin::Matched => {
                vec![Pass::FindPartner, Pass::Emit(Coming, Insert), Pass::Emit(Going, Retract)]
            }
            Origin::Remaining => vec![Pass::MarkRechecked],
        };
        passes.retain(|pass| !right.part(pass.part()).rows.is_empty());
        Self {
            has_partner: vec![false; rows.batch.rows],
            passes_condition: [0, 1].map(|_| vec![false; rows.batch.rows]),
            rows,
            origin,
            passes,
            current: None,
        }
    }

    /// Does a bounded amount of work, and returns false when none is left.
    pub fn step(
        &mut self,
        (spec, existence): (&JoinSpec, &JoinSpec),
        right: &mut RightSide,
        out: &mut Vec<Emit>,
    ) -> Result<bool, OpError> {
        let Some((pass, mut probe, mut shards)) = self.current.take() else {
            self.current =
                self.passes.pop().map(|pass| self.begin(pass, spec, right)).transpose()?;
            return Ok(self.current.is_some());
        };
        let own_spec = if let Pass::FindPartner = pass { existence } else { spec };
        let (pairs, _) = probe.step(own_spec, &mut shards, out);
        if probe.left.batch.change == Change::Insert {
            shards.check_passed_pairs(spec, &pairs)?;
        }
        if let Pass::Emit(..) = pass
            && spec.kind.emits_pairs()
            && !pairs.left.is_empty()
        {
            out.push(Emit::Rows(
                Outlet::Main,
                pair_batch(spec, &probe.left.batch, &shards, &pairs),
            ));
        }
        if !probe.is_done() {
            self.current = Some((pass, probe, shards));
            return Ok(true);
        }
        if !matches!((&self.origin, pass.part()), (Origin::Matched, Part::Going)) {
            let found = probe.verdicts.iter().map(|verdict| *verdict != Verdict::Open);
            self.has_partner.iter_mut().zip(found).for_each(|(own, found)| *own |= found);
        }
        let was_there = matches!(self.origin, Origin::Retracted | Origin::Matched)
            && pass.part() != Part::Coming;
        let is_there = !matches!(self.origin, Origin::Retracted) && pass.part() != Part::Going;
        for (passes, _) in self
            .passes_condition
            .iter_mut()
            .zip([was_there, is_there])
            .filter(|(_, counts)| *counts)
        {
            passes
                .iter_mut()
                .zip(&probe.verdicts)
                .for_each(|(own, verdict)| *own |= *verdict == Verdict::Matched);
        }
        right.note_marked(pass.part(), shards.into_marked().concat());
        Ok(true)
    }

    fn begin(
        &self,
        pass: Pass,
        spec: &JoinSpec,
        right: &RightSide,
    ) -> Result<(Pass, Probe, Shards), OpError> {
        let (mut rows, part) = (self.rows.clone(), right.part(pass.part()));
        // Only insertions are rejected, so a pair that is merely looked at again counts as none.
        rows.batch.change = if let Pass::Emit(_, change) = pass { change } else { Change::Retract };
        let is_limited = rows.batch.change == Change::Insert && spec.limits_pairs();
        let mut shards = Shards::new(vec![part.clone()]);
        let probe = Probe::new(rows, None, false, &shards);
        if is_limited && !part.rows.is_unique() {
            for (row, &head) in probe.heads.iter().enumerate() {
                shards.check_pair_limit(spec, head, false, 1, &probe.left.keys, row)?;
            }
        }
        Ok((pass, probe, shards))
    }

    /// Emits the rows that a semi join has lost and gained.
    pub fn emit_semi(&self, spec: &JoinSpec, out: &mut Vec<Emit>) {
        let [before, after] = &self.passes_condition;
        for (own, other, change) in
            [(before, after, Change::Retract), (after, before, Change::Insert)]
        {
            let rows =
                self.rows.batch.take(&keep(0..own.len() as u32, |row| own[row] && !other[row]));
            out.push(Emit::Rows(Outlet::Main, padded(spec, Port::Main, &rows.with_change(change))));
        }
    }

    pub fn finish(self) -> (Keyed, Origin, Vec<bool>) {
        (self.rows, self.origin, self.has_partner)
    }
}
