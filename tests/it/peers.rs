//! What crosses between two processes with a secret, through a relay on loopback that may meddle.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::{Running, Sandbox, wait_until};

const SECRET: &str = "hunter2";
const JOB: &str = "skyline -q 'altitude min' --emit changes --chunk 1 -v";

/// The connections, in the order in which process 1 makes them.
const DATA: usize = 0;
const CONTROL: usize = 1;

/// What goes on in place of some bytes. `None` cuts them short, and hangs up.
type Fault = fn(&[u8]) -> Option<Vec<u8>>;

#[derive(Default)]
struct Relay {
    seen: Mutex<Vec<u8>>,
    is_armed: AtomicBool,
}

impl Relay {
    fn pass(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        fault: Option<Fault>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 20];
        while let length @ 1.. = from.read(&mut buffer)? {
            let bytes = &buffer[..length];
            self.seen.lock().unwrap().extend(bytes);
            let fault = fault.filter(|_| self.is_armed.load(Ordering::Relaxed));
            match fault.map_or(Some(bytes.to_vec()), |fault| fault(bytes)) {
                Some(bytes) => to.write_all(&bytes)?,
                None => return to.write_all(&bytes[..length - 1]),
            }
        }
        Ok(())
    }
}

/// Two processes that have read a row. Once the relay is armed, the `fault` befalls what process 0
/// sends on one connection.
fn start(
    sandbox: &Sandbox,
    secret: &str,
    flags: &str,
    fault: Option<(usize, Fault)>,
) -> ([Running; 2], Arc<Relay>) {
    let (hosts, listener) = (sandbox.hosts(2), TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.write("relayed.txt", format!("{}\n{}", listener.local_addr().unwrap(), hosts[1]));
    let process = |place: &str| {
        let mut command = sandbox.command(&format!("{JOB} {flags} {place}"));
        Running::new(command.env("SKYSTREAM_SECRET", secret))
    };
    let mut first = process("-h hosts.txt");
    wait_until("the port", || TcpStream::connect(&hosts[0]).is_ok());
    let (second, relay) = (process("-h relayed.txt -p 1"), Arc::new(Relay::default()));
    for channel in [DATA, CONTROL] {
        // Process 0 waits only so long for a handshake, so it is called once process 1 is there.
        let caller = listener.accept().unwrap().0;
        let ends = [TcpStream::connect(&hosts[0]).unwrap(), caller];
        ends.iter().for_each(|end| end.set_nodelay(true).unwrap());
        let ends = Arc::new(ends);
        for from in [0, 1] {
            let (ends, relay) = (ends.clone(), relay.clone());
            let fault = fault.filter(|&(on, _)| on == channel && from == 0).map(|(_, fault)| fault);
            std::thread::spawn(move || {
                let _ = relay.pass(&ends[from], &ends[1 - from], fault);
                let _ = ends[1 - from].shutdown(Shutdown::Write);
            });
        }
    }
    first.send("id,altitude\nfirst,9\n");
    first.await_output("first");
    ([first, second], relay)
}

#[test]
fn a_secret_hides_the_rows_and_the_job_and_changes_no_result() {
    let run = |secret: &str| {
        let ([mut first, second], relay) = start(&Sandbox::new(), secret, "", None);
        // Longer than a frame.
        for altitude in (0..4).rev() {
            first.send(&format!("{},{altitude}\n", "Kilimanjaro".repeat(10_000)));
        }
        let outputs = [first, second].map(|process| process.finish().ok());
        assert!(outputs.iter().all(|output| !output.stderr.contains(SECRET)));
        let seen = String::from_utf8_lossy(&relay.seen.lock().unwrap()).into_owned();
        (["Kilimanjaro", "altitude", SECRET].map(|text| seen.contains(text)), outputs)
    };
    let ((open, [plain, _]), (hidden, [sealed, _])) = (run(""), run(SECRET));
    assert_eq!((open, hidden), ([true, true, false], [false; 3]));
    assert!(plain.stdout == sealed.stdout);
}

#[test]
fn a_frame_that_is_meddled_with_ends_the_job() {
    fn flipped(bytes: &[u8], at: usize) -> Option<Vec<u8>> {
        Some([&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat())
    }
    static HELD: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    let swapped: Fault = |bytes| {
        let earlier = std::mem::replace(&mut *HELD.lock().unwrap(), bytes.to_vec());
        Some(if earlier.is_empty() { earlier } else { [bytes, &earlier].concat() })
    };
    let failed = "failed authentication";
    let cases: [(usize, Fault, &str); 7] = [
        (DATA, |bytes| flipped(bytes, 0), failed),
        (DATA, |bytes| flipped(bytes, bytes.len() - 1), failed),
        (DATA, |bytes| Some(bytes.repeat(2)), failed),
        (DATA, |_| None, "cut a frame short"),
        (DATA, |_| Some(Vec::new()), "was cut on its way"),
        (CONTROL, |bytes| flipped(bytes, 0), failed),
        (CONTROL, swapped, failed),
    ];
    std::thread::scope(|scope| {
        for (channel, fault, phrase) in cases {
            scope.spawn(move || {
                let (sandbox, fault) = (Sandbox::new(), Some((channel, fault)));
                let ([mut first, second], relay) =
                    start(&sandbox, SECRET, "--peer-timeout 10s", fault);
                relay.is_armed.store(true, Ordering::Relaxed);
                first.send("second,8\n");
                second.wait().fails(3, &[phrase]);
                first.wait().fails(3, &[]);
            });
        }
    });
}
