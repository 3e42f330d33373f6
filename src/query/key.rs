//! What tells rows apart: `--by`, `--per`, `--latest-by` and `--id`.

use smallvec::SmallVec;

use super::evaluate::Evaluator;
use super::expression::{Expr, Operand};
use super::field::{Field, Mention};
use super::function::Function;
use super::lists::as_list;
use super::parser::Parser;
use super::scanner::Scanner;
use crate::model::{
    Batch, COMPOSITE_MARK, COMPUTED, Column, DecimalMark, EACH_MARK, Error, MAX_ELEMENTS, Problem,
    Type, Unreadable, elements, plain_part, push_key_part, term, write_plain_key,
};

/// One or more expressions, of which one may be `each(…)`.
#[derive(Clone, Debug)]
pub struct Key {
    /// For people, and for messages.
    pub operand: Operand,
    /// Each part as it was typed.
    pub texts: Vec<String>,
    parts: Vec<Expr>,
    /// The part of which each element counts.
    each: Option<usize>,
    /// The field that the flag's whole text names, which serves if the input has it.
    whole: Option<usize>,
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        (&self.parts, self.each, self.whole) == (&other.parts, other.each, other.whole)
    }
}

impl Key {
    /// A text that is no list of expressions is the name of a field, however odd.
    pub fn parse(
        flag: &str,
        text: &str,
        parser: &mut Parser,
        takes_each: bool,
    ) -> Result<Key, Error> {
        let (mut scanner, known) = (Scanner::bounded(flag, text)?, parser.fields.len());
        let start = scanner.start();
        let is_name = Field::parse(&mut scanner).is_ok()
            && scanner.at_end()
            && parser.is_plain(&scanner, start);
        scanner.position = start;
        let mut texts = Vec::new();
        let parsed = (!is_name).then(|| parts(&mut scanner, parser, takes_each, &mut texts));
        let field = Field::named(text);
        let name = field.name.clone();
        let (parts, each, whole) = match parsed {
            Some(Ok((parts, each))) if parser.lets.iter().any(|(known, ..)| *known == name) => {
                (parts, each, None)
            }
            Some(Ok((parts, each))) => {
                let mention = Mention { is_ambiguous: true, ..Mention::default() };
                (parts, each, Some(parser.fields.intern(field, mention)))
            }
            failed => {
                parser.fields.truncate(known);
                let looks_computed = text.contains(['(', ',', '+', '*', '/', '\''])
                    || parser.lets.iter().any(|(known, ..)| *known == name);
                let advice = failed
                    .and_then(Result::err)
                    .filter(|_| looks_computed)
                    .map(|error| format!("nor is it an expression:\n{error}"));
                let field = parser.fields.intern(field, Mention { advice, ..Mention::default() });
                texts = vec![term(&name)];
                (vec![Expr::Field(field)], None, None)
            }
        };
        let operand = Operand { name, expr: Expr::Join(true, parts.clone()), is_named: false };
        Ok(Key { operand, texts, parts, each, whole })
    }

    /// One that is never read.
    pub fn none() -> Key {
        let expr = Expr::Field(COMPUTED);
        Key {
            parts: vec![expr.clone()],
            texts: Vec::new(),
            operand: Operand { name: String::new(), expr, is_named: false },
            each: None,
            whole: None,
        }
    }

    /// The field, if that is all that it is.
    pub fn field(&self) -> Option<usize> {
        if let ([Expr::Field(field)], None, None) = (&self.parts[..], self.each, self.whole) {
            Some(*field)
        } else {
            None
        }
    }

    /// A key of one part, as an expression.
    pub fn into_operand(mut self) -> Operand {
        let part = self.parts.swap_remove(0);
        let expr = match self.whole {
            Some(whole) => Expr::Either(whole, Box::new(part)),
            None => part,
        };
        Operand { expr, ..self.operand }
    }

    pub fn is_single(&self) -> bool {
        self.parts.len() == 1
    }

    pub fn has_each(&self) -> bool {
        self.each.is_some()
    }

    /// Appends the fields that it reads of an input that `has` some.
    pub fn reads(&self, has: &[bool], fields: &mut Vec<usize>) {
        match self.whole.filter(|&whole| has.get(whole) == Some(&true)) {
            Some(whole) => fields.push(whole),
            None => self.parts.iter().for_each(|part| part.reads(has, fields)),
        }
    }

    /// Each row's key, which is missing if a part is. It is for finding rows, so `7.0` is `7` in it.
    pub fn of(&self, batch: &Batch) -> Column {
        plain_keys(self.column(Evaluator::of(batch), Type::Text, true))
    }

