//! The bound, typed form of an expression. Nodes are immutable and shared, and each caches its
//! hash, so that the evaluator can find common subexpressions.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::args::Args;
use super::{Origin, Storage, Zone};
use crate::data::{Column, Failures, Scalar, Type};

/// Cloning is cheap. Expressions that compute the same thing are equal, however they were spelled.
#[derive(Clone)]
pub struct Expr {
    pub(super) node: Arc<Node>,
    /// The reason for a failed row calls the expression by this name.
    pub(super) label: Option<Arc<str>>,
    pub(super) origin: Option<Arc<Origin>>,
    /// Only a column sets this. [`Expr::zone`] derives the zone of other expressions.
    pub(super) zone: Zone,
    /// Only a column sets this. [`Expr::storage`] derives the storage of other expressions.
    pub(super) storage: Storage,
}

pub(super) struct Node {
    op: Op,
    args: Vec<Expr>,
    ty: Type,
    hash: u64,
    size: usize,
}

#[derive(Clone)]
pub(super) enum Op {
    Column(usize),
    /// The column has one row.
    Constant(Column),
    Cast(TimeZone),
    Kernel(Kernel),
    /// Makes a failure of its argument a null.
    Try,
    And,
    Or,
    Coalesce,
    /// The arguments alternate between condition and result, and end with the `ELSE` result.
    Case,
}

type KernelFn = dyn Fn(&Args<'_>, &mut Failures) -> Column + Send + Sync;

#[derive(Clone)]
pub struct Kernel {
    /// The name and the types of the arguments together decide what the kernel computes.
    pub name: String,
    pub keeps: InheritedStyle,
    /// Pruning reads the constants of an `IN`. Other kernels have none.
    pub list: Vec<Expr>,
    pub run: Arc<KernelFn>,
}

/// Says how much of its source's way of writing numbers and dates a function's text inherits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InheritedStyle {
    Nothing,
    /// The decimal mark is inherited, but the order of day and month is not, since an edit may
    /// change it.
    DecimalMark,
    Style,
    /// The function orders its text naturally, so it needs whichever style the cells have.
    Order,
}

impl Op {
    fn identity(&self) -> String {
        match self {
            Self::Column(index) => format!("#{index}"),
            Self::Constant(value) => format!("{:?}", value.to_text(1).get(0).map(str::from_utf8)),
            Self::Cast(zone) => format!("cast {zone:?}"),
            Self::Kernel(kernel) => kernel.name.clone(),
            Self::Try => "try".into(),
            Self::And => "and".into(),
            Self::Or => "or".into(),
            Self::Coalesce => "coalesce".into(),
            Self::Case => "case".into(),
        }
    }
}

impl Expr {
    pub(super) fn new(op: Op, args: Vec<Self>, ty: Type) -> Self {
        let mut hasher = DefaultHasher::new();
        (op.identity(), &args, ty as u8).hash(&mut hasher);
        let size = args.iter().fold(1, |size, arg| arg.size().saturating_add(size));
        let node = Arc::new(Node { op, args, ty, hash: hasher.finish(), size });
        Self { node, label: None, origin: None, zone: Zone::Unset, storage: Storage::Unknown }
    }

    pub fn column(index: usize, ty: Type) -> Self {
        Self::new(Op::Column(index), Vec::new(), ty)
    }

    pub fn constant<T: Scalar>(value: T) -> Self {
        Self::new(Op::Constant(T::column(vec![Some(value)])), Vec::new(), T::TYPE)
    }

    pub fn text(value: &str) -> Self {
        let column = Column::Text([Some(value)].into_iter().collect());
        Self::new(Op::Constant(column), Vec::new(), Type::Text)
    }

    pub fn null(ty: Type) -> Self {
        Self::new(Op::Constant(Column::Null), Vec::new(), ty)
    }

    /// Yields the first of `parts` that is not null. They must all have one type.
    pub fn coalesce(parts: Vec<Self>) -> Self {
        let ty = parts.first().map_or(Type::Text, Self::ty);
        let origin = Self::shared_origin(parts.iter());
        Self { origin, ..Self::new(Op::Coalesce, parts, ty) }
    }

