//! Mosquitto, as Debian builds it. `.ci/run` installs it, and runs these as root.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rumqttc::mqttbytes::QoS;
use rumqttc::mqttbytes::v4::{Connect, Packet, Publish};

use crate::standing::{message, torture};
use crate::store::ask;
use crate::support::{Running, Sandbox, free_address, repository, wait_until};

fn shell(sandbox: &Sandbox, script: &str) -> Running {
    Running::new(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("")))
}

fn port(address: &str) -> &str {
    address.rsplit_once(':').unwrap().1
}

/// Writes a private authority as `ca.pem`, and a certificate and a key from it for the `broker` and for the `client`.
fn certify(sandbox: &Sandbox) {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    sandbox.write("ca.pem", authority.pem());
    for name in ["broker", "client"] {
        let (params, key) = (
            rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(),
            rcgen::KeyPair::generate().unwrap(),
        );
        sandbox.write(&format!("{name}.pem"), params.signed_by(&key, &authority).unwrap().pem());
        sandbox.write(&format!("{name}.key"), key.serialize_pem());
    }
}

/// A broker with the user `me`, on a plain port and on one that wants a client certificate. It keeps its sessions on disk.
struct Broker<'a> {
    sandbox: &'a Sandbox,
    addresses: [String; 2],
    process: Option<Running>,
}

impl Broker<'_> {
    /// It queues so many messages for a client, or with 0 any number.
    fn new(sandbox: &Sandbox, queue: u32) -> Broker<'_> {
        certify(sandbox);
        let addresses = [free_address(), free_address()];
        let [plain, secure] = addresses.each_ref().map(|address| port(address));
        sandbox.write("broker.conf", format!("user root\nlog_type subscribe\nlog_type error\npassword_file passwords\npersistence true\nmax_queued_messages {queue}\nlistener {plain} 127.0.0.1\nlistener {secure} 127.0.0.1\ncafile ca.pem\ncertfile broker.pem\nkeyfile broker.key\nrequire_certificate true\n"));
        shell(sandbox, "mosquitto_passwd -b -c passwords me p@ss").finish().ok();
        let mut broker = Broker { sandbox, addresses, process: None };
        broker.restart();
        broker
    }

    fn restart(&mut self) {
        self.process.take().map(|process| {
            process.signal("TERM");
            process.wait()
        });
        self.process = Some(shell(self.sandbox, "exec /usr/sbin/mosquitto -c broker.conf"));
        wait_until("the broker", || TcpStream::connect(&self.addresses[1]).is_ok());
    }

    fn publish(&self, flags: &str, lines: &str) {
        let mut client = shell(
            self.sandbox,
            &format!(
                "mosquitto_pub -h 127.0.0.1 -p {} -u me -P p@ss -q 1 -l {flags}",
                port(&self.addresses[0])
            ),
        );
        client.send(lines);
        client.finish().ok();
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn the_sensor_job_logs_in_and_outlasts_its_broker() {
    let sandbox =
        Sandbox::with("job.toml", std::fs::read(repository("jobs/mqtt-sensors.toml")).unwrap());
    let mut broker = Broker::new(&sandbox, 1000);
    broker.publish("-r -t sensors/a", "{\"temp\":20,\"humidity\":50}\n");
    broker.publish("-r -t sensors/b", "{\"temp\":30,\"humidity\":40}\n");
    sandbox
        .run(&format!("run job.toml 'mqtt://me:wrong@{}/sensors/#'", broker.addresses[0]))
        .fails(1, &["refuses the login"]);
    let job =
        format!("run job.toml 'mqtts://me:p%40ss@{}/sensors/#' --store d.db", broker.addresses[1]);
    sandbox.run(&job).fails(1, &["SSL_CERT_FILE"]);
    let start = |flags: &str| {
        Running::new(sandbox.command(&format!("{job} {flags}")).env("SSL_CERT_FILE", "ca.pem"))
    };
    start("").finish().fails(1, &["--cert and --key"]);
    start("--cert client.pem --key broker.key").finish().fails(1, &["the key that belongs to it"]);
    let run = start("--cert client.pem --key client.key");
    let shows = |ids: &str| {
        wait_until(ids, || {
            ask(&sandbox, "select id from front order by id").is_ok_and(|found| found == ids)
        })
    };
    shows("sensors/a\nsensors/b");
    broker.restart();
    broker.publish("-t sensors/c", "{\"temp\":25,\"humidity\":45}\n");
    shows("sensors/b\nsensors/c");
    run.signal("TERM");
    assert!(!run.wait().fails(143, &["3 rows read"]).stderr.contains("p@ss"));
}

#[test]
#[ignore = "needs mosquitto"]
fn no_kill_loses_or_repeats_a_message_of_mqtt() {
    let sandbox = Sandbox::new();
    let (broker, mut out) = (Broker::new(&sandbox, 0), 0);
    torture(&sandbox, &format!("mqtt://me:p%40ss@{}/likes", broker.addresses[0]), |all| {
        wait_until("the subscription", || {
            broker.process.as_ref().unwrap().stderr().contains(" 1 likes")
        });
        broker.publish(
            "-t likes",
            &(out..all).map(|number| message(number) + "\n").collect::<String>(),
        );
        out = all;
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn all_retained_messages_arrive_once_and_an_empty_one_retracts() {
    let sandbox = Sandbox::new();
    let broker = Broker::new(&sandbox, 1000);
    let mut hello = Connect::new("publisher");
    hello.set_login("me", "p@ss");
    let retained = (1..=3000).map(|pkid| {
        let message =
            Publish::new(format!("d/{pkid}"), QoS::AtLeastOnce, format!("{{\"v\":{pkid}}}"));
        Packet::Publish(Publish { pkid, retain: true, ..message })
    });
    let mut publisher = TcpStream::connect(&broker.addresses[0]).unwrap();
    for packet in std::iter::once(Packet::Connect(hello)).chain(retained) {
        let mut bytes = bytes::BytesMut::new();
        packet.write(&mut bytes, 1024).unwrap();
        publisher.write_all(&bytes).and_then(|()| publisher.read_exact(&mut [0; 4])).unwrap();
    }
    broker.publish("-r -t d/status", "online\n");
    let job = format!(
        "skyline mqtt://me:p%40ss@{}/d/%23 -q 'v max' --latest-by _topic --id _topic --where \"_topic != 'd/status'\" --client-id dash --checkpoint saved --store d.db",
        broker.addresses[0]
    );
    let shows = |id: &str| {
        wait_until(id, || ask(&sandbox, "select id from front").is_ok_and(|found| found == id))
    };
    let log = || broker.process.as_ref().unwrap().stderr();
    let run = sandbox.start(&job);
    shows("d/3000");
    wait_until("the second subscription", || log().contains("dash 1 d/#"));
    let clear = format!(
        "mosquitto_pub -h 127.0.0.1 -p {} -u me -P p@ss -q 1 -t d/3000 -r -n",
        port(&broker.addresses[0])
    );
    shell(&sandbox, &clear).finish().ok();
    shows("d/2999");
    drop(run);
    broker.publish("-t d/new", "{\"v\":5000}\n");
    let run = sandbox.start(&job);
    shows("d/new");
    run.signal("TERM");
    run.wait().fails(143, &["was away for", "3,002 rows read", "1 notice"]);
}
