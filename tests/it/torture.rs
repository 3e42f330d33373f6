//! Every kind of job, under a seeded mix of faults, writes the bytes of an undisturbed run.
//!
//! `SKYSTREAM_KILLS=1000 cargo test --release --test it torture -- --nocapture` goes on for longer,
//! and `SKYSTREAM_SEED` picks other faults.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::growth::{CODECS, pack};
use crate::support::setting;
use crate::support::{Output, Running, Sandbox, wait_until};

/// `Q` stands for a query, and `T` for the rows' clock.
const JOBS: [&str; 20] = [
    "skyline -q 'a min 0..99, b min 0..99' --emit changes --chunk 7",
    "skyline Q --band 2 --by k --to csv",
    "skyline Q T --window 40ms --slide 7ms --lateness 5ms --to csv --late late",
    "skyline Q T --window 90ms --max-lead 1h --on-error skip --rejects rejects --late late",
    "skyline -q 'a min, c min' --emit changes --chunk 9 --on-error skip --rejects rejects",
    "skyline Q --latest-by k --emit changes --chunk 11",
    "skyline --per k -q 'count() max, avg(a) min' --having 'count() > 1' T --window 60ms --slide 20ms",
    "skyline --per k -q 'sum(a) max, last(b) min' T --tumble 50ms --late late",
    "skyline Q T --window 50ms --slide 25ms --emit snapshots --sort 'b max' --limit 3",
    "skyline Q T --window 60ms --emit members --hold 15ms --latest-by k --id k",
    "skyline Q --select 'note, a + b' --sort 'a max' --by k",
    "skyline Q --pick 3 T --tumble 100ms --lateness 5ms",
    "layers Q --window-rows 30 --chunk 20 --depth 2 --parents",
    "groups Q -k 2 --window-rows 30 --chunk 20 --to table",
    "groups Q -k 2 --best 2 T --window 60ms --slide 20ms --lateness 3ms --latest-by k",
    "groups Q -k 2 T --window 30ms --slide 15ms --emit members",
    "why 9 Q",
    "skyline Q --probability 'a / 100' --threshold 0.2 T --window 60ms --slide 20ms --emit snapshots",
    "groups Q -k 2 --probability 'b / 100' --threshold 0.3 --window-rows 30 --chunk 20",
    "groups Q -k 2 --aggregate sum --window-rows 30 --chunk 20",
];

const OUTPUTS: [&str; 3] = ["out", "rejects", "late"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Terminate,
    FullCheckpoint,
    FullOutput,
    Damage,
    /// The job reaches the end of what there is of its input, which then grows.
    Shortage,
}

/// Rows in the format of an `extension`. Some are late, and some have a bad `c`. With `leaps`, some
/// are years ahead.
fn text(extension: &str, rows: u64, leaps: bool, random: &mut ChaCha8Rng) -> String {
    let row = |id: u64| {
        let (a, k) = (random.random_range(0..100), random.random_range(0..9));
        let b = (99 - a + random.random_range(-9..=9_i32)).clamp(0, 99);
        let lag = if random.random_bool(0.05) { random.random_range(0..80) } else { 0 };
        let leap = if leaps && id % 300 == 299 { 100_000_000_000 } else { 0 };
        let time = 1_700_000_000_000 + id - lag + leap;
        let c = if id % 97 == 50 { "\"x\"".to_owned() } else { b.to_string() };
        match extension {
            "csv" => format!("{id},{time},{k},\"é,\n€{id}\",{c},{a},{b}\r\n"),
            _ => format!(
                r#"{{"id":{id},"time":{time},"k":{k},"note":"é€{id}","c":{c},"a":{a},"b":{b}}}"#
            ),
        }
    };
    let rows: Vec<String> = (1..=rows).map(row).collect();
    match extension {
        "csv" => format!("id,time,k,note,c,a,b\r\n{}", rows.concat()),
        "jsonl" => rows.join("\n"),
        _ => format!("[{}]\n", rows.join(",\n")),
    }
}

