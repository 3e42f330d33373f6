//! Random queries, each with columns that suit it, and their text.

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::palette::{NUMBERS, Palette, SMALL_NUMBERS, WORDS};
use super::{Classes, Expr, Kind, Length, Preference, Query, Reach, Rule, Term};

pub const MOST_COLUMNS: usize = 6;

/// A column's values, and what the query makes of them.
#[derive(Clone, Debug)]
pub struct Column {
    pub palette: Palette,
    /// The greatest level.
    pub top: i64,
    rule: Rule,
    /// The query is split first before the column for which this is least.
    binding: u8,
    /// Whether `then` stands before it, or a comma.
    follows: bool,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Plain,
    Step,
    Around,
    Between,
    Range,
    Buckets,
    List,
}

pub fn columns(kind: Kind, reach: Reach, length: Length) -> impl Strategy<Value = Vec<Column>> {
    use Form::*;
    let forms: &[Form] = match kind {
        Kind::Lattice => &[Range, Range, Buckets, List],
        _ => {
            &[Plain, Plain, Plain, Plain, Plain, Plain, Step, Around, Between, Range, Buckets, List]
        }
    };
    let (count, tops): (_, &[i64]) = match (length, kind) {
        (Length::Short, Kind::Lattice) => (1..=MOST_COLUMNS, &[1, 2, 4, 9]),
        (Length::Long, Kind::Lattice) => (2..=3, &[6, 9]),
        (Length::Short, _) => (1..=MOST_COLUMNS, &[1, 2, 4, 15, 50]),
        (Length::Long, _) => (2..=3, &[6, 40, 1000]),
    };
    let draft = (
        select(forms),
        select(if reach == Reach::Fields { &NUMBERS[..] } else { &SMALL_NUMBERS[..] }),
        weighted(0.3),
        proptest::array::uniform3(0..1000i64),
        0..4u8,
        weighted(0.5),
    );
    (vec(draft, count), select(tops), weighted(0.3)).prop_map(move |(drafts, top, nests)| {
        let column = |(form, palette, highest, draws, binding, follows)| {
            let (palette, rule) = rule(form, palette, top, highest, draws);
            Column {
                palette,
                top,
                rule,
                binding,
                follows: follows && nests && kind != Kind::Lattice,
            }
        };
        drafts.into_iter().map(column).collect()
    })
}

/// The rule, and the nearest palette for which it is defined.
fn rule(form: Form, palette: Palette, top: i64, highest: bool, draws: [i64; 3]) -> (Palette, Rule) {
    let least = draws[0] % 3 * -2;
    let palette = match (form, palette) {
        (Form::List, _) => return (Palette::Words, Rule::In(list(draws))),
        (Form::Range, _) => Palette::Whole(least.into()),
        // Decimal arithmetic is exact to 31 digits only.
        (Form::Step | Form::Around | Form::Between, Palette::Extreme) => Palette::Unbounded,
        _ => palette,
    };
    // Constants are values of the column, so that rows fall right on them.
    let constant = |draw: i64| match palette.text(draw * (top + 1) / 1000, top, 0) {
        infinite if infinite.contains("inf") => "0".to_owned(),
        finite => finite,
    };
    let float = |text: &String| text.parse::<f64>().unwrap();
    let mut sorted = draws;
    sorted.sort();
    let mut constants = sorted.map(constant).to_vec();
    constants.sort_by(|a, b| float(a).total_cmp(&float(b)));
    let directed = if highest { Rule::Max } else { Rule::Min };
    let rule = match form {
        Form::Step => directed(Classes::Step(palette.step((1 + draws[0] % 3).into()))),
        Form::Range => directed(Classes::Range(least, least + top)),
        Form::Buckets => {
            constants.dedup_by_key(|bound| float(bound));
            directed(Classes::Buckets(constants))
        }
        Form::Around => Rule::Around(constant(draws[0])),
        Form::Between => Rule::Between(constants[0].clone(), constants[1].clone()),
        _ => directed(Classes::Each),
    };
    (palette, rule)
}

