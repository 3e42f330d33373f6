//! Keys, which tell rows apart: `--by`, `--per`, `--latest-by` and `--id`.
//!
//! A key is a list of expressions, as in `--by 'city, floor(price / 100)'`. A column's name may look like such a
//! list, so the flag's whole text is also tried as a name, and wins if the input has that column. `model/key.rs` has
//! the byte encoding of keys.

use smallvec::SmallVec;

use crate::model::{
    Batch, COMPOSITE_MARK, COMPUTED, Column, DecimalMark, EACH_MARK, Error, MAX_ELEMENTS, Problem,
    Type, Value, elements, plain_part, push_key_part, term, write_plain_key,
};
use crate::query::expressions::evaluate::Evaluator;
use crate::query::expressions::expression::{Expr, Operand};
use crate::query::expressions::field::{Field, Mention};
use crate::query::expressions::function::Function;
use crate::query::expressions::lists::as_list;
use crate::query::syntax::parser::Parser;
use crate::query::syntax::scanner::Scanner;

/// One or more expressions, of which one may be `each(…)`.
#[derive(Clone, Debug)]
pub struct Key {
    /// The key's name, for output and messages.
    pub operand: Operand,
    /// Each part as it was typed.
    pub texts: Vec<String>,
    parts: Vec<Expr>,
    /// The position of the `each(…)` part. A row counts once under each element of that part's list.
    each: Option<usize>,
    /// The field named by the flag's whole text. If the input has this field, it is used instead of `parts`.
    whole: Option<usize>,
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        (&self.parts, self.each, self.whole) == (&other.parts, other.each, other.whole)
    }
}

impl Key {
    /// Parses the `text` of a key flag. A text that does not parse as a list of expressions is taken as a field
    /// name. `takes_each` says whether the flag allows `each(…)`.
    pub fn parse(
        flag: &str,
        text: &str,
        parser: &mut Parser,
        takes_each: bool,
    ) -> Result<Key, Error> {
        let (mut scanner, known) = (Scanner::bounded(flag, text)?, parser.fields.len());
        let is_name = parser.lone_field(&mut scanner, Scanner::at_end).is_some();
        let mut texts = Vec::new();
        let parsed = (!is_name).then(|| parts(&mut scanner, parser, takes_each, &mut texts));
        let field = Field::named(text);
        let name = field.name.clone();
        let is_let = parser.find_let(&name).is_some();
        let (parts, each, whole) = match parsed {
            Some(Ok((parts, each))) => {
                (parts, each, (!is_let).then(|| parser.fields.intern(field, Mention::AMBIGUOUS)))
            }
            failed => {
                parser.fields.truncate(known);
                let looks_computed = is_let || text.contains(['(', ',', '+', '*', '/', '\'']);
                let error = failed.and_then(Result::err).filter(|_| looks_computed);
                let advice = error.map(|error| format!("nor is it an expression:\n{error}"));
                let field = parser.fields.intern(field, Mention { advice, ..Mention::default() });
                texts = vec![term(&name)];
                (vec![Expr::Field(field)], None, None)
            }
        };
        let operand = Operand::new(name, Expr::Join(true, parts.clone()));
        Ok(Key { operand, texts, parts, each, whole })
    }

    /// A placeholder key, which must never be evaluated.
    pub fn none() -> Key {
        let (operand, parts) =
            (Operand::new("", Expr::Field(COMPUTED)), vec![Expr::Field(COMPUTED)]);
        Key { operand, parts, texts: Vec::new(), each: None, whole: None }
    }

    /// The field's position, if the key is a single plain field.
    pub fn field(&self) -> Option<usize> {
        let ([part], None, None) = (&self.parts[..], self.each, self.whole) else { return None };
        part.field()
    }

    /// Converts a key of one part to an operand. Any further parts are dropped.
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

