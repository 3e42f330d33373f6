//! Expressions, which stand wherever a field may.

use std::borrow::Cow;

use super::function::Function;
use super::pattern::Pattern;
use crate::kernel::accumulator::Reduction;
use crate::model::{COMPUTED, Number, Spelling, Tick};

/// A comparison operator, as whether it is true if the left side is less than, equal to and greater than the right.
pub type Accepts = [bool; 3];

pub const EQUAL: Accepts = [false, true, false];
pub const UNEQUAL: Accepts = [true, false, true];

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A field of a row, or an aggregate of an entity, by its position.
    Field(usize),
    /// The field, if the input has it, and otherwise the expression that its name spells.
    Either(usize, Box<Expr>),
    Number(Number),
    Boolean(bool),
    /// A text, and the time that it spells, if any.
    Text(String, Option<Tick>),
    Pattern(Pattern),
    Call(Function, Vec<Expr>),
    /// Compares the first part with each of the others, and is true if any comparison is. `in` has several others.
    Compare(Accepts, Vec<Expr>),
    /// `and` if the flag is false, and `or` if it is true. The flag is the value of a part that settles the outcome.
    Join(bool, Vec<Expr>),
    Not(Box<Expr>),
    IsMissing(Box<Expr>),
}

/// What an expression is known to give before any row is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Whatever a field holds.
    Any,
    /// A number or a time.
    Number,
    Boolean,
    Text,
}

impl Kind {
    pub fn is_numeric(self) -> bool {
        matches!(self, Kind::Number | Kind::Boolean)
    }
}

/// An expression with a name for people: that of its field or `--let`, or else its own text.
#[derive(Clone, Debug)]
pub struct Operand {
    pub name: String,
    pub expr: Expr,
    /// Whether a `--let` gave the name.
    pub is_named: bool,
}

impl PartialEq for Operand {
    fn eq(&self, other: &Operand) -> bool {
        self.expr == other.expr
    }
}

/// A value over the live rows of an entity.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub reduction: Reduction,
    /// The aggregate's argument. Its `name` is that of the whole aggregate, such as `avg(temp)`.
    pub argument: Operand,
    /// Whether the argument must be a number. Any other value then makes its row bad.
    pub is_numeric: bool,
}

impl Expr {
    /// The position of the field, if the expression is nothing but a field.
    #[inline]
    pub fn field(&self) -> Option<usize> {
        if let Expr::Field(field) = *self { Some(field) } else { None }
    }

    /// The field to blame for a value that cannot be read, or [`COMPUTED`].
    pub fn origin(&self) -> usize {
        self.field().unwrap_or(COMPUTED)
    }

    pub fn parts(&self) -> &[Expr] {
        match self {
            Expr::Call(_, parts) | Expr::Compare(_, parts) | Expr::Join(_, parts) => parts,
            Expr::Either(_, part) | Expr::Not(part) | Expr::IsMissing(part) => {
                std::slice::from_ref(part)
            }
            _ => &[],
        }
    }