fn list([first, others, joins]: [i64; 3]) -> Vec<Vec<String>> {
    let mut words: Vec<&str> = WORDS.into_iter().cycle().skip(first as usize % 6).take(4).collect();
    if others % 2 == 1 {
        words.insert(others as usize % 5, "others");
    }
    let mut classes: Vec<Vec<String>> = Vec::new();
    for (place, word) in words.into_iter().enumerate() {
        match classes.last_mut() {
            Some(class) if joins >> (2 * place) & 3 == 3 => class.push(word.into()),
            _ => classes.push(vec![word.into()]),
        }
    }
    classes
}

/// The query with one term for each column.
pub fn over(columns: &[Column]) -> Query {
    let term = |(index, column): (usize, &Column)| Term {
        operand: Expr::Column(index),
        rule: column.rule.clone(),
    };
    let terms = columns.iter().enumerate().map(term).collect();
    Query { terms, preference: nest(columns, 0, columns.len()) }
}

fn nest(columns: &[Column], start: usize, end: usize) -> Preference {
    let Some(split) = (start + 1..end).min_by_key(|&index| columns[index].binding) else {
        return Preference::Term(start);
    };
    let join = if columns[split].follows { Preference::Then } else { Preference::Equally };
    join(nest(columns, start, split).into(), nest(columns, split, end).into())
}

/// A word of a query.
#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Column(usize),
    Computed(String),
    Keyword(&'static str),
    Symbol(&'static str),
    Number(String),
    Listed(String),
}

impl Query {
    pub fn text(&self) -> String {
        let word = |token| match token {
            Token::Column(column) => format!("c{column}"),
            Token::Keyword(word) | Token::Symbol(word) => word.to_owned(),
            Token::Computed(text) | Token::Number(text) | Token::Listed(text) => text,
        };
        let text = self.tokens().into_iter().map(word).collect::<Vec<_>>().join(" ");
        text.replace(" ,", ",").replace("( ", "(").replace(" )", ")").replace(" .. ", "..")
    }

    /// With no more parentheses than it needs.
    pub fn tokens(&self) -> Vec<Token> {
        self.spell(&self.preference)
    }

    fn spell(&self, preference: &Preference) -> Vec<Token> {
        let tight = |part: &Preference| match part {
            Preference::Equally(..) => enclosed(self.spell(part)),
            _ => self.spell(part),
        };
        match preference {
            &Preference::Term(term) => self.terms[term].tokens(),
            Preference::Equally(a, b) => [self.spell(a), self.spell(b)].join(&Token::Symbol(",")),
            Preference::Then(a, b) => [tight(a), tight(b)].join(&Token::Keyword("then")),
        }
    }
}

impl Term {
    fn tokens(&self) -> Vec<Token> {
        use Token::{Keyword, Listed, Symbol};
        let number = |number: &dyn ToString| Token::Number(number.to_string());
        let classes = |classes: &Classes| match classes {
            Classes::Each => Vec::new(),
            Classes::Range(low, high) => vec![number(low), Symbol(".."), number(high)],
            Classes::Step(step) => vec![Keyword("step"), number(step)],
            Classes::Buckets(bounds) => {
                let bounds = separated(bounds, ",", |bound| vec![number(bound)]);
                [vec![Keyword("buckets")], enclosed(bounds)].concat()
            }
        };
        let (keyword, rest) = match &self.rule {
            Rule::Min(rest) => ("min", classes(rest)),
            Rule::Max(rest) => ("max", classes(rest)),
            Rule::Around(target) => ("around", vec![number(target)]),
            Rule::Between(low, high) => {
                ("between", vec![number(low), Keyword("and"), number(high)])
            }
            Rule::In(list) => {
                let equals =
                    |words: &Vec<String>| separated(words, "|", |word| vec![Listed(word.clone())]);
                ("in", enclosed(separated(list, ",", equals)))
            }
        };
        let operand = match &self.operand {
            &Expr::Column(column) => Token::Column(column),
            computed => Token::Computed(computed.to_string()),
        };
        [vec![operand, Keyword(keyword)], rest].concat()
    }
}

fn separated<T>(items: &[T], by: &'static str, spell: impl Fn(&T) -> Vec<Token>) -> Vec<Token> {
    items.iter().map(spell).collect::<Vec<_>>().join(&Token::Symbol(by))
}

fn enclosed(tokens: Vec<Token>) -> Vec<Token> {
    [vec![Token::Symbol("(")], tokens, vec![Token::Symbol(")")]].concat()
}
