//! `--store` in PostgreSQL and through PgBouncer, as Debian builds them. `.ci/run` installs them, and runs
//! these tests as root.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int32Array, RecordBatch};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::{Output, Running, Sandbox, free_address, repository, wait_until};

fn shell(sandbox: &Sandbox, script: &str) -> Running {
    Running::new(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("")))
}

fn free_port() -> String {
    free_address().rsplit_once(':').unwrap().1.to_owned()
}

/// Writes `ca.pem`, the certificates and keys that it signs, and `other.pem`, which signs nothing.
fn certify(sandbox: &Sandbox) {
    let named = |name: &str| {
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    };
    let [_, issuer] = ["other", "ca"].map(|name| {
        let mut parameters = named(name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer =
            CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        sandbox.write(&format!("{name}.pem"), issuer.pem());
        issuer
    });
    for (file, name) in [("server", "localhost"), ("client", "certified")] {
        let key = KeyPair::generate().unwrap();
        sandbox.write(&format!("{file}.pem"), named(name).signed_by(&key, &issuer).unwrap().pem());
        sandbox.write(&format!("{file}.key"), key.serialize_pem());
    }
}

/// A server with TLS. The role `postgres` has a password, and `certified` logs in by its certificate.
/// It stops when dropped.
struct Postgres {
    sandbox: Sandbox,
    port: String,
}

impl Postgres {
    fn new() -> Postgres {
        let server = Postgres { sandbox: Sandbox::with("password", "hunter2"), port: free_port() };
        let sandbox = &server.sandbox;
        certify(sandbox);
        sandbox.write("t.csv", "id,t,v\na,2026-01-01,2\nb,2026-01-02,1\n");
        shell(sandbox, "chown -R postgres . && chmod 600 *.key").finish().ok();
        server.tool("initdb -N -D data -E UTF8 --locale C --pwfile password").finish().ok();
        let settings = format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{}'\nfsync = off\nwal_level = logical\n\
             idle_in_transaction_session_timeout = '20s'\nssl = on\nssl_cert_file = '../server.pem'\nssl_key_file = '../server.key'\nssl_ca_file = '../ca.pem'\n",
            server.port,
            sandbox.path("").display()
        );
        sandbox.append("data/postgresql.conf", &settings);
        let rules = "local all all trust\nhostssl all certified all cert\nhost all certified all reject\nhost all all all scram-sha-256\n";
        sandbox.write("data/pg_hba.conf", rules);
        server.control("start");
        server
    }

    fn tool(&self, line: &str) -> Running {
        shell(
            &self.sandbox,
            &format!("runuser -u postgres -- $(ls -d /usr/lib/postgresql/*/bin | tail -1)/{line}"),
        )
    }

    fn control(&self, action: &str) {
        self.tool(&format!("pg_ctl -w -D data -l log {action}")).finish().ok();
    }

    fn url(&self) -> String {
        format!("postgres://postgres:hunter2@127.0.0.1:{}/postgres", self.port)
    }

    fn psql(&self) -> Running {
        self.tool(&format!("psql -qAt -h \"$PWD\" -p {}", self.port))
    }

    /// What statements give, or else their errors.
    fn ask(&self, statements: &str) -> String {
        let mut client = self.psql();
        client.send(statements);
        let output = client.finish();
        (output.stdout + &output.stderr).trim_end().to_owned()
    }

    #[track_caller]
    fn shows(&self, statement: &str, expected: &str) {
        wait_until(expected, || self.ask(statement) == expected);
    }

    /// Starts a job that sees no `PG*` variable but these, and has the sandbox as its home.
    fn start_with(&self, line: &str, variables: &[(&str, &str)]) -> Running {
        let mut command = self.sandbox.command(line);
        Running::new(
            command.env_clear().env("HOME", self.sandbox.path("")).envs(variables.iter().copied()),
        )
    }

    fn start(&self, job: &str) -> Running {
        self.start_with(&format!("{job} --store {}", self.url()), &[])
    }

    fn run(&self, job: &str) -> Output {
        self.start(job).finish()
    }

    fn types(&self, table: &str) -> String {
        self.ask(&format!(
            "select string_agg(attname || ' ' || format_type(atttypid, null), ', ' order by attnum) from pg_attribute where attrelid = '{table}'::regclass and attnum > 0"
        ))
    }

    /// The primary key, if there is one, and the kind of replica identity.
    fn identity(&self, table: &str) -> String {
        self.ask(&format!(
            "select pg_get_constraintdef(k.oid), relreplident from pg_class c left join pg_constraint k on conrelid = c.oid and contype = 'p' where c.oid = '{table}'::regclass"
        ))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.tool("pg_ctl -w -D data -m immediate stop").finish();
    }
}

