//! Runs the binary as a user would, in a directory of its own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;

/// Only a hang should ever take this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The eleven points of Liu, Xiong, Pei, Luo and Zhang (PVLDB 2015).
pub const HOTELS: &str = include_str!("../../examples/hotels.csv");

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A process whose output is collected as it comes. It is killed when dropped.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    texts: [Arc<Mutex<String>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: &str) {
        fs::File::options()
            .append(true)
            .open(self.path(name))
            .unwrap()
            .write_all(content.as_bytes())
            .unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skystream"));
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.0.path())
            .env_remove("SKYSTREAM_SECRET")
            .env_remove("SKYSTREAM_TOKEN");
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::new(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Output {
        self.start(line).finish()
    }

    /// Writes `hosts.txt` with free ports on loopback, and returns its lines.
    pub fn hosts(&self, processes: usize) -> Vec<String> {
        let hosts: Vec<String> = (0..processes).map(|_| free_address()).collect();
        self.write("hosts.txt", hosts.join("\n"));
        hosts
    }

    /// Starts one process for each command, the last first.
    pub fn start_cluster(&self, lines: &[impl AsRef<str>]) -> Vec<Running> {
        self.hosts(lines.len());
        let start = |process: usize| {
            self.start(&format!("{} -h hosts.txt -p {process}", lines[process].as_ref()))
        };
        let mut processes: Vec<Running> = (0..lines.len()).rev().map(start).collect();
        processes.reverse();
        processes
    }

    /// Runs a cluster that must succeed, and returns what process 0 wrote.
    pub fn run_cluster(&self, lines: &[impl AsRef<str>]) -> Output {
        let mut outputs: Vec<Output> =
            self.start_cluster(lines).into_iter().map(|process| process.finish().ok()).collect();
        outputs[1..].iter().for_each(|output| assert_eq!(output.stdout, ""));
        outputs.swap_remove(0)
    }
}

/// A port below those that the system hands out, so that nothing takes it before it is used.
pub fn free_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let candidate = || {
        10_000
            + (std::process::id() % 100 * 200 + u32::from(NEXT.fetch_add(1, Ordering::Relaxed)))
                % 20_000
    };
    std::iter::repeat_with(|| format!("127.0.0.1:{}", candidate()))
        .find(|address| TcpListener::bind(address).is_ok())
        .unwrap()
}

/// A number from the environment, for a longer run.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The ids in the skyline of one file, separated by spaces.
#[track_caller]
pub fn skyline(name: &str, content: impl AsRef<[u8]>, flags: &str) -> String {
    Sandbox::with(name, content).run(&format!("skyline {name} --to jsonl {flags}")).ids()
}

/// Asserts that the skyline of one file fails with `status` and says each of `phrases`.
#[track_caller]
pub fn refused(name: &str, content: impl AsRef<[u8]>, flags: &str, status: i32, phrases: &[&str]) {
    Sandbox::with(name, content).run(&format!("skyline {name} {flags}")).fails(status, phrases);
}

impl Running {
    pub fn new(command: &mut Command) -> Running {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let texts: [Arc<Mutex<String>>; 2] = Default::default();
        let pipes: [Box<dyn std::io::Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        let collect = |(pipe, text): (_, Arc<Mutex<String>>)| {
            std::thread::spawn(move || {
                let (mut pipe, mut line) = (BufReader::new(pipe), String::new());
                while pipe.read_line(&mut line).unwrap() > 0 {
                    text.lock().unwrap().push_str(&std::mem::take(&mut line));
                }
            })
        };
        Running {
            stdin: child.stdin.take(),
            readers: pipes.into_iter().zip(texts.clone()).map(collect).collect(),
            child,
            texts,
        }
    }

    pub fn send(&mut self, text: &str) {
        self.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn stdout(&self) -> String {
        self.texts[0].lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.texts[1].lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        wait_until(text, || self.stdout().contains(text) || self.stderr().contains("error:"));
        assert!(self.stdout().contains(text), "{}", self.stderr());
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// Closes its input, and waits.
    pub fn finish(mut self) -> Output {
        self.close_input();
        self.wait()
    }

    pub fn wait(mut self) -> Output {
        wait_until("the process to end", || self.has_ended());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Output {
            status: shell_status(self.child.wait().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

/// As a shell gives it, if SIGINT has ended the process.
fn shell_status(status: std::process::ExitStatus) -> i32 {
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(2) {
        return 130;
    }
    assert_ne!(status.code(), Some(130), "a shell's loop would go on after this status");
    status.code().unwrap_or(-1)
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Output {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Output {
        phrases.iter().for_each(|phrase| {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr)
        });
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, phrases: &[&str]) -> Output {
        assert_eq!(self.status, status, "{}", self.stderr);
        self.says(phrases)
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn ids(self) -> String {
        self.brief(&["id"]).replace(", ", " ")
    }

    /// The given members of each line, as in `1 + a, 2 - a`.
    #[track_caller]
    pub fn brief(self, members: &[&str]) -> String {
        fn text(value: &Value) -> String {
            match value {
                Value::String(text) => text.clone(),
                Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join("+"),
                other => other.to_string(),
            }
        }
        let line = |line: &Value| {
            members
                .iter()
                .filter_map(|member| line.get(member))
                .map(text)
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.ok().lines().iter().map(line).collect::<Vec<_>>().join(", ")
    }
}