/// One job on one input.
struct Trial<'a> {
    sandbox: Sandbox,
    random: &'a mut ChaCha8Rng,
    job: String,
    input: String,
    /// The whole input, where its members end, and how much of it is there so far.
    stored: Vec<u8>,
    seams: Vec<usize>,
    length: usize,
    kills: u64,
}

impl<'a> Trial<'a> {
    fn new(job: &str, random: &'a mut ChaCha8Rng) -> Trial<'a> {
        let extension = *["csv", "csv", "jsonl", "json"].choose(random).unwrap();
        let codec = *CODECS.choose(random).filter(|_| random.random_bool(0.6)).unwrap_or(&"");
        let input = format!("rows.{extension}.{codec}").trim_end_matches('.').to_owned();
        let rows = if cfg!(debug_assertions) { 700 } else { 3000 };
        let text = text(extension, rows, job.contains("--max-lead"), random);
        let (mut stored, mut seams) = (Vec::new(), Vec::new());
        for part in text.as_bytes().chunks(text.len() / random.random_range(5..20)) {
            stored.extend(pack(codec, part));
            seams.push(stored.len());
        }
        let job = job.replace(" Q", " -q 'a min, b min'").replace(" T ", " --time time ");
        // A resumed job keeps the lateness that it has learned, which a grown input may outrun.
        let lateness =
            if job.contains("--time") && !job.contains("--lateness") { "--lateness 0" } else { "" };
        let (sandbox, job) =
            (Sandbox::with(&input, &stored), format!("{job} {lateness} {input} -o out"));
        Trial { sandbox, random, job, input, length: stored.len(), stored, seams, kills: 0 }
    }

    /// Leaves at least so much of the input, and ends it after a member or anywhere.
    fn cut(&mut self, least: usize) {
        self.length = self.random.random_range(least..=(least + self.stored.len()) / 2);
        if self.random.random_bool(0.6) {
            self.length = *self.seams.iter().find(|&&seam| seam >= self.length).unwrap();
        }
        self.sandbox.write(&self.input, &self.stored[..self.length]);
    }

    fn command(&mut self) -> String {
        let (size, workers) = (self.random.random_range(2..=5), self.random.random_range(1..=3));
        let flags = "--checkpoint saved --checkpoint-every 0";
        format!("{} {flags} --block-size {size}KB -w {workers}", self.job)
    }

    fn start(&mut self) -> Vec<Running> {
        let command = self.command();
        if self.random.random_bool(0.2) {
            self.sandbox.start_cluster(&[&command, &command])
        } else {
            vec![self.sandbox.start(&command)]
        }
    }

    /// What process 0 says at the end.
    fn run(&mut self) -> Output {
        first_output(self.start())
    }

    /// Asserts that a run has come to the end of what there is, or else has failed with `phrase`.
    #[track_caller]
    fn check(&self, output: Output, phrase: Option<&str>) {
        let says = |phrase| output.status == 1 && output.stderr.contains(phrase);
        // The job cannot tell a cut in a member, in a document or in a cell's second line, from damage.
        let is_cut_off = self.length < self.stored.len()
            && ["damaged or cut off after", "a quote is not closed", "document is cut off"]
                .into_iter()
                .any(says);
        assert!(output.status == 0 || is_cut_off || phrase.is_some_and(says), "{output:?}");
    }

    /// Runs the job into a `fault`, and then does what its error says.
    fn suffer(&mut self, fault: Fault) {
        let checkpoint = self.sandbox.path("saved/checkpoint");
        let before = fs::read(&checkpoint).ok();
        match fault {
            Fault::Kill | Fault::Terminate => {
                let mut processes = self.start();
                // Some time after the next checkpoint, so that each run gets further.
                wait_until("a checkpoint", || {
                    processes[0].has_ended() || fs::read(&checkpoint).ok() != before
                });
                std::thread::sleep(Duration::from_micros(self.random.random_range(0..5000)));
                let victim = self.random.random_range(0..processes.len());
                if processes[0].has_ended() {
                    self.check(first_output(processes), None);
                } else if fault == Fault::Terminate {
                    processes[0].signal("TERM");
                    let output = first_output(processes);
                    // A signal that finds the job ending may end the process itself.
                    if ![143, -1].contains(&output.status) {
                        self.check(output, None);
                    }
                } else {
                    drop(processes.remove(victim));
                    self.kills += 1;
                    for survivor in processes.into_iter().map(Running::wait) {
                        if survivor.status != 3 {
                            self.check(survivor, None);
                        }
                    }
                }
            }
            Fault::FullCheckpoint => {
                let draft = self.sandbox.path("saved/checkpoint.new");
                self.sandbox.write("saved/checkpoint.new", "");
                fs::remove_file(&draft).unwrap();
                std::os::unix::fs::symlink("/dev/full", &draft).unwrap();
                let output = self.run();
                assert_ne!(output.status, 0);
                self.check(output, Some("No space left"));
                assert!(fs::read(&checkpoint).ok() == before);
                let _ = fs::remove_file(draft);
            }
            Fault::FullOutput => {
                // No file may pass this many blocks, so some write stops halfway.
                let blocks = self.sandbox.read("out").len() / 512 + self.random.random_range(0..9);
                let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\"");
                let line = self.command();
                let (job, mut shell) = (self.sandbox.command(&line), Command::new("sh"));
                shell.args(["-c", &script, "sh"]).arg(job.get_program()).args(job.get_args());
                let output = Running::new(shell.current_dir(self.sandbox.path(""))).finish();
                self.check(output, Some("File too large"));
            }
            Fault::Damage => {
                let Some(mut bytes) = before else { return };
                let place = self.random.random_range(0..bytes.len());
                match self.random.random_bool(0.5) {
                    true => bytes[place] ^= 1 << self.random.random_range(2..8),
                    false => bytes.truncate(place),
                }
                fs::write(&checkpoint, bytes).unwrap();
                let line = self.command();
                self.sandbox.run(&line).fails(1, &["damaged", "delete saved"]);
                fs::remove_dir_all(self.sandbox.path("saved")).unwrap();
            }
            Fault::Shortage => {
                let output = self.run();
                self.check(output, None);
                self.cut(self.length);
            }
        }
    }

