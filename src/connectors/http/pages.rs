//! Downloads all pages of a response by following its `Link: rel="next"` headers. A link to another server is refused.

use std::collections::HashSet;

use super::client::{Answer, get};
use crate::connectors::remote::protocol::Fault;
use crate::connectors::remote::server::Server;
use crate::net::address::Address;
use crate::net::pauses::Pauses;
use crate::source::delivery::DeliverySender;
use crate::source::messaging::body::Body;

/// How many times a page is requested again if the server is busy or the connection breaks.
const RETRIES: u32 = 5;

/// Give up after this many consecutive empty or repeated pages. Some services link one empty page to the next for ever.
const MOST_EMPTY: usize = 100;

/// The `first` page and those that follow it, each in a temporary file.
pub fn fetch(server: &Server, first: Answer, sender: &DeliverySender) -> Result<Vec<Body>, Fault> {
    let mut asked = HashSet::from([first.address.url.clone()]);
    let (mut pages, mut empty, mut last) = (Vec::new(), 0, None);
    let mut page = Some(save(server, first)?);
    while let Some((body, next)) = page {
        let is_short =
            |path: &&std::path::Path| path.metadata().is_ok_and(|file| file.len() < 4096);
        let content = body.path().filter(is_short).and_then(|path| std::fs::read(path).ok());
        let is_empty = content.as_deref().is_some_and(has_only_empty_arrays)
            || content.is_some() && content == last;
        empty = if is_empty { empty + 1 } else { 0 };
        if empty == MOST_EMPTY {
            return Err(Fault::refused(format!(
                "{MOST_EMPTY} pages in a row have nothing new, and each links to another; ask for a range that has an end"
            )));
        }
        pages.push(body);
        last = content;
        // A last page may link to itself, or to the first.
        let Some(next) = next.filter(|next| asked.insert(next.url.clone())) else { break };
        page = fetch_one(server, &next, sender).map_err(|fault| on_page(fault, pages.len() + 1))?;
    }
    if pages.len() > 1 {
        pages.iter_mut().zip(1..).for_each(|(body, number)| body.page = Some(number));
    }
    Ok(pages)
}

fn has_only_empty_arrays(json: &[u8]) -> bool {
    let mut arrays = json.split(|&byte| byte == b'[').skip(1).peekable();
    arrays.peek().is_some() && arrays.all(|rest| rest.trim_ascii_start().starts_with(b"]"))
}

fn on_page(fault: Fault, number: usize) -> Fault {
    match fault {
        Fault::Lost(cause, asked) => Fault::Lost(format!("for page {number}, {cause}"), asked),
        Fault::Refused(error) => Fault::refused(format!("for page {number}, {error}")),
        stopped => stopped,
    }
}

/// A page, and the address of the next.
type Page = (Body, Option<Address>);

fn save(server: &Server, answer: Answer) -> Result<Page, Fault> {
    let next = answer.next_link().map(|link| {
        let is_near = |next: &Address| server.is_at(next) || next.origin() == answer.address.origin();
        match answer.address.join(link) {
            Some(next) if is_near(&next) => Ok(next),
            Some(next) => Err(Fault::refused(format!(
                "the next page is on another server, {}, and is not asked for; if you trust that, fetch the pages with another tool, and name the files",
                next.origin()
            ))),
            None => Err(Fault::refused("the link to the next page is no URL; fetch the pages with another tool, and name the files")),
        }
    });
    let next = next.transpose()?;
    Ok((Body::fetched(server.address.to_string(), answer.body).map_err(Fault::lost)?, next))
}

fn fetch_one(
    server: &Server,
    address: &Address,
    sender: &DeliverySender,
) -> Result<Option<Page>, Fault> {
    let mut pauses = Pauses::default();
    loop {
        sender.check()?;
        let answer = get(server, address, None);
        match answer.and_then(|answer| answer.map(|answer| save(server, answer)).transpose()) {
            Err(Fault::Lost(_, asked)) if pauses.count < RETRIES => {
                pauses.wait(asked, || sender.check().is_err());
            }
            outcome => return outcome,
        }
    }
}
