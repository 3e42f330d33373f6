//! A login that succeeds. tansu has no TLS, and no users in memory, so socat ends the TLS, and a gate
//! here takes the password before it lets a client through.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;

use super::Broker;
use super::real::Tansu;
use crate::support::{Running, Sandbox, free_address, wait_until};

const SASL_HANDSHAKE: [u8; 2] = [0, 17];
const SASL_AUTHENTICATE: [u8; 2] = [0, 36];

fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn send(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

fn admit(mut client: TcpStream, mut broker: TcpStream) -> io::Result<()> {
    loop {
        let request = receive(&mut client)?;
        let (kind, correlation) = (&request[..2], &request[4..8]);
        if kind == SASL_HANDSHAKE {
            send(&mut client, &[correlation, b"\0\0\0\0\0\x01\0\x05PLAIN"].concat())?;
        } else if kind != SASL_AUTHENTICATE {
            send(&mut broker, &request)?;
            send(&mut client, &receive(&mut broker)?)?;
        } else if request.ends_with(b"\0somebody\0hunter2") {
            // No error, no message, no bytes, and no end to the session.
            send(&mut client, &[correlation, b"\0\0\xff\xff", &[0; 12]].concat())?;
            break;
        } else {
            return send(&mut client, &[correlation, b"\0\x3a\0\x07refused", &[0; 12]].concat());
        }
    }
    let (mut requests, mut inward) = (client.try_clone()?, broker.try_clone()?);
    std::thread::spawn(move || {
        let _ = io::copy(&mut requests, &mut inward);
        inward.shutdown(Shutdown::Both)
    });
    io::copy(&mut broker, &mut client).map(drop)
}

#[test]
fn a_job_logs_in_over_tls_and_the_later_spelling_of_a_property_holds() {
    let (front, sandbox) = (free_address(), Sandbox::with("in.csv", "id,v\na,2\nb,1\n"));
    let (broker, gate) =
        (Tansu::behind(Some(&front), 1), TcpListener::bind("127.0.0.1:0").unwrap());
    let (inner, gate_address) = (broker.address(), gate.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in gate.incoming().flatten() {
            let inner = inner.clone();
            std::thread::spawn(move || admit(client, TcpStream::connect(inner)?));
        }
    });
    let start = |line: &str| {
        let (program, arguments) = line.split_once(' ').unwrap();
        Running::new(Command::new(program).args(arguments.split(' ')).current_dir(sandbox.path("")))
    };
    let names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    start(&format!("openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert {names}"))
        .finish()
        .ok();
    let (host, port) = front.split_once(':').unwrap();
    let options = format!("bind={host},reuseaddr,fork,cert=cert,key=key,verify=0");
    let _tls = start(&format!("socat OPENSSL-LISTEN:{port},{options} TCP:{gate_address}"));
    wait_until("socat", || TcpStream::connect(&front).is_ok());

    let login = "security.protocol=sasl_ssl ssl.ca.location=cert sasl.username=somebody sasl.password=hunter2";
    let job = |ends: &str, properties: &str| {
        let flags = format!(" {login} {properties}").replace(' ', " --kafka ");
        format!("skyline {ends} -q 'v min'{flags}")
    };
    let (url, writing) = (format!("kafka://{front}/in"), format!("in.csv -o kafka://{front}/in"));
    sandbox.run(&job(&writing, "sasl.mechanism=SCRAM-SHA-256 sasl.mechanisms=PLAIN")).ok();
    let reading = job(&url, "sasl.mechanisms=SCRAM-SHA-256 sasl.mechanism=PLAIN");
    sandbox.start(&reading.replace("v min", "row.v min")).await_output(r#""id":"b""#);
    sandbox.run(&job(&url, "sasl.mechanism=PLAIN sasl.password=wrong")).fails(1, &["refused"]);
}
