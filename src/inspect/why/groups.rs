//! Follows rows into an aggregate's groups, and goes on with each group's row as it stands.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::keyed::{self, Answer};
use super::maps;
use super::report::Fate;
use super::stored::{describe, may_have_key};
use super::trace::{Trace, Tracer};
use crate::error::Result;
use crate::inspect::key_query::{KeyMatch, KeyQuery};
use crate::ops::expr::Expr;
use crate::ops::stateful::aggregate::AggregateSpec;
use crate::ops::stateful::aggregate::search::{FoundGroup, Search};
use crate::ops::stateless::project::{self, Keying, Select};
use crate::plan::topology::NodeKind;

pub struct Aggregate<'a> {
    pub node: usize,
    pub spec: &'a Arc<AggregateSpec>,
    pub keying: &'a Keying,
    pub having: Option<&'a Expr>,
    pub select: &'a Select,
}

impl Aggregate<'_> {
    /// Gives the answer for the value as a key, unless the aggregate has no keys.
    pub fn follow(&self, tracer: &mut Tracer) -> Result<Option<Answer>> {
        let (inquiry, node, spec) = (tracer.inquiry, self.node, self.spec);
        let mut arrivals = Vec::new();
        for (_, trace) in tracer.take_arrivals(node) {
            arrivals.extend(self.with_key(tracer, trace));
        }
        let keys = HashSet::<&[u8]>::from_iter(arrivals.iter().map(|(_, key)| &key[..]));
        let query = KeyQuery::new(inquiry.key, &spec.key_types);
        let shares = inquiry.snapshot.each_log(node, |log| {
            let (mut asked, mut traced) = (Search::new(spec), Search::new(spec));
            inquiry.snapshot.records(log, |record| {
                if !spec.key_types.is_empty() && query.may_be_in(record) {
                    asked.note(record, |key| query.compare(key) == KeyMatch::Exact)?;
                }
                if may_have_key(record, keys.iter().copied()) {
                    traced.note(record, |key| keys.contains(key))?;
                }
                Ok(())
            })?;
            Ok((asked.finish(inquiry.limit), traced.finish(usize::MAX).1))
        })?;
        let (asked, traced): (Vec<_>, Vec<_>) = shares.into_iter().unzip();
        let groups =
            HashMap::<_, _>::from_iter(traced.iter().flatten().map(|it| (&it.key[..], it)));
        for (trace, key) in arrivals {
            self.count(tracer, trace, &key, groups.get(&key[..]).copied())?;
        }
        let answer = || {
            keyed::aggregate(
                inquiry,
                tracer.places,
                (node, spec),
                (self.having, self.select),
                asked,
            )
        };
        (!spec.key_types.is_empty()).then(answer).transpose()
    }

    /// Ends the trace if its key cannot be made.
    fn with_key(&self, tracer: &mut Tracer, trace: Trace) -> Option<(Trace, Vec<u8>)> {
        let (inquiry, node) = (tracer.inquiry, self.node);
        let (label, has_code) =
            (inquiry.label(node), inquiry.node(node).given.contains_key("reducer"));
        let Some(row) = trace.row.as_ref().filter(|_| !has_code) else {
            if has_code {
                inquiry.note_unsearched(
                    Some(node),
                    format!("what the program's own code in {label} does"),
                );
            } else if self.spec.key_types.is_empty() {
                return Some((trace, Vec::new()));
            }
            let text = format!("counted by {label}, in a group that cannot be told");
            tracer.end(trace, inquiry.step(node, Fate::Counted, text));
            return None;
        };
        let mut rejected = Vec::new();
        let keyed = self.keying.apply(row, &mut rejected).ok()?;
        let trace = tracer.unless_rejected(trace, node, rejected)?;
        let key = if self.spec.key_types.is_empty() { None } else { keyed.keys.text.get(0) };
        Some((trace, key.unwrap_or_default().into()))
    }

    fn count(
        &self,
        tracer: &mut Tracer,
        mut trace: Trace,
        key: &[u8],
        group: Option<&FoundGroup>,
    ) -> Result<()> {
        let (inquiry, node, types) = (tracer.inquiry, self.node, &self.spec.key_types);
        let (key, label) = (describe(key, types), inquiry.label(node));
        let counted = match (types.is_empty(), key.is_empty()) {
            (true, _) => format!("counted in {label}"),
            (false, true) => format!("counted in the group without a key of {label}"),
            (false, false) => format!("counted in the group `{key}` of {label}"),
        };
        let step = |outcome, text| inquiry.step(node, outcome, text).with_key(&key);
        let Some(group) = group else {
            match self.spec.keep {
                Some(_) => tracer.end(
                    trace,
                    step(
                        Fate::Expired,
                        format!("expired: it was {counted}, which `keep` has ended"),
                    ),
                ),
                None => tracer.lose(trace, node),
            }
            return Ok(());
        };
        // A group that has started again after `keep` has a later first row.
        let origin = tracer.found[trace.found].origin;
        trace.is_doubted |=
            self.spec.keep.is_some() && origin.is_some_and(|it| it < group.row.origin(0));
        let trace = trace.with_row(group.row.clone()).after(step(Fate::Counted, counted));
        let is_shown = self
            .having
            .is_none_or(|it| project::filter(it, &group.row, &mut Vec::new()).0.rows == 1);
        match &inquiry.node(node).kind {
            NodeKind::Aggregate(written) if !is_shown => {
                let condition = written.having.as_ref().map_or("", |it| it.as_str());
                tracer.end(trace, step(Fate::Filtered, format!("hidden by `having {condition}`")));
            }
            _ => maps::emit(tracer, node, self.select, trace),
        }
        Ok(())
    }
}
