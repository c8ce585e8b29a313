//! What a join is asked to do.

use crate::data::{CanonicalText, Decimal, Micros, Type};
use crate::ops::expr::{Expr, SortKey};
use crate::ops::operator::Port;
use crate::ops::shared::state::{Duplicates, Layout, Lifetime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl JoinKind {
    pub fn emits_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    pub fn emits_unmatched_left(self) -> bool {
        matches!(self, Self::Left | Self::Full | Self::Anti)
    }

    pub fn emits_unmatched_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    All,
    Latest,
    Once,
    Asof,
}

/// Says how a join keeps its output current. With any but the first, the output is a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maintenance {
    /// Rows are only added.
    Append,
    /// Each change to one side is joined with the other side.
    Delta,
    /// Each left row's partner is stored, so that the row can be taken back as it was emitted.
    Remembered,
    /// The keys that changed are joined again.
    Recomputed,
}

#[derive(Clone, Debug)]
pub struct Side {
    /// For `asof`, a last column is added, the row's time, and is stored first.
    pub layout: Layout,
    /// The columns that the output or the condition reads.
    pub in_pairs: Vec<bool>,
    /// Something reads this side's `unmatched` outlet.
    pub has_outlet: bool,
    /// Something reads this side's `waiting` outlet.
    pub shows_waiting: bool,
}

#[derive(Clone, Debug)]
pub struct JoinSpec {
    pub kind: JoinKind,
    pub matching: Match,
    pub maintenance: Maintenance,
    pub left: Side,
    pub right: Side,
    pub key_types: Vec<Type>,
    /// On each side, a key column has an entry if it is text that stands for values of a type.
    pub canonical_keys: [Vec<Option<CanonicalText>>; 2],
    /// Over the left columns followed by the right's, as is the output.
    pub condition: Option<Expr>,
    /// With `once`, the pairs that sort first by these keys are made first.
    pub prefer: Vec<SortKey>,
    /// In microseconds, or in the unit of a numeric time.
    pub tolerance: Option<Decimal>,
    /// The right side is a table.
    pub right_changes: bool,
    /// More epochs may follow.
    pub streaming: bool,
    pub wait: Option<Micros>,
    pub keep: Option<Micros>,
    pub max_pairs: u64,
}

impl JoinSpec {
    pub fn shows_unmatched_left(&self) -> bool {
        self.left.has_outlet || self.kind.emits_unmatched_left()
    }

    pub fn shows_unmatched_right(&self) -> bool {
        self.right.has_outlet || self.kind.emits_unmatched_right()
    }

    /// Whether right rows are marked when they match.
    pub fn tracks_right(&self) -> bool {
        self.right_gives_up() || self.right.shows_waiting
    }

    /// Whether `wait` applies to right rows. A user who orders nothing for an hour is no fault.
    fn right_gives_up(&self) -> bool {
        self.matching == Match::Once || self.shows_unmatched_right()
    }

    /// Whether a left row that has matched has to meet its other partners too.
    pub fn meets_every_partner(&self) -> bool {
        self.matching == Match::All && (self.kind.emits_pairs() || self.tracks_right())
    }

    /// Whether a left row picks one among the right rows that are stored for its key.
    pub fn picks(&self) -> bool {
        self.matching == Match::Asof || self.matching == Match::Latest && self.right_changes
    }

    /// Whether a matched left row is stored for ever, and read only if its key gets more right rows.
    pub fn keeps_matched_for_ever(&self) -> bool {
        self.streaming && self.meets_every_partner() && self.keep.is_none()
    }

    pub fn side(&self, port: Port) -> &Side {
        if port == Port::Right { &self.right } else { &self.left }
    }

    pub fn right_duplicates(&self) -> Duplicates {
        // A row that is taken back must uncover the one that it had replaced.
        if self.matching == Match::Latest && !self.right_changes {
            Duplicates::Latest
        } else {
            Duplicates::All
        }
    }

    pub fn lifetime(&self, port: Port) -> Lifetime {
        if port == Port::Right { self.right_lifetime() } else { self.left_lifetime() }
    }

    pub fn left_lifetime(&self) -> Lifetime {
        Lifetime { wait: self.wait, keep: self.keep.map(|keep| keep.max(self.wait.unwrap_or(0))) }
    }

    pub fn right_lifetime(&self) -> Lifetime {
        let Lifetime { wait, keep } = self.left_lifetime();
        match self.matching {
            Match::Latest => Lifetime::default(),
            _ => Lifetime { wait: wait.filter(|_| self.right_gives_up()), keep },
        }
    }
}