    fn outputs(&self) -> [String; 3] {
        OUTPUTS.map(|name| self.sandbox.read(name))
    }
}

fn first_output(processes: Vec<Running>) -> Output {
    processes.into_iter().map(Running::finish).collect::<Vec<_>>().swap_remove(0)
}

#[test]
fn no_fault_changes_a_byte() {
    use Fault::*;
    let wanted = setting("SKYSTREAM_KILLS");
    let mut random = ChaCha8Rng::seed_from_u64(setting("SKYSTREAM_SEED").unwrap_or(5));
    let mut rarer = [Terminate, FullCheckpoint, FullOutput, Damage, FullOutput].into_iter().cycle();
    let mut kills = 0;
    for (round, job) in JOBS.iter().cycle().enumerate() {
        if round >= JOBS.len() && kills >= wanted.unwrap_or(10) {
            return println!("{kills} kills in {round} jobs");
        }
        let mut faults = vec![Kill; if wanted.is_some() { 10 } else { 2 }];
        faults.extend([Shortage].into_iter().chain(rarer.by_ref().take(2)));
        faults.shuffle(&mut random);
        let mut trial = Trial::new(job, &mut random);
        println!("{}: {faults:?}", trial.job);
        trial.sandbox.run(&trial.job).ok();
        let expected = trial.outputs();
        assert!(!expected[0].is_empty());
        OUTPUTS.iter().for_each(|name| _ = fs::remove_file(trial.sandbox.path(name)));

        trial.cut(trial.seams[0]);
        faults.into_iter().for_each(|fault| trial.suffer(fault));
        trial.sandbox.write(&trial.input, &trial.stored);
        trial.run().ok();
        for ((name, found), expected) in OUTPUTS.iter().zip(trial.outputs()).zip(expected) {
            let differing = found.lines().zip(expected.lines()).find(|(a, b)| a != b);
            assert!(found == expected, "{name} differs, at its end or in {differing:?}");
        }
        kills += trial.kills;
    }
}
