//! Reads tweets in the shapes in which they are recorded: singly, in pages, or in stream events.
//!
//! Short field names work in every shape. For example, `followers` is `user.followers_count` in API version 1.1, and
//! `author.public_metrics.followers_count` in version 2.
//!
//! A version 2 tweet refers to other objects by id. They are joined from the `includes` of the same page only: the
//! author appears under `author`, and the retweeted tweet under `retweeted_status`, where version 1.1 has it.

use foldhash::HashMap;
use jiter::JiterError;
use serde_json::Value;

use super::paths::{Found, Paths, each_element, unquoted};
use crate::model::{Cells, Span, format_time};
use crate::query::demand::Demand;
use crate::query::expressions::field::{Field, Step};
use crate::source::decoding::table::TextTable;

/// Each short field name, and the paths that may hold its value, best first.
pub const NAMES: [(&str, &[&str]); 11] = [
    ("id", &["id_str", "id"]),
    ("time", &["timestamp_ms", "created_at"]),
    (
        "text",
        &["extended_tweet.full_text", "note_tweet.text", "note_post.text", "full_text", "text"],
    ),
    ("lang", &["lang"]),
    ("author", &["user.screen_name", "author.username", "username"]),
    ("verified", &["user.verified", "author.verified"]),
    ("followers", &["user.followers_count", "author.public_metrics.followers_count"]),
    (
        "statuses",
        &[
            "user.statuses_count",
            "author.public_metrics.tweet_count",
            "author.public_metrics.post_count",
        ],
    ),
    (
        "likes",
        &[
            "retweeted_status.favorite_count",
            "retweeted_status.public_metrics.like_count",
            "favorite_count",
            "public_metrics.like_count",
        ],
    ),
    (
        "retweets",
        &[
            "retweeted_status.retweet_count",
            "retweeted_status.public_metrics.retweet_count",
            "retweeted_status.public_metrics.repost_count",
            "retweet_count",
            "public_metrics.retweet_count",
            "public_metrics.repost_count",
        ],
    ),
    (
        "hashtags",
        &[
            "entities.hashtags[*].text",
            "entities.hashtags[*].tag",
            "extended_tweet.entities.hashtags[*].text",
            "note_tweet.entities.hashtags[*].tag",
            "note_post.entities.hashtags[*].tag",
            "retweeted_status.entities.hashtags[*].text",
            "retweeted_status.entities.hashtags[*].tag",
            "retweeted_status.extended_tweet.entities.hashtags[*].text",
            "retweeted_status.note_tweet.entities.hashtags[*].tag",
            "retweeted_status.note_post.entities.hashtags[*].tag",
        ],
    ),
];

