//! Mosquitto and PostgreSQL, as Debian builds them. `.ci/run` installs them, and runs these as root.

use std::net::TcpStream;
use std::process::Command;

use crate::servers::certify;
use crate::standing::{message, torture};
use crate::store::ask;
use crate::support::{Running, Sandbox, free_address, repository, wait_until};

fn shell(sandbox: &Sandbox, script: &str) -> Running {
    Running::new(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("")))
}

fn port(address: &str) -> &str {
    address.rsplit_once(':').unwrap().1
}

/// A broker with the user `me`, on a plain port and on one with TLS. It keeps its sessions on disk.
struct Broker<'a> {
    sandbox: &'a Sandbox,
    addresses: [String; 2],
    process: Option<Running>,
}

impl Broker<'_> {
    fn new(sandbox: &Sandbox) -> Broker<'_> {
        certify(sandbox);
        let addresses = [free_address(), free_address()];
        let [plain, secure] = addresses.each_ref().map(|address| port(address));
        sandbox.write("broker.conf", format!("user root\npassword_file passwords\npersistence true\nmax_queued_messages 0\nlistener {plain} 127.0.0.1\nlistener {secure} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n"));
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
    let mut broker = Broker::new(&sandbox);
    broker.publish("-r -t sensors/a", "{\"temp\":20,\"humidity\":50}\n");
    broker.publish("-r -t sensors/b", "{\"temp\":30,\"humidity\":40}\n");
    sandbox
        .run(&format!("run job.toml 'mqtt://me:wrong@{}/sensors/#'", broker.addresses[0]))
        .fails(1, &["refuses the login"]);
    let job =
        format!("run job.toml 'mqtts://me:p%40ss@{}/sensors/#' --store d.db", broker.addresses[1]);
    sandbox.run(&job).fails(1, &["SSL_CERT_FILE"]);
    let run = Running::new(sandbox.command(&job).env("SSL_CERT_FILE", "cert.pem"));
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
    let (broker, mut out) = (Broker::new(&sandbox), 0);
    torture(&sandbox, &format!("mqtt://me:p%40ss@{}/likes", broker.addresses[0]), |all| {
        wait_until("the subscription", || {
            broker.process.as_ref().unwrap().stderr().contains(" as skystream")
        });
        if out == 0 {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        broker.publish(
            "-t likes",
            &(out..all).map(|number| message(number) + "\n").collect::<String>(),
        );
        out = all;
    });
}

/// A server with TLS, whose user `postgres` has a password. It stops when dropped.
struct Postgres<'a>(&'a Sandbox, String);

impl Postgres<'_> {
    fn new(sandbox: &Sandbox) -> Postgres<'_> {
        certify(sandbox);
        sandbox.write("password", "hunter2");
        shell(sandbox, "chown -R postgres . && chmod 600 key.pem").finish().ok();
        let server = Postgres(sandbox, free_address());
        server.run("initdb -N -D data -A scram-sha-256 --pwfile password").finish().ok();
        sandbox.append("data/postgresql.conf", &format!("port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\nssl_cert_file = '../cert.pem'\nssl_key_file = '../key.pem'\n", port(&server.1)));
        server.control("start");
        server
    }

    fn run(&self, line: &str) -> Running {
        shell(
            self.0,
            &format!("runuser -u postgres -- $(ls -d /usr/lib/postgresql/*/bin | tail -1)/{line}"),
        )
    }

    fn control(&self, action: &str) {
        self.run(&format!("pg_ctl -w -D data -l log {action}")).finish().ok();
    }

    fn url(&self) -> String {
        format!("postgres://postgres:hunter2@{}/postgres", self.1)
    }

    fn ask(&self, statement: &str) -> String {
        let mut client = self.run(&format!("psql -qAt {}", self.url()));
        client.send(statement);
        client.finish().stdout.trim_end().to_owned()
    }
}

impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        self.run("pg_ctl -w -D data -m immediate stop").finish();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_in_postgres_is_typed_and_outlasts_its_server() {
    let sandbox = Sandbox::with("t.csv", "id,t,v\na,2026-01-01,2\nb,2026-01-02,1\n");
    let server = Postgres::new(&sandbox);
    let job =
        |url: &str| format!("skyline -q 'v min' --select 'v, t, note, v > 1' --store '{url}'");
    let refused =
        sandbox.run(&job(&server.url().replace("hunter2", "hunter3"))).fails(1, &["password"]);
    assert!(!refused.stderr.contains("hunter"));
    let secure = job(&format!("{}?sslmode=require", server.url()));
    sandbox.run(&secure).fails(1, &["SSL_CERT_FILE"]);
    let mut run = Running::new(sandbox.command(&secure).env("SSL_CERT_FILE", "cert.pem"));
    let shows = |text: &str| {
        wait_until(text, || server.ask("select id, v, note from front order by n") == text)
    };
    run.send("id,v,t,note\na,3.5,2026-01-01T00:00:00Z,'); drop table front; --\n");
    shows("a|3.5|'); drop table front; --");
    assert_eq!(
        server.ask(
            "select pg_typeof(n), pg_typeof(v), pg_typeof(t), pg_typeof(\"v > 1\") from front"
        ),
        "bigint|double precision|timestamp with time zone|boolean"
    );
    assert_eq!(
        server.ask("select count(*) from pg_stat_ssl where ssl and pid <> pg_backend_pid()"),
        "1"
    );
    server.control("-m immediate stop");
    run.send("b,2,,x\n");
    wait_until("the warning", || run.stderr().contains("waiting for PostgreSQL"));
    server.control("start");
    shows("b|2|x");
    let mut lock = server.run(&format!("psql -qAt {}", server.url()));
    lock.send("begin; lock front; select 'locked';\n");
    lock.await_output("locked");
    run.send("c,2,,y\n");
    wait_until("the job to wait", || {
        server.ask("select count(*) from pg_locks where not granted") == "1"
    });
    lock.finish();
    run.finish().ok();
    shows("b|2|x\nc|2|y");

    server.ask("create table mine (x int)");
    let windows =
        format!("skyline t.csv -q 'v min' --time t --tumble 1d --store {} --table", server.url());
    sandbox.run(&format!("{windows} mine")).fails(2, &["left alone"]);
    (0..2).for_each(|_| _ = sandbox.run(&format!("{windows} Days")).ok());
    assert_eq!(server.ask("select id, \"row\"->>'v' from \"Days\" order by \"at\""), "a|2\nb|1");
}
