//! The journal: what it keeps across a crash, and what it refuses.

use crate::remote::{ALL, no_more};
use crate::servers::{EVENTS, Server};
use crate::support::{Sandbox, repository, wait_until};

#[test]
fn a_pipe_is_resumed_from_its_journal() {
    let sandbox = Sandbox::new();
    let job =
        "skyline -q 'v min' --emit changes -o out.jsonl --checkpoint saved --checkpoint-every 1h";
    for (rows, shown) in [("id,v\na,9\n", "\"a\""), ("id,v\nb,8\n", "\"b\""), ("c,7\n", "\"c\"")] {
        let mut run = sandbox.start(job);
        run.send(rows);
        wait_until(shown, || sandbox.read("out.jsonl").contains(shown) || run.has_ended());
        assert!(!run.has_ended(), "{}", run.stderr());
        drop(run);
        // As after a power cut in the middle of an entry.
        let segments = sandbox
            .path("saved")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        sandbox.append(
            &format!(
                "saved/{}",
                segments.filter(|name| name.starts_with("journal")).max().unwrap()
            ),
            "\x40\0\0\0half",
        );
    }
    sandbox.run(&job.replace("v min", "id in (a)")).fails(1, &["another job"]);
    sandbox.run(job).ok().says(&["3 rows read"]);
    assert!(
        sandbox.read("out.jsonl").lines().last().unwrap().contains(r#""op":"+","id":"c","n":3"#)
    );
    assert!(!sandbox.path("saved/journal-1").exists());
}

#[test]
fn a_stored_journal_opens() {
    let sandbox = Sandbox::with(
        "saved/journal-1",
        std::fs::read(repository("tests/fixtures/format-3/pipe.journal")).unwrap(),
    );
    assert_eq!(sandbox.run(&format!("{ALL} --checkpoint saved")).ids(), "b a");
}

#[test]
fn what_an_earlier_release_stored_of_events_goes_on() {
    let server = Server::start(|mut call| {
        match call.header("last-event-id") {
        Some("2") => call.say(format!("{EVENTS}id: 2\ndata: {{\"id\":\"b\",\"v\":2}}\n\nid: 3\ndata: {{\"id\":\"c\",\"v\":3}}\n\n")),
        _ => no_more(call),
    }
    });
    for (fixture, name) in [("events.journal", "journal-1"), ("events.checkpoint", "checkpoint")] {
        let stored =
            std::fs::read(repository(&format!("tests/fixtures/format-3/{fixture}"))).unwrap();
        let job =
            format!("{ALL} --emit final http://{}/btc@trade --checkpoint saved", server.address);
        assert_eq!(Sandbox::with(&format!("saved/{name}"), stored).run(&job).ids(), "a b c");
    }
}

#[test]
fn damage_anywhere_is_told_from_the_end() {
    let sandbox = Sandbox::new();
    let job = "layers -q 'v min' --emit changes --checkpoint saved --checkpoint-every 1h";
    let mut run = sandbox.start(job);
    for number in 0..4 {
        run.send(&format!("{{\"id\":\"r{number}\",\"v\":{number}}}\n"));
        run.await_output(&format!("r{number}"));
    }
    drop(run);
    let [whole, end] = ["journal-1", "journal"]
        .map(|name| std::fs::read(sandbox.path("saved").join(name)).unwrap());
    let length = |at: &usize| 8 + u32::from_le_bytes(*whole[*at..].first_chunk().unwrap()) as usize;
    let starts = Vec::from_iter(std::iter::successors(Some(0), |at| {
        Some(at + length(at)).filter(|&next| next < whole.len())
    }));
    assert_eq!(starts.len(), 4);
    let resume = |bytes: &[u8], has_end: bool| {
        let copy = Sandbox::with("saved/journal-1", bytes);
        if has_end {
            copy.write("saved/journal", &end);
        }
        copy.run(job)
    };
    for &start in &starts {
        let (mut flipped, mut zeroed) = (whole.clone(), whole.clone());
        flipped[start + 2] ^= 4;
        zeroed[start..start + 64].fill(0);
        for damaged in [&flipped[..], &zeroed, &whole[..start + 20]] {
            resume(damaged, true).fails(1, &["is damaged"]);
            // Earlier releases did not note the last entry, and a power cut may lose the note.
            if damaged.len() == whole.len() && start != starts[3] {
                resume(damaged, false).fails(1, &["is damaged"]);
            }
        }
    }
    resume(&[&whole[..], &whole[starts[3]..][..30], &[0; 512]].concat(), true)
        .ok()
        .says(&["4 rows read"]);
}

#[test]
fn an_entry_does_not_grow_with_the_messages_before_it() {
    let (sandbox, (go, wait)) = (Sandbox::new(), std::sync::mpsc::channel());
    let wait = std::sync::Mutex::new(wait);
    let event =
        |number: u32| format!("id: {number}\ndata: {{\"id\":\"r{number}\",\"v\":-{number}}}\n\n");
    let server = Server::start(move |mut call| {
        call.say(EVENTS.to_owned() + &(1..=1000).map(event).collect::<String>())?;
        let _ = wait.lock().unwrap().recv();
        call.say(event(1001))?;
        call.linger()
    });
    let run = sandbox.start(&format!(
        "skyline -q 'v min' --emit changes http://{}/ --checkpoint saved --checkpoint-every 1h",
        server.address
    ));
    let length = |last: &str| {
        run.await_output(last);
        sandbox.path("saved/journal-1").metadata().unwrap().len()
    };
    let before = length("r1000");
    go.send(()).unwrap();
    let added = length("r1001") - before;
    assert!(added < 600, "{added} bytes");
}