    /// The same, in which only the parts are missing that lack a field.
    pub fn patterns(&self, batch: &Batch) -> Column {
        let rows = Evaluator::of(batch);
        let known = |part: &Expr| {
            let mut fields = Vec::new();
            part.reads(rows.has, &mut fields);
            let present = fields
                .into_iter()
                .map(|field| Expr::Not(Box::new(Expr::IsMissing(Box::new(Expr::Field(field))))));
            Expr::Call(
                Function::If,
                vec![
                    Expr::Join(false, present.chain([Expr::Boolean(true)]).collect()),
                    part.clone(),
                    Expr::Text(String::new(), None),
                ],
            )
        };
        let key = Key { parts: self.parts.iter().map(known).collect(), ..self.clone() };
        plain_keys(key.column(rows, Type::Text, false))
    }

    /// Each row's key, or with `each` its keys. If a key `needs_all` its parts, it is missing when
    /// one is.
    pub fn column(&self, rows: Evaluator, wanted: Type, needs_all: bool) -> Column {
        if let Some(whole) = self.whole.filter(|&whole| rows.has[whole]) {
            return rows.cells.column(whole, wanted);
        }
        let mut parts: Vec<Column> =
            self.parts.iter().map(|part| rows.column(part, wanted)).collect();
        if parts.len() == 1 && self.each.is_none() {
            return parts.remove(0);
        }
        if let Some(lists) = self.each.map(|each| &mut parts[each])
            && (0..rows.rows).any(|row| matches!(lists.text(row), [b'[' | b'(', ..]))
        {
            *lists = Column::from_texts(rows.rows, |row, out| {
                lists
                    .get(row)
                    .map(|list| out.extend_from_slice(&as_list(list.text(), DecimalMark::Point)))
            });
        }
        Column::from_texts(rows.rows, |row, out| {
            let mut texts: SmallVec<[&[u8]; 4]> = parts
                .iter()
                .map(|part| Ok(part.get(row)?.text()))
                .collect::<Result<_, Unreadable>>()?;
            let listed =
                self.each.iter().flat_map(|&each| elements(texts[each])).map(<[u8]>::trim_ascii);
            let mut listed: SmallVec<[&[u8]; 8]> = listed
                .filter(|element| !rows.cells.spelling().lacks(element, Type::Text))
                .collect();
            listed.sort_unstable_by_key(|element| (plain_part(element), element.len()));
            listed.dedup_by_key(|element| plain_part(element));
            if listed.len() > MAX_ELEMENTS {
                return Err((COMPUTED, Problem::LongList));
            }
            for element in listed.iter().copied().chain(listed.is_empty().then_some(&[][..])) {
                self.each.into_iter().for_each(|each| texts[each] = element);
                if needs_all && texts.iter().any(|text| text.is_empty()) {
                    break;
                }
                out.extend(self.each.map(|_| EACH_MARK));
                match texts[..] {
                    [text] => out.extend_from_slice(text),
                    _ => {
                        out.push(COMPOSITE_MARK);
                        texts.iter().for_each(|text| push_key_part(text, out));
                    }
                }
            }
            Ok(())
        })
    }
}

/// The same `keys`, with each whole number in its plain spelling.
fn plain_keys(keys: Column) -> Column {
    if !(0..keys.len())
        .any(|row| keys.text(row).iter().fold(false, |any, &byte| any | (byte == b'.')))
    {
        return keys;
    }
    Column::from_texts(keys.len(), |row, out| {
        keys.get(row).map(|key| write_plain_key(key.text(), out))
    })
}

/// Parses the parts of a key, and adds the text of each to `texts`.
fn parts(
    scanner: &mut Scanner,
    parser: &mut Parser,
    takes_each: bool,
    texts: &mut Vec<String>,
) -> Result<(Vec<Expr>, Option<usize>), Error> {
    let (mut each, mut position) = (None, 0);
    let mut part = |scanner: &mut Scanner| {
        let start = scanner.start();
        position += 1;
        if !(takes_each && scanner.keyword("each") && scanner.adjoining("(")) {
            // A part that is only a name is a field, be it named 2024.
            scanner.position = start;
            let alone = Field::parse(scanner)
                .ok()
                .filter(|_| scanner.at_end() || scanner.rest().starts_with(','));
            if let Some(field) = alone.filter(|_| parser.is_plain(scanner, start)) {
                let mention = Mention { site: Some(scanner.site(start)), ..Mention::default() };
                return Ok(Expr::Field(parser.fields.intern(field, mention)));
            }
            scanner.position = start;
            return parser.expression(scanner);
        }
        if each.replace(position - 1).is_some() {
            return Err(scanner.since(start, "a key has at most one each(…)"));
        }
        let list = parser.expression(scanner)?;
        scanner.expect(")").map(|()| list)
    };
    let parts = scanner.list(",", |scanner| {
        scanner.start();
        let rest = scanner.rest().to_owned();
        let parsed = part(scanner);
        texts.push(rest.strip_suffix(scanner.rest()).unwrap_or(&rest).trim().to_owned());
        parsed
    })?;
    if scanner.at_end() {
        Ok((parts, each))
    } else {
        Err(scanner.unexpected("expected an operator, a comma or the end"))
    }
}