/// A tweet's text as its author wrote it. The service escapes these three characters.
pub fn unescaped(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

pub const IS_RETWEET: &str = "is_retweet";

/// The names that tell a retweet from its original.
pub const RETWEET_NAMES: [&str; 8] = [
    IS_RETWEET,
    "original.id",
    "original.author",
    "original.verified",
    "original.followers",
    "original.statuses",
    "original.text",
    "original.time",
];

/// The paths that may hold a short field name, best first, each with whether it applies to a retweet. For example,
/// `original.text` falls back to the tweet's own text only if the tweet is not a retweet.
pub fn paths_of(name: &str) -> Option<Vec<(Vec<Step>, bool)>> {
    let common = |name: &str| NAMES.iter().find(|(known, _)| *known == name).map(|(_, all)| *all);
    let path = |text: &str, in_retweets| (Field::named(text).path, in_retweets);
    if !RETWEET_NAMES.contains(&name) {
        return Some(common(name)?.iter().map(|text| path(text, true)).collect());
    }
    let own = name.strip_prefix("original.").and_then(common).unwrap_or_default();
    // If the record has a member with this very name, that member wins.
    let mut paths = vec![path(name, true)];
    paths.extend(own.iter().map(|text| path(&format!("retweeted_status.{text}"), true)));
    paths.extend(own.iter().map(|text| path(text, false)));
    Some(paths)
}

/// Whether the captures are those of a retweet. Works only if the job reads one of the `RETWEET_NAMES`.
pub fn is_retweet(bytes: &[u8], found: &Found) -> bool {
    found.iter().any(|&(capture, span)| capture == ORIGINAL && bytes[span.start as usize] == b'{')
}

/// The time fields whose `timestamp_ms` must be rewritten as a date and time, like `created_at`. A job that only ranks
/// or compares `time` keeps the number, which is faster to parse.
pub fn computed_times(demand: &Demand) -> Vec<usize> {
    let original = demand.field_named("original.time");
    let time = demand
        .field_named("time")
        .filter(|time| original.is_some() || demand.computed.contains(time));
    time.into_iter().chain(original).collect()
}

/// Rewrites each epoch number in the column of `field` as a date and time.
pub fn spell_times(bytes: &[u8], field: usize, table: &mut TextTable) {
    for row in 0..table.records.len() {
        let text = bytes.get(table.columns[field][row].range());
        let number = text.filter(|text| text.iter().all(u8::is_ascii_digit));
        if let Some(tick) = number.and_then(|number| table.spelling().time.parse(number)) {
            table.columns[field][row] = table.spell(|text| text.extend(format_time(tick).bytes()));
        }
    }
}

/// Captures that describe a record's structure, rather than a field. They are numbered above any field's.
const STRUCTURE: usize = usize::MAX / 2;
const IDENTITY: usize = STRUCTURE;
const WRAPPED: usize = STRUCTURE + 1;
const USERS: usize = STRUCTURE + 2;
const TWEETS: usize = STRUCTURE + 3;
const AUTHOR_ID: usize = STRUCTURE + 4;
const REFERENCES: usize = STRUCTURE + 5;
const KIND: usize = STRUCTURE + 6;
const ORIGINAL: usize = STRUCTURE + 7;
const ORIGINAL_AUTHOR_ID: usize = STRUCTURE + 8;
const EVENT: usize = STRUCTURE + 9;
const PAYLOAD: usize = STRUCTURE + 10;

/// Whether a record is a tweet, a page of tweets or a stream notice.
pub fn is_recording(record: &Value) -> bool {
    let has_any = |value: &Value, keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    let is_tweet = |value: &Value| {
        let version_1 = value.get("id_str").is_some()
            || value["user"].get("followers_count").is_some() && value.get("created_at").is_some();
        let marks = ["public_metrics", "edit_history_tweet_ids", "edit_history_post_ids"];
        let version_2 = value.get("id").is_some() && has_any(value, &marks);
        has_any(value, &["text", "full_text"]) && (version_1 || version_2)
    };
    let is_response = has_any(record, &["includes", "matching_rules"]);
    let is_page = |tweet: &Value| {
        let is_joined = is_response || tweet.get("author_id").is_some();
        is_tweet(tweet) || tweet.get("text").is_some() && is_joined
    };
    let notices =
        ["delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect"];
    let is_notice = record.as_object().is_some_and(|members| members.len() == 1)
        && notices.iter().any(|kind| record[kind].is_object());
    let data = &record["data"];
    let wrapped = [data, &data[0], &record["statuses"][0], &record["tweet"], &data["payload"]];
    let is_event = data.get("event_uuid").is_some() && data.get("event_type").is_some()
        || data["event_type"].as_str().is_some_and(|event| is_new_post(event.as_bytes()));
    let is_search =
        record.get("search_metadata").is_some() || record["meta"].get("result_count").is_some();
    is_tweet(record) || wrapped.into_iter().any(is_page) || is_notice || is_search || is_event
}

/// Whether an event of the activity stream, such as `post.create`, carries a post.
fn is_new_post(event: &[u8]) -> bool {
    (event.starts_with(b"post.") || event.starts_with(b"tweet.")) && event.ends_with(b".create")
}

/// Unwraps pages, and joins their tweets to what the pages include.
pub struct Unwrapper {
    /// The paths `id` and `type`, for an included or referenced object.
    identity: Paths,
}

/// The users and tweets that a page includes, by id.
type Included<'a> = HashMap<(usize, &'a [u8]), Span>;

