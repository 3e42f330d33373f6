//! The two forms of an address that libpq reads, as pairs of a keyword and a value.
//!
//! `postgres://me@db:5433/shop?sslmode=require` and `user=me host=db port=5433 dbname=shop sslmode=require`
//! give the same pairs. The client library has a parser, but it refuses `sslrootcert` and `verify-full`,
//! and does not tell what was left out. No error repeats any part of an address, since a slip can move
//! the password to any place in it.

use percent_encoding::percent_decode_str;

use crate::model::Error;

pub type Pairs = Vec<(String, String)>;

fn after_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once("://")?;
    ["postgres", "postgresql"].iter().any(|own| own.eq_ignore_ascii_case(scheme)).then_some(rest)
}

/// Whether `text` is a PostgreSQL URL or has one of the usual keywords. A text such as `host=web1/front.db` is taken
/// for a file's path instead.
pub fn is_address(text: &str) -> bool {
    const USUAL: [&str; 8] =
        ["host", "hostaddr", "port", "dbname", "user", "password", "service", "sslmode"];
    let has_keyword = text.split('=').rev().skip(1).any(|before| {
        before.split_whitespace().next_back().is_some_and(|word| USUAL.contains(&word))
    });
    let is_path = !text.contains(char::is_whitespace)
        && !text.starts_with("password")
        && text.split_once('=').is_some_and(|(_, value)| value.find('/').is_some_and(|at| at > 0));
    after_scheme(text).is_some() || has_keyword && !is_path
}

pub fn parse(text: &str) -> Result<Pairs, Error> {
    match after_scheme(text) {
        Some(rest) => url(rest).ok_or_else(|| Error::usage(
            "--store takes postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE; percent-encode any odd character of the password",
        )),
        None => keywords(text).ok_or_else(|| Error::usage(
            "--store takes pairs such as host=HOST dbname=DATABASE; put a value that has spaces in single quotes",
        )),
    }
}

fn url(rest: &str) -> Option<Pairs> {
    let authority = rest.split('/').next()?;
    // Find the `@` that ends the login. It lies beyond the first slash if the password contains a slash.
    let login_end = match authority.find('@') {
        Some(first) => authority[first..].split('?').next()?.rfind('@').map(|last| first + last),
        None if authority.contains(':') => rest.split('?').next()?.rfind('@'),
        None => None,
    };
    let (login, rest) = login_end.map_or(("", rest), |end| (&rest[..end], &rest[end + 1..]));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (places, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for place in places.split(',') {
        let (host, port) = match place.strip_prefix('[') {
            Some(inside) => {
                inside.split_once(']').map(|(host, port)| (host, port.trim_start_matches(':')))?
            }
            None => place.split_once(':').unwrap_or((place, "")),
        };
        hosts.push(host);
        ports.push(port);
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let mut pairs = Vec::from_iter(parts.into_iter().filter(|(_, value)| !value.is_empty()));
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        // libpq takes `ssl=true` for the sake of JDBC's addresses.
        pairs.push(if pair == "ssl=true" { ("sslmode", "require") } else { pair.split_once('=')? });
    }
    let decoded = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    pairs.into_iter().map(|(keyword, value)| decoded(keyword).zip(decoded(value))).collect()
}

fn keywords(text: &str) -> Option<Pairs> {
    let (mut pairs, mut rest) = (Pairs::new(), text.trim_start());
    while !rest.is_empty() {
        let (keyword, after) = rest.split_once('=')?;
        let (mut value, after) = (String::new(), after.trim_start());
        let is_quoted = after.starts_with('\'');
        let mut characters = after[usize::from(is_quoted)..].chars();
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if is_quoted => break,
                None if is_quoted => return None,
                Some(next) if is_quoted || !next.is_whitespace() => value.push(next),
                _ => break,
            }
        }
        pairs.push((keyword.trim_end().to_owned(), value));
        rest = characters.as_str().trim_start();
    }
    Some(pairs)
}
