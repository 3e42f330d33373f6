//! Queries from the grammar: as they are, with one planted fault, and mutated.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use skystream::{Error, Query};

use super::{NUMBERS, fuzz, fuzz_both_ways, mutated, pick};
use crate::oracle::order::{compare, rate};
use crate::scenario::{Kind, Length, Reach, Scenario, Shape, Token, scenarios};

/// For each column, ways to type a field, and the names that they have.
const FIELDS: [[(&str, &str); 3]; 6] = [
    [("a", "a"), ("user.followers", "user.followers"), ("\"CO(GT)\"", "CO(GT)")],
    [("b", "b"), ("point[2]", "point[2]"), ("\"two words\"", "two words")],
    [("C", "C"), ("tags[*].name", "tags[*].name"), ("\"say \"\"hi\"\"\"", "say \"hi\"")],
    [("d_4", "d_4"), ("minimum", "minimum"), ("x.\"y, z\"", "x.y, z")],
    [("é", "é"), ("then_", "then_"), ("\"max\"", "max")],
    [("f", "f"), ("steps", "steps"), ("m[0][1]", "m[0][1]")],
];

/// A query as a user might type it.
struct Typed {
    scenario: Scenario,
    /// Each token with its text, and the space before it.
    words: Vec<(Token, String, &'static str)>,
    fields: Vec<&'static str>,
}

impl Typed {
    fn random(spaces: &[&'static str], random: &mut ChaCha8Rng) -> Typed {
        let config = Config { rng_seed: RngSeed::Fixed(random.random()), ..Config::default() };
        let tree = scenarios(Kind::Groups, Reach::Fields, Shape::Plain, Length::Short)
            .new_tree(&mut TestRunner::new(config));
        let scenario = tree.unwrap().current();
        let (mut words, mut fields) = (Vec::new(), Vec::new());
        let mut follows_symbol = true;
        for token in scenario.query.tokens() {
            let text = match &token {
                &Token::Column(column) => {
                    let (text, name) = pick(&FIELDS[column], random);
                    fields.push(name);
                    text.to_owned()
                }
                Token::Keyword(word) => any_case(word, random),
                Token::Listed(word) if word == "others" => any_case(word, random),
                Token::Listed(word) => {
                    let (before, after) =
                        pick(&[("", ""), ("#", ""), ("'", "'"), ("\"", "\"")], random);
                    format!("{before}{}{after}", any_case(word, random))
                }
                Token::Symbol(symbol) => symbol.to_string(),
                Token::Number(text) | Token::Computed(text) => text.clone(),
            };
            let is_symbol = matches!(token, Token::Symbol(_));
            let adjoins = words.is_empty() || (is_symbol || follows_symbol) && random.random();
            words.push((token, text, if adjoins { "" } else { pick(spaces, random) }));
            follows_symbol = is_symbol;
        }
        Typed { scenario, words, fields }
    }

    fn text(&self, words: std::ops::Range<usize>) -> String {
        self.words[words].iter().map(|(_, text, space)| format!("{space}{text}")).collect()
    }
}

fn any_case(word: &str, random: &mut ChaCha8Rng) -> String {
    let letter = |c: char| if random.random() { c.to_uppercase().to_string() } else { c.into() };
    word.chars().map(letter).collect()
}

/// The column of the first caret, counted in characters of the query.
fn caret(error: &Error, query: &str) -> Option<usize> {
    let message = error.to_string();
    let mut lines = message.lines().skip_while(|line| !line.contains(query));
    Some(lines.next()?.find(query)?).and_then(|margin| lines.next()?.find('^')?.checked_sub(margin))
}

#[test]
fn a_query_means_the_same_however_it_is_typed() {
    fuzz(600, |random| {
        let typed = Typed::random(&[" ", " ", "  ", "\t", "\n", " \r\n "], random);
        let (text, model) = (typed.text(0..typed.words.len()), &typed.scenario.query);
        let query: Query = text.parse().unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(query.fields().collect::<Vec<_>>(), typed.fields, "{text}");
        let mut rows = Vec::new();
        for row in &typed.scenario.rows {
            let values: Vec<&str> =
                row.values.iter().map(|cell| cell.as_deref().unwrap_or("")).collect();
            let (scores, ratings) = (query.score(&values).ok(), rate(model, &[row]));
            assert_eq!(scores.is_some(), ratings.is_some(), "{text}\n{values:?}");
            rows.extend(scores.zip(ratings).map(|(scores, ratings)| (values, scores, ratings)));
        }
        for (a, b) in rows.iter().flat_map(|a| rows.iter().map(move |b| (a, b))) {
            let wins = compare(&model.preference, &a.2, &b.2).is_some_and(|order| order.is_lt());
            assert_eq!(a.1.dominates(&b.1), wins, "{text}\n{:?} against {:?}", a.0, b.0);
        }
    });
}

#[test]
fn the_caret_stands_under_a_planted_fault() {
    fuzz(1000, |random| {
        // A message shows only part of a long line.
        let typed = std::iter::repeat_with(|| Typed::random(&[" ", "  "], random))
            .find(|typed| typed.text(0..typed.words.len()).len() < 100)
            .unwrap();
        let (count, place) = (typed.words.len(), random.random_range(0..typed.words.len()));
        let (token, text, space) = &typed.words[place];
        // What takes the token's place: a part that is still right, and the fault.
        let (right, wrong) = match token {
            Token::Keyword(_) => ("", pick(&["mni", "maxx", "]", "thne"], random)),
            Token::Number(_) => ("", pick(&["x1", "1e", "--1", "1.2.3"], random)),
            Token::Column(_) | Token::Computed(_) => ("", pick(&["“a”", "=", "[0]"], random)),
            Token::Listed(_) => ("", pick(&["|", "“a”", "(a"], random)),
            Token::Symbol(")") if place + 1 == count => pick(&[("", ""), (")", ")")], random),
            Token::Symbol(")") => (")", "="),
            Token::Symbol(_) => (text.as_str(), ","),
        };
        let before = typed.text(0..place) + if wrong.is_empty() { "" } else { space } + right;
        let query = format!("{before}{wrong}{}", typed.text(place + 1..count));
        let error = query.parse::<Query>().expect_err(&query);
        assert_eq!(error.exit_status(), 2, "{error}");
        assert_eq!(caret(&error, &query), Some(before.chars().count()), "{error}");
    });
}

#[test]
fn a_mutated_query_is_refused_or_still_orders_rows() {
    let tokens = format!("(~)~,~ then ~ min~ step ~..~\"~'~|~[~]~\n~\t~“{NUMBERS}");
    fuzz_both_ways(2000, |random| {
        let typed = Typed::random(&[" ", "  ", "      "], random);
        let text = mutated(&typed.text(0..typed.words.len()), &tokens, random);
        let text = String::from_utf8_lossy(&text);
        let query = match text.parse::<Query>() {
            Ok(query) => query,
            Err(error) => {
                assert!(error.exit_status() == 2 && error.to_string().contains('^'), "{error}");
                return false;
            }
        };
        let mut value = || match random.random_range(0..8) {
            0 => String::from_utf8_lossy(&mutated("1.5", NUMBERS, random)).into_owned(),
            small => (small % 3).to_string(),
        };
        let rows: Vec<Vec<String>> =
            (0..6).map(|_| query.fields().map(|_| value()).collect()).collect();
        let scores: Vec<_> = rows.iter().filter_map(|row| query.score(row).ok()).collect();
        for (a, b) in scores.iter().flat_map(|a| scores.iter().map(move |b| (a, b))) {
            let is_strict_order = !a.dominates(b)
                || !b.dominates(a) && scores.iter().all(|c| !b.dominates(c) || a.dominates(c));
            assert!(is_strict_order, "{text}\n{rows:?}");
        }
        true
    });
}