    /// Where `condition` is not true, the result is null and `self` is not evaluated.
    pub fn only_where(self, condition: Self) -> Self {
        let (ty, label, origin) = (self.ty(), self.label.clone(), self.origin.clone());
        Self { label, origin, ..Self::new(Op::Case, vec![condition, self, Self::null(ty)], ty) }
    }

    /// An expression that has the type already is returned unchanged.
    pub fn cast(self, to: Type, zone: TimeZone) -> Self {
        if self.ty() == to {
            return self;
        }
        Self { label: self.label.clone(), ..Self::new(Op::Cast(zone), vec![self], to) }
    }

    pub fn ty(&self) -> Type {
        self.node.ty
    }

    pub fn as_column(&self) -> Option<usize> {
        match self.op() {
            Op::Column(index) => Some(*index),
            _ => None,
        }
    }

    /// Only untyped text has an origin. Its source has not said whether it is a number, a date or a
    /// word.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref().filter(|_| self.ty() == Type::Text)
    }

    /// Visits each input column that the expression reads, with the type that its text is cast to,
    /// if any. `read_as` is the type that the expression's own text is cast to later. Text that is
    /// ordered naturally counts as read as text.
    pub fn visit_columns(&self, read_as: Option<Type>, visit: &mut dyn FnMut(usize, Option<Type>)) {
        let inner = match self.op() {
            Op::Column(index) => return visit(*index, read_as),
            Op::Cast(_) if self.ty() != Type::Text => Some(self.ty()),
            Op::Cast(_) | Op::Try | Op::Coalesce | Op::Case => read_as,
            Op::Kernel(kernel) => match kernel.keeps {
                InheritedStyle::Nothing => None,
                InheritedStyle::DecimalMark => read_as.filter(|ty| ty.is_number()),
                InheritedStyle::Style => read_as,
                InheritedStyle::Order => read_as.or(Some(Type::Text)),
            },
            _ => None,
        };
        for arg in self.args() {
            arg.visit_columns(inner.filter(|_| arg.ty() == Type::Text), visit);
        }
    }

    pub(super) fn op(&self) -> &Op {
        &self.node.op
    }

    pub(super) fn args(&self) -> &[Self] {
        &self.node.args
    }

    /// Counts the nodes. A shared node counts once for each use.
    pub(super) fn size(&self) -> usize {
        self.node.size
    }

    pub(super) fn as_constant(&self) -> Option<&Column> {
        match self.op() {
            Op::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub(in crate::ops) fn as_text(&self) -> Option<&str> {
        match self.as_constant()? {
            Column::Text(text) => str::from_utf8(text.get(0)?).ok(),
            _ => None,
        }
    }

    pub fn or_labelled(self, label: &str) -> Self {
        Self { label: self.label.or_else(|| Some(label.into())), ..self }
    }

    /// A choice among untyped texts and literals is itself untyped.
    pub(super) fn shared_origin<'a>(parts: impl Iterator<Item = &'a Self>) -> Option<Arc<Origin>> {
        let varying = parts.filter(|part| part.as_constant().is_none());
        varying.map(|part| part.origin.clone()).reduce(|first, next| next.and(first))?
    }

    /// Returns the name that a message uses for the expression.
    pub(super) fn title(&self) -> String {
        self.label.as_ref().map_or("this".into(), |label| format!("`{label}`"))
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        let (left, right) = (&self.node, &other.node);
        let same_op = || match (&left.op, &right.op) {
            (Op::Column(left), Op::Column(right)) => left == right,
            (Op::Cast(left), Op::Cast(right)) => left == right,
            (left, right) => left.identity() == right.identity(),
        };
        Arc::ptr_eq(left, right)
            || (left.hash == right.hash
                && left.ty == right.ty
                && same_op()
                && left.args == right.args)
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.node.hash);
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.op().identity(), self.ty().name())?;
        if self.args().is_empty() { Ok(()) } else { self.args().fmt(formatter) }
    }
}