impl Unwrapper {
    /// Adds the structural captures to `paths`.
    pub fn new(paths: &mut Paths, tells_retweets: bool) -> Unwrapper {
        let structure: [(usize, &[&str]); 8] = [
            (EVENT, &["data.event_type"]),
            (PAYLOAD, &["data.payload"]),
            (IDENTITY, &["id", "id_str", "text"]),
            (WRAPPED, &["data", "statuses", "tweet"]),
            (USERS, &["includes.users", "data.includes.users"]),
            (
                TWEETS,
                &[
                    "includes.tweets",
                    "includes.posts",
                    "data.includes.tweets",
                    "data.includes.posts",
                ],
            ),
            (AUTHOR_ID, &["author_id"]),
            (REFERENCES, &["referenced_tweets", "referenced_posts"]),
        ];
        for (capture, names) in structure {
            names.iter().for_each(|name| paths.add(&Field::named(name).path, capture));
        }
        if tells_retweets {
            paths.add(&Field::named("retweeted_status").path, ORIGINAL);
            paths.add(&Field::named("retweeted_status.author_id").path, ORIGINAL_AUTHOR_ID);
        }
        let mut identity = Paths::default();
        identity.add(&Field::named("id").path, IDENTITY);
        identity.add(&Field::named("type").path, KIND);
        Unwrapper { identity }
    }

    /// Calls `visit` with each tweet in `record` and that tweet's captures. On entry, `found` has the record's
    /// captures.
    ///
    /// Returns false if the record has no tweet, which makes it a notice.
    pub fn each_tweet(
        &self,
        paths: &Paths,
        bytes: &[u8],
        record: Span,
        found: &mut Found,
        mut visit: impl FnMut(Span, &Found),
    ) -> Result<bool, JiterError> {
        let mut included = Included::default();
        if capture(found, IDENTITY).is_some() {
            self.join(paths, bytes, &included, found)?;
            visit(record, found);
            return Ok(true);
        }
        let mut tweets = Vec::new();
        // The activity stream has an envelope around a post, or around some other event.
        let event = capture(found, EVENT).map(|event| unquoted(&bytes[event.range()]));
        if event.is_some_and(|event| !is_new_post(event)) {
            return Ok(false);
        }
        let wrapper =
            if event.is_some() || capture(found, PAYLOAD).is_some() { PAYLOAD } else { WRAPPED };
        for &(kind, span) in found.iter() {
            match kind {
                _ if kind == wrapper => each_element(bytes, span, |tweet| {
                    if bytes[tweet.start as usize] == b'{' {
                        tweets.push(tweet);
                    }
                }),
                USERS | TWEETS => each_element(bytes, span, |object| {
                    included.extend(self.identify(bytes, object).0.map(|id| ((kind, id), object)))
                }),
                _ => {}
            }
        }
        for &tweet in &tweets {
            found.clear();
            paths.find(bytes, tweet, found)?;
            self.join(paths, bytes, &included, found)?;
            visit(tweet, found);
        }
        Ok(!tweets.is_empty())
    }

    /// For a version 2 tweet, adds the captures from its author, from the tweet that it retweets, and from that tweet's
    /// author.
    fn join(
        &self,
        paths: &Paths,
        bytes: &[u8],
        included: &Included,
        found: &mut Found,
    ) -> Result<(), JiterError> {
        let join_author = |paths: &Paths, id, found: &mut Found| {
            let author = capture(found, id)
                .and_then(|id| included.get(&(USERS, unquoted(&bytes[id.range()]))));
            let both = paths.under("author").zip(author);
            both.map_or(Ok(()), |(paths, &author)| paths.find(bytes, author, found))
        };
        join_author(paths, AUTHOR_ID, found)?;
        let Some(paths) = paths.under("retweeted_status") else { return Ok(()) };
        let Some(references) = capture(found, REFERENCES) else { return Ok(()) };
        let mut original = None;
        each_element(bytes, references, |reference| {
            if let (Some(id), true) = self.identify(bytes, reference) {
                original = Some(included.get(&(TWEETS, id)).copied().unwrap_or(reference));
            }
        });
        let Some(original) = original else { return Ok(()) };
        paths.find(bytes, original, found)?;
        join_author(paths, ORIGINAL_AUTHOR_ID, found)
    }

    /// The id of an object, and whether it is a reference to a retweeted tweet.
    fn identify<'a>(&self, bytes: &'a [u8], object: Span) -> (Option<&'a [u8]>, bool) {
        let mut found = Found::new();
        // The whole record has been checked, so this cannot fail.
        let _ = self.identity.find(bytes, object, &mut found);
        let text = |wanted| capture(&found, wanted).map(|span| unquoted(&bytes[span.range()]));
        (text(IDENTITY), matches!(text(KIND), Some(b"retweeted" | b"reposted")))
    }
}

fn capture(found: &Found, wanted: usize) -> Option<Span> {
    found.iter().find(|&&(capture, _)| capture == wanted).map(|&(_, span)| span)
}
