//! A job between a live source and a table, killed again and again, counts each message once.
//!
//! `SKYSTREAM_KILLS=200` goes on for longer.

use std::io;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::servers::{Call, EVENTS, Server, commit, frame};
use crate::store::ask;
use crate::support::{Running, Sandbox, setting, wait_until};

/// The messages that come between two kills.
pub const BURST: u64 = 40;
const POSTS: u64 = 7;
const START: u64 = 1_767_225_600_000_000;

fn kills() -> u64 {
    setting("SKYSTREAM_KILLS").unwrap_or(12)
}

fn last_message() -> u64 {
    (kills() + 2) * BURST
}

/// Pairs of messages share a time, which is Jetstream's cursor.
pub fn message(number: u64) -> String {
    commit(START + number / 2, "like", number, Some(number % POSTS))
}

/// Gives `publish` the number of messages that are to be out by now, between kills of a job on `input`.
pub fn torture(sandbox: &Sandbox, input: &str, mut publish: impl FnMut(u64)) {
    let mut random = ChaCha8Rng::seed_from_u64(setting("SKYSTREAM_SEED").unwrap_or(5));
    let job = |workers: u64| {
        format!(
            "layers '{input}' -w {workers} --per post -q 'count() max' --let 'all = count()' --select all --emit final --store d.db --checkpoint saved --checkpoint-every 30ms --idle-timeout 400ms"
        )
    };
    // A whole report holds some first messages, so its counts fall by at most one from post to post.
    let total = || {
        let counts: Vec<u64> = ask(sandbox, "select \"all\" from front order by id")
            .unwrap_or_default()
            .lines()
            .map(|count| count.parse().unwrap())
            .collect();
        let total: u64 = counts.iter().sum();
        assert_eq!(
            counts,
            Vec::from_iter((0..POSTS.min(total)).map(|post| (total - post).div_ceil(POSTS)))
        );
        total
    };
    let first = sandbox.start(&job(1));
    wait_until("the job to start", || sandbox.path("saved/checkpoint").exists());
    publish(BURST);
    wait_until("the first messages", || total() == BURST);
    drop(first);
    for kill in 1..=kills() {
        let mut command = sandbox.command(&job(random.random_range(1..=2)));
        if kill % 6 == 0 && cfg!(unix) {
            // A disk that fills within a write of the journal, the checkpoint or the table.
            let mut shell = Command::new("sh");
            let script =
                format!("trap '' XFSZ; ulimit -f {}; exec \"$@\"", random.random_range(1..200));
            shell
                .args(["-c", &script, "sh"])
                .arg(command.get_program())
                .args(command.get_args())
                .current_dir(sandbox.path(""));
            command = shell;
        }
        let mut run = Running::new(&mut command);
        publish((kill + 1) * BURST);
        for _ in 0..random.random_range(0..60) {
            assert!(total() <= (kill + 1) * BURST);
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(kill % 6 == 0 || !run.has_ended(), "{}", run.stderr());
    }
    let (mut last, all) = (sandbox.start(&job(2)), last_message());
    publish(all);
    wait_until("every message", || total() >= all || last.has_ended());
    last.signal("TERM");
    last.wait().fails(143, &[]);
    assert_eq!(
        (total(), ask(sandbox, "select rows_read from skystream_tables").unwrap()),
        (all, all.to_string())
    );
    assert!(sandbox.path("saved").read_dir().unwrap().count() <= 4, "the journal has grown");
}

/// Sends what is `out` from message `next` on. Now and then it falls silent, or is cut off within a message.
/// It stops that for the last run, whose pauses would grow too long.
fn stream(
    mut call: Call,
    mut next: u64,
    out: &AtomicU64,
    spell: fn(u64) -> Vec<u8>,
) -> io::Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(call.number as u64);
    for _ in 0..3000 {
        if next < out.load(Ordering::Relaxed) {
            match random.random_range(0..150) {
                _ if out.load(Ordering::Relaxed) == last_message() => call.say(spell(next))?,
                0 => return call.linger(),
                1 | 2 => return call.say(&spell(next)[..30]),
                _ => call.say(spell(next))?,
            }
            next += 1;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn torture_server(scheme: &str, answer: fn(Call, &AtomicU64) -> io::Result<()>) {
    let out = Arc::new(AtomicU64::new(0));
    let shared = out.clone();
    let server = Server::start(move |call| answer(call, &shared));
    torture(&Sandbox::new(), &format!("{scheme}://{}/", server.address), |all| {
        out.store(all, Ordering::Relaxed)
    });
}

#[test]
fn server_sent_events() {
    torture_server("http", |mut call, out| {
        let next = call.header("last-event-id").map_or(0, |id| id.parse::<u64>().unwrap() + 1);
        call.say(format!("{EVENTS}retry: 10\n\n"))?;
        stream(call, next, out, |number| {
            format!("id: {number}\ndata: {}\n\n", message(number)).into()
        })
    });
}

#[test]
fn jetstream() {
    torture_server("ws", |mut call, out| {
        let next = call.cursor().map_or(0, |cursor| 2 * (cursor - START));
        call.upgrade()?;
        stream(call, next, out, |number| frame(&message(number)))
    });
}