const JOB: &str = "skyline t.csv -q 'v min'";
const IDS: &str = "select id from front order by id";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_outlasts_its_server_and_a_lock() {
    let server = Postgres::new();
    let mut run = server.start("skyline -q 'v min' --select 'v, t, note, v > 1'");
    let shows = |text| server.shows("select id, v, note from front order by n", text);
    run.send("id,v,t,note\na,3,2026-01-01T00:00:00Z,'); drop table front; --\n");
    shows("a|3|'); drop table front; --");
    assert_eq!(
        server.types("front"),
        "id text, n bigint, v numeric, t timestamp with time zone, note text, v > 1 boolean"
    );
    let holding = "select count(*) from pg_stat_activity where application_name = 'skystream' and backend_xmin is null and backend_xid is null";
    server.shows(holding, "1");
    server.control("-m immediate stop");
    run.send("b,2.5,,x\n");
    wait_until("the warning", || run.stderr().contains("waiting for PostgreSQL"));
    server.control("start");
    shows("b|2.5|x");
    let mut lock = server.psql();
    lock.send("begin; lock front; select 'locked';\n");
    lock.await_output("locked");
    run.send("c,2.5,,y\n");
    server.shows("select count(*) from pg_locks where not granted", "1");
    server.run(JOB).fails(2, &["another running job"]);
    lock.finish();
    shows("b|2.5|x\nc|2.5|y");

    // A job whose input is quiet takes its claim again, too.
    server.ask("delete from front; select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'skystream'");
    shows("b|2.5|x\nc|2.5|y");
    server.run(&format!("{JOB} --table public.front")).fails(2, &["another running job"]);
    run.finish().ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_is_altered_under_its_views_grants_and_publication() {
    let server = Postgres::new();
    server.ask("create publication everything for all tables; create table mine (x int); create schema dash");
    server.run(&format!("{JOB} --table mine")).fails(2, &["left alone"]);
    server.run(&format!("{JOB} --select v")).ok();
    assert_eq!(server.identity("front"), "PRIMARY KEY (n)|d");
    server.ask("create role reader; grant select on front to reader; create view board as select id, v from front; create index mine_too on front (v)");
    for (job, identity) in [
        ("skyline --select 'v, v / 4'", "PRIMARY KEY (n)|d"),
        ("groups -k 1 --select v", "PRIMARY KEY (\"group\", n)|d"),
        ("measure --reference 9", "|f"),
        ("skyline --per 'id, t' --select 'count()' -q 'min(v) min'", "|f"),
        ("skyline --select v", "PRIMARY KEY (n)|d"),
    ] {
        let query = if job.contains("-q") { "" } else { "-q 'v min'" };
        server.run(&format!("{job} t.csv {query}")).ok();
        assert_eq!(server.identity("front"), identity, "{job}");
    }
    assert_eq!(
        server.types("front"),
        "id text, n bigint, v numeric, v / 4 numeric, group bigint, size bigint, hypervolume double precision, count() bigint, row.id text, t text"
    );
    let kept = "select * from board; select to_regclass('mine_too'); set role reader; select id, \"v / 4\" from front";
    assert_eq!(server.ask(kept), "b|1\nmine_too\nb|");

    // A value of another type widens its column, unless a view depends on the column.
    server.sandbox.write("words.csv", "id,v,w\nc,n/a,1\nd,few,1\ne,5,1\n");
    server.run(&format!("{JOB} --select v --table free")).ok();
    for (table, values) in [("front", "e|5"), ("free", "d|few\ne|5")] {
        let run =
            server.run(&format!("skyline words.csv -q 'w min' --select v --table {table}")).ok();
        assert_eq!(run.stderr.contains("stored as null"), table == "front");
        assert_eq!(
            server.ask(&format!(
                "select id, v from {table} where v is not null and id > 'c' order by id"
            )),
            values
        );
    }

    server.sandbox.write("boxes.csv", "id,xmin,g,h\na,1,x,\n");
    server.run("skyline boxes.csv -q 'xmin min' --select xmin --by g,h --table dash.Best").ok();
    let boxes = "select key, \"row.xmin\", g, h is null from dash.\"Best\"; select name from dash.skystream_tables";
    assert_eq!(server.ask(boxes), "[\"x\",null]|1|x|t\nBest");
    server.run(&format!("{JOB} --table nowhere.best")).fails(1, &["create the schema"]);

    server.ask("create role writer login password 'w'; grant select, insert, update, delete on front, skystream_tables to writer");
    let as_writer = |flags: &str| {
        let url = server.url().replace("postgres:hunter2", "writer:w");
        server.start_with(&format!("{JOB} --store {url} {flags}"), &[]).finish()
    };
    as_writer("--select v").ok();
    as_writer("--select 'v + 1'").fails(1, &["may create and alter"]);
    assert_eq!(server.ask("select * from board"), "b|1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_value_is_stored_and_typed_inputs_keep_their_types() {
    let server = Postgres::new();
    let deep = "[".repeat(150) + &"]".repeat(150);
    let values = [
        (r#""cut \ud83d""#, "\"cut \u{fffd}\""),
        (r#""\ude00\ud83d\ud83d\ude00""#, "\"\u{fffd}\u{fffd}\u{1f600}\""),
        (r#"{"a\u0000":"\\u0000\u0000"}"#, "{\"a\u{fffd}\": \"\\\\u0000\u{fffd}\"}"),
        ("1e999999", "\"1e999999\""),
        ("[-1e-999999,1.50]", "[\"-1e-999999\", 1.50]"),
        (r#""0000-01-01T00:00:00Z""#, r#""0000-01-01T00:00:00Z""#),
        (&deep, &deep),
    ];
    let rows = values.iter().map(|(value, _)| format!("{{\"v\":1,\"x\":{value}}}\n"));
    server.sandbox.write("odd.jsonl", rows.collect::<String>());
    server.run("skyline odd.jsonl -q 'v min'").ok();
    assert_eq!(
        server.ask("select \"row\" -> 'x' from front order by n"),
        values.map(|(_, stored)| stored).join("\n")
    );
    server.run("skyline odd.jsonl -q 'v min' --select x --by x --id x --table selected --on-error skip").ok();

    server.sandbox.write("odd.csv", "id,v,big,t\na\u{20ac},1,1e999999,0000-01-01T00:00:00Z\nb,1,0.12345678901234567890123,2026-01-01T00:00:00Z\n");
    server.ask("create database latin encoding 'LATIN1' template template0");
    let job =
        format!("skyline odd.csv -q 'v min' --select big,t --store {}?dbname=latin", server.url());
    server.start_with(&job, &[]).finish().ok().says(&["cannot hold"]);
    assert_eq!(
        server.ask("\\c latin\nselect id, big from front order by n"),
        "a?|Infinity\nb|0.12345678901234567890123"
    );

    let price = Decimal128Array::from(vec![1250]).with_precision_and_scale(9, 2).unwrap();
    let columns: [(_, ArrayRef); 3] = [
        ("stock", Arc::new(Int32Array::from(vec![7]))),
        ("price", Arc::new(price)),
        ("weight", Arc::new(Float64Array::from(vec![2.0]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut file = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    file.write(&batch).unwrap();
    server.sandbox.write("typed.parquet", file.into_inner().unwrap());
    for (table, condition) in [("typed", "stock > 0"), ("none_yet", "stock < 0")] {
        server.run(&format!("skyline typed.parquet -q 'price min' --where '{condition}' --select stock,price,weight --table {table}")).ok();
        assert_eq!(
            server.types(table),
            "id text, n bigint, stock bigint, price numeric, weight double precision"
        );
    }
    assert_eq!(server.ask("select stock, price, weight from typed"), "7|12.5|2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_earlier_release_s_tables_gain_a_key_and_an_owner() {
    let server = Postgres::new();
    let old = std::fs::read_to_string(repository("tests/fixtures/format-3/tables.sql")).unwrap();
    server.ask(&(old + "create view board as select id, v from days; create publication everything for all tables"));
    server.sandbox.write("t.csv", "id,t,v\nc,2026-01-03,3\n");
    server.run(&format!("{JOB} --table days")).fails(2, &["tumbling windows"]);
    let days = "skyline t.csv --time t --tumble 1d --select v --table days";
    (0..2).for_each(|_| _ = server.run(&format!("{days} -q 'v min'")).ok());
    server.run(&format!("{days} -q 'v max'")).fails(2, &["tumbling windows", "v max"]);
    assert_eq!(server.ask("select * from board order by id"), "a|1\nb|2\nc|3");
    assert_eq!(server.identity("days"), "PRIMARY KEY (at, n)|d");
    server.run(&format!("{JOB} --table dash.best")).ok();
    assert_eq!(server.ask("select id from \"dash.best\""), "c");
    assert_eq!(
        server.ask("select count(*) from skystream_tables where owner::json ->> 'query' = 'v min'"),
        "2"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_address_means_what_it_means_to_psql() {
    let server = Postgres::new();
    let (sandbox, port, url) = (&server.sandbox, &*server.port, server.url());
    let run = |address: &str, variables: &[(&str, &str)]| {
        let output = server.start_with(&format!("{JOB} --store \"{address}\""), variables).finish();
        assert!(!output.stderr.contains("hunter"), "{}", output.stderr);
        output
    };
    run(&url, &[]).ok();
    server.ask(
        "create role certified login superuser; alter table front add tls boolean; \
         create function has_tls() returns boolean language sql as 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'; \
         alter table front alter tls set default has_tls()",
    );
    let named = url.replace("127.0.0.1", "localhost");
    let pairs = format!("host=127.0.0.1 port = {port} user=postgres");
    let certified = format!("host=localhost port={port} user=certified dbname=postgres");
    sandbox.write(
        "services",
        format!("[shop]\nhost=127.0.0.1\nport={port}\nuser=postgres\npassword=hunter2\n"),
    );
    sandbox.write("passwords", format!("other:*:*:*:no\n127.0.0.1:{port}:*:postgres:hunte\\r2\n"));
    shell(sandbox, "chmod 600 passwords").finish().ok();
    let all = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", port),
        ("PGUSER", "postgres"),
        ("PGPASSWORD", "hunter2"),
    ];
    for (address, variables, has_tls) in [
        (url.clone(), &[][..], "t"),
        (url.clone(), &[("PGSSLMODE", "disable")], "f"),
        (format!("{url}?sslmode=allow"), &[("PGSSLMODE", "require")], "f"),
        (format!("{url}?sslmode=prefer&sslrootcert=other.pem"), &[], "f"),
        (format!("{url}?sslmode=verify-ca&sslrootcert=ca.pem"), &[], "t"),
        (format!("{named}?sslmode=require"), &[("SSL_CERT_FILE", "ca.pem")], "t"),
        (named.clone(), &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "ca.pem")], "t"),
        (format!("{certified} sslmode=allow sslcert=client.pem sslkey=client.key"), &[], "t"),
        (format!("{pairs} password='hunter2'"), &[], "t"),
        (pairs.clone(), &[("PGPASSFILE", "passwords")], "t"),
        ("postgres://".to_owned(), &all, "t"),
        ("service=shop".to_owned(), &[("PGSERVICEFILE", "services"), ("PGPORT", "1")], "t"),
        (url.replace('@', &format!("@127.0.0.1:{},", free_port())), &[], "t"),
        (
            format!(
                "host={} port={port} user=postgres sslmode=require",
                sandbox.path("").display()
            ),
            &[],
            "f",
        ),
    ] {
        run(&address, variables).ok();
        assert_eq!(server.ask("select tls from front"), has_tls, "{address}");
    }
    run(&url.replace("hunter2", "hunter3"), &[]).fails(1, &["password authentication failed"]);
    run(&named, &[("PGSSLMODE", "require")]).fails(1, &["certificate", "sslrootcert"]);
    run(&format!("{named}?sslmode=verify-ca&sslrootcert=other.pem"), &[])
        .fails(1, &["certificate"]);
    run(&format!("{url}?sslmode=verify-full&sslrootcert=ca.pem"), &[])
        .fails(1, &["not valid for name"]);
    run(&certified, &[]).fails(1, &["sslcert"]);

    let job = format!(
        "command = 'skyline'\ninputs = ['../t.csv']\nquery = 'v max'\nstore = '{pairs} password=hunter2'\n"
    );
    std::fs::create_dir(sandbox.path("jobs")).unwrap();
    sandbox.write("jobs/job.toml", job);
    server.start_with("run jobs/job.toml --checkpoint saved", &[]).finish().ok();
    assert_eq!(server.ask(IDS), "a");
    assert!(!server.ask("select * from skystream_tables").contains("hunter"));
    assert_eq!(shell(sandbox, "grep -r hunter saved").finish().status, 1);
}

#[test]
fn a_server_that_never_answers_is_given_up() {
    let (sandbox, listener) =
        (Sandbox::with("t.csv", "v\n1\n"), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    sandbox
        .run(&format!("{JOB} --store postgres://me@{address}/d?connect_timeout=1"))
        .fails(1, &["has not answered"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_has_one_owner_through_pgbouncer() {
    let server = Postgres::new();
    let (sandbox, port) = (&server.sandbox, free_port());
    sandbox.write("users", "\"postgres\" \"hunter2\"\n");
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n\
         server_reset_query_always = 1\n",
        server.port
    );
    sandbox.write("bouncer.ini", settings);
    let _bouncer = shell(sandbox, "exec /usr/sbin/pgbouncer -u postgres bouncer.ini");
    wait_until("PgBouncer", || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    let url = server.url().replace(&server.port, &port);
    let start = |job: &str| server.start_with(&format!("{job} --store {url}"), &[]);

    let live = "skyline -q 'v min' --select v --checkpoint saved --checkpoint-every 0";
    let mut first = start(live);
    first.send("id,v\n");
    for (id, value) in [("p", 9), ("q", 8), ("r", 7)] {
        first.send(&format!("{id},{value}\n"));
        server.shows(IDS, id);
        start(&format!("{JOB} --table other")).finish().ok();
    }
    start(JOB).finish().fails(2, &["another running job"]);
    server.run(JOB).fails(2, &["another running job"]);
    drop(first);
    let mut resumed = start(live);
    resumed.send("id,v\ns,7\n");
    resumed.finish().ok();
    assert_eq!(server.ask(IDS), "r\ns");
    server.shows("select count(*) from pg_locks where locktype = 'advisory'", "0");
}