    /// The parts of a top-level `and`, or else the expression itself.
    pub fn conjuncts(&self) -> &[Expr] {
        if let Expr::Join(false, parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// A copy in which each field position `i` is replaced by `places[i]`.
    pub fn with_fields(&self, places: &[usize]) -> Expr {
        let all = |parts: &[Expr]| parts.iter().map(|part| part.with_fields(places)).collect();
        let one = |part: &Expr| Box::new(part.with_fields(places));
        match self {
            Expr::Field(field) => Expr::Field(places[*field]),
            Expr::Either(field, part) => Expr::Either(places[*field], one(part)),
            Expr::Call(function, parts) => Expr::Call(*function, all(parts)),
            Expr::Compare(accepts, parts) => Expr::Compare(*accepts, all(parts)),
            Expr::Join(settled_by, parts) => Expr::Join(*settled_by, all(parts)),
            Expr::Not(part) => Expr::Not(one(part)),
            Expr::IsMissing(part) => Expr::IsMissing(one(part)),
            Expr::Number(_) | Expr::Boolean(_) | Expr::Text(..) | Expr::Pattern(_) => self.clone(),
        }
    }

    /// The arguments of an `if` or a `coalesce` that can become its value. Empty for any other expression.
    pub fn branches(&self) -> &[Expr] {
        match self {
            Expr::Call(Function::If, parts) => &parts[1..],
            Expr::Call(Function::Coalesce, parts) => parts,
            _ => &[],
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Expr::Field(_) | Expr::Either(..) => Kind::Any,
            Expr::Call(Function::If | Function::Coalesce, _) => {
                let mut kinds = self.branches().iter().map(Expr::kind);
                kinds.find(|&kind| kind != Kind::Any).unwrap_or(Kind::Any)
            }
            Expr::Text(..) | Expr::Call(Function::Lower | Function::Fold, _) => Kind::Text,
            Expr::Call(Function::Concat | Function::SplitPart | Function::Extract, _)
            | Expr::Pattern(_) => Kind::Text,
            Expr::Call(Function::Contains | Function::IfTrue, _) => Kind::Boolean,
            Expr::Number(_) | Expr::Call(..) => Kind::Number,
            _ => Kind::Boolean,
        }
    }

    /// Whether `wanted` holds for the expression, or for any part of it at any depth.
    pub fn has(&self, wanted: &impl Fn(&Expr) -> bool) -> bool {
        wanted(self) || self.parts().iter().any(|part| part.has(wanted))
    }

    /// The number of nodes in the expression's tree.
    pub fn size(&self) -> usize {
        1 + self.parts().iter().map(Expr::size).sum::<usize>()
    }

    pub fn height(&self) -> usize {
        1 + self.parts().iter().map(Expr::height).max().unwrap_or(0)
    }

    /// Resolves a top-level `Either` to its field or to its expression. `has` says for each field whether the input
    /// has it.
    pub fn resolved(&self, has: &[bool]) -> Cow<'_, Expr> {
        match self {
            Expr::Either(field, _) if has.get(*field) == Some(&true) => {
                Cow::Owned(Expr::Field(*field))
            }
            Expr::Either(_, otherwise) => otherwise.resolved(has),
            other => Cow::Borrowed(other),
        }
    }

    /// The fields whose numbers go into the expression's value by arithmetic. Fields under an `if` do not count,
    /// because the `if` may be there to handle odd values.
    pub fn terms(&self) -> Vec<usize> {
        let own = match self {
            Expr::Field(field) | Expr::Either(field, _) => Some(*field),
            Expr::Call(Function::If, _) => return Vec::new(),
            Expr::Call(..) if !matches!(self.kind(), Kind::Text | Kind::Boolean) => None,
            _ => return Vec::new(),
        };
        own.into_iter().chain(self.parts().iter().flat_map(Expr::terms)).collect()
    }

    /// The fields that the expression reads, perhaps with repeats. `has` says for each field whether the input has
    /// it.
    pub fn fields(&self, has: &[bool]) -> Vec<usize> {
        let mut fields = Vec::new();
        self.reads(has, &mut fields);
        fields
    }

    /// Appends its [`Self::fields`].
    pub fn reads(&self, has: &[bool], fields: &mut Vec<usize>) {
        match &*self.resolved(has) {
            Expr::Field(field) => fields.push(*field),
            other => other.parts().iter().for_each(|part| part.reads(has, fields)),
        }
    }
}

impl Operand {
    /// An operand whose name does not come from a `--let`.
    pub fn new(name: impl Into<String>, expr: Expr) -> Operand {
        Operand { name: name.into(), expr, is_named: false }
    }

    /// The spelling of the operand's values, in a row of an input with this `spelling`. Computed values have the
    /// default spelling.
    pub fn spelling(&self, spelling: &Spelling) -> Spelling {
        self.expr.field().map_or_else(Spelling::default, |field| spelling.of_field(field))
    }

    /// Whether the operand is anything other than a plain field.
    pub fn is_computed(&self) -> bool {
        !matches!(self.expr, Expr::Field(_))
    }
}