    /// Appends the fields that the key reads. `has` says for each field whether the input has it.
    pub fn reads(&self, has: &[bool], fields: &mut Vec<usize>) {
        match self.whole.filter(|&whole| has.get(whole) == Some(&true)) {
            Some(whole) => fields.push(whole),
            None => self.parts.iter().for_each(|part| part.reads(has, fields)),
        }
    }

    /// Each row's key, which is missing if any part is. These keys are for matching rows, so `7.0` is written as
    /// `7`.
    pub fn of(&self, batch: &Batch) -> Column {
        plain_keys(self.column(Evaluator::of(batch), Type::Text, true))
    }

    /// As `of`, but a part that reads a missing field is left empty, and the other parts are kept. In a pattern, an
    /// empty part matches any value.
    pub fn patterns(&self, batch: &Batch) -> Column {
        let rows = Evaluator::of(batch);
        let is_present = |field| Expr::Not(Expr::IsMissing(Expr::Field(field).into()).into());
        let known = |part: &Expr| {
            let tests = part.fields(rows.has).into_iter().map(is_present);
            let has_all = Expr::Join(false, tests.chain([Expr::Boolean(true)]).collect());
            Expr::Call(Function::If, vec![has_all, part.clone(), Expr::Text(String::new(), None)])
        };
        let key = Key { parts: self.parts.iter().map(known).collect(), ..self.clone() };
        plain_keys(key.column(rows, Type::Text, false))
    }

    /// Each row's key, or with `each(…)` all its keys. With `needs_all`, a key is missing if any of its parts is.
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
                out.extend_from_slice(&as_list(lists.get(row)?.text(), DecimalMark::Point));
                Ok(())
            });
        }
        Column::from_texts(rows.rows, |row, out| {
            let texts = parts.iter().map(|part| part.get(row).map(Value::text));
            let mut texts: SmallVec<[&[u8]; 4]> = texts.collect::<Result<_, _>>()?;
            let listed =
                self.each.iter().flat_map(|&each| elements(texts[each])).map(<[u8]>::trim_ascii);
            let is_present = |element: &&[u8]| !rows.cells.spelling().lacks(element, Type::Text);
            let mut listed: SmallVec<[&[u8]; 8]> = listed.filter(is_present).collect();
            listed.sort_unstable_by_key(|element| (plain_part(element), element.len()));
            listed.dedup_by_key(|element| plain_part(element));
            if listed.len() > MAX_ELEMENTS {
                return Err((COMPUTED, Problem::LongList));
            }
            for element in listed.iter().copied().chain(listed.is_empty().then_some(&[][..])) {
                if let Some(each) = self.each {
                    texts[each] = element;
                }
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

/// Rewrites the whole numbers in `keys` without a fraction: `7.0` becomes `7`.
fn plain_keys(keys: Column) -> Column {
    let has_point = |row| keys.text(row).iter().fold(false, |any, &byte| any | (byte == b'.'));
    if !(0..keys.len()).any(has_point) {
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
    let mut each = None;
    let ends_part = |scanner: &mut Scanner| scanner.at_end() || scanner.rest().starts_with(',');
    let parts = scanner.list(",", |scanner| {
        let start = scanner.start();
        let part = if takes_each && scanner.keyword("each") && scanner.adjoining("(") {
            if each.replace(texts.len()).is_some() {
                return Err(scanner.since(start, "a key has at most one each(…)"));
            }
            let list = parser.expression(scanner)?;
            scanner.expect(")").map(|()| list)?
        } else {
            // A part that is only a name is a field, be it named 2024.
            scanner.position = start;
            match parser.lone_field(scanner, ends_part) {
                Some(field) => parser.field_at(field, Some(scanner.site(start))),
                None => parser.expression(scanner)?,
            }
        };
        texts.push(scanner.read_since(start).to_owned());
        Ok(part)
    })?;
    scanner.expect_end("expected an operator, a comma or the end").map(|()| (parts, each))
}
