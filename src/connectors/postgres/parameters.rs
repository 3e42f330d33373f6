//! Resolves connection parameters as `psql` does. The address's own pairs win, then those of its service file, then the
//! `PG*` environment variables.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::address;
use super::files;
use crate::model::{Error, nearest, require};
use crate::net::tls::{Checks, Tls};

/// How skystream handles a keyword. `Here` means that this module interprets it.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Here,
    /// Passed on to the client library.
    Library,
    /// It makes no difference to a job.
    Ignored,
    /// Refused unless it has one of these values, because it asks for a protection that skystream lacks.
    Refused(&'static [&'static str]),
}

/// Each keyword, its environment variable (empty if it has none), and how it is handled.
const KEYWORDS: &[(&str, &str, Use)] = &[
    ("host", "PGHOST", Use::Here),
    ("hostaddr", "PGHOSTADDR", Use::Here),
    ("port", "PGPORT", Use::Here),
    ("dbname", "PGDATABASE", Use::Here),
    ("user", "PGUSER", Use::Here),
    ("password", "PGPASSWORD", Use::Here),
    ("passfile", "PGPASSFILE", Use::Here),
    ("service", "PGSERVICE", Use::Here),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Use::Here),
    ("sslmode", "PGSSLMODE", Use::Here),
    ("sslrootcert", "PGSSLROOTCERT", Use::Here),
    ("sslcert", "PGSSLCERT", Use::Here),
    ("sslkey", "PGSSLKEY", Use::Here),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Use::Here),
    ("fallback_application_name", "", Use::Here),
    ("keepalives_count", "", Use::Here),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Use::Library),
    ("application_name", "PGAPPNAME", Use::Library),
    ("options", "PGOPTIONS", Use::Library),
    ("channel_binding", "PGCHANNELBINDING", Use::Library),
    ("sslnegotiation", "PGSSLNEGOTIATION", Use::Library),
    ("keepalives", "", Use::Library),
    ("keepalives_idle", "", Use::Library),
    ("keepalives_interval", "", Use::Library),
    ("keepalives_retries", "", Use::Library),
    ("tcp_user_timeout", "", Use::Library),
    ("client_encoding", "", Use::Ignored),
    ("sslcompression", "", Use::Ignored),
    ("sslsni", "", Use::Ignored),
    ("krbsrvname", "", Use::Ignored),
    ("gssencmode", "PGGSSENCMODE", Use::Refused(&["disable", "prefer"])),
    (
        "ssl_min_protocol_version",
        "PGSSLMINPROTOCOLVERSION",
        Use::Refused(&["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Use::Refused(&["TLSv1.3"])),
    ("sslcertmode", "PGSSLCERTMODE", Use::Refused(&["allow"])),
    ("requiressl", "PGREQUIRESSL", Use::Refused(&["0"])),
    ("sslcrl", "PGSSLCRL", Use::Refused(&[])),
    ("sslcrldir", "PGSSLCRLDIR", Use::Refused(&[])),
    ("sslpassword", "", Use::Refused(&[])),
    ("requirepeer", "PGREQUIREPEER", Use::Refused(&[])),
    ("require_auth", "PGREQUIREAUTH", Use::Refused(&[])),
];

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_TIMEOUT_SECONDS: i64 = 15;

/// One of the servers that an address lists.
pub struct Server {
    /// A name, an IP address, or the folder of a Unix socket.
    pub host: String,
    pub ip: Option<IpAddr>,
    pub port: u16,
}

pub struct Parameters {
    pub servers: Vec<Server>,
    pub is_shuffled: bool,
    /// The settings that all servers share.
    pub config: Config,
    /// The ways to connect to a server, in the order in which they are tried.
    pub modes: &'static [SslMode],
    pub tls: Tls,
    /// The time limit for connecting to each server, including the login.
    pub timeout: Option<Duration>,
    pub password_file: Option<PathBuf>,
}

struct Given(BTreeMap<String, String>);

fn bad(keyword: &str, wanted: &str) -> Error {
    let variable =
        KEYWORDS.iter().find(|(own, variable, _)| *own == keyword && !variable.is_empty());
    let variable = variable.map_or(String::new(), |(_, variable, _)| format!(" or in {variable}"));
    Error::usage(format!("{keyword}, in the address of --store{variable}, {wanted}"))
}

impl Given {
    fn new(text: &str) -> Result<Given, Error> {
        let mut given = BTreeMap::from_iter(address::parse(text)?);
        let service = given.get("service").cloned().or_else(|| std::env::var("PGSERVICE").ok());
        let service = service.filter(|name| !name.is_empty()).map(|name| files::service(&name));
        let variables = KEYWORDS.iter().filter(|(_, variable, _)| !variable.is_empty());
        let variables = variables.filter_map(|(keyword, variable, _)| {
            Some(((*keyword).to_owned(), std::env::var(variable).ok()?))
        });
        for (keyword, value) in service.transpose()?.into_iter().flatten().chain(variables) {
            given.entry(keyword).or_insert(value);
        }
        for (keyword, value) in &given {
            let Some((.., used)) = KEYWORDS.iter().find(|(own, ..)| own == keyword) else {
                let advice = nearest(keyword, KEYWORDS.iter().map(|(own, ..)| *own))
                    .map_or("remove it".to_owned(), |near| format!("did you mean {near}?"));
                let message = format!("the address of --store has an unknown keyword; {advice}");
                return Err(Error::usage(message));
            };
            if matches!(used, Use::Refused(fine) if !value.is_empty() && !fine.contains(&&**value))
            {
                return Err(bad(keyword, "asks for what skystream does not support; leave it out"));
            }
        }
        Ok(Given(given))
    }

    /// The value of `keyword`. An empty value counts as not given.
    fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn number<T: std::str::FromStr>(&self, keyword: &str) -> Result<Option<T>, Error> {
        let parse =
            |text: &str| text.trim().parse().map_err(|_| bad(keyword, "must be a whole number"));
        self.get(keyword).map(parse).transpose()
    }

    fn servers(&self) -> Result<Vec<Server>, Error> {
        let list = |keyword| {
            Vec::from_iter(self.get(keyword).into_iter().flat_map(|text| text.split(',')))
        };
        let (hosts, ips, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = hosts.len().max(ips.len()).max(1);
        require(
            [hosts.len(), ips.len()].iter().all(|&length| length == 0 || length == count)
                && (ports.len() <= 1 || ports.len() == count),
            "the address of --store has lists of hosts and ports that differ in length; give one port, or one for each host",
        )?;
        let server = |at: usize| {
            let item = |list: &[&str], at: usize| {
                list.get(at).map(|item| item.trim().to_owned()).filter(|item| !item.is_empty())
            };
            let port = item(&ports, if ports.len() == 1 { 0 } else { at })
                .map_or(Ok(DEFAULT_PORT), |port| port.parse());
            let port = port.map_err(|_| {
                bad("port", "must be a number; percent-encode any odd character of a password")
            })?;
            let ip = item(&ips, at).map(|ip| ip.parse()).transpose();
            let ip = ip.map_err(|_| bad("hostaddr", "must be an IP address"))?;
            let host =
                item(&hosts, at).or(item(&ips, at)).unwrap_or_else(|| default_host().to_owned());
            Ok(Server { host, ip, port })
        };
        (0..count).map(server).collect()
    }

    fn config(&self) -> Result<Config, Error> {
        // With these, a server that has vanished is noticed within a minute.
        let mut pairs =
            "keepalives_idle=15 keepalives_interval=10 tcp_user_timeout=45000".to_owned();
        for &(keyword, ..) in KEYWORDS.iter().filter(|(.., used)| *used == Use::Library) {
            let value = match (keyword, self.get(keyword)) {
                (_, None) => continue,
                ("target_session_attrs", Some("primary")) => "read-write",
                (_, Some(value)) => value,
            };
            pairs += &format!(" {keyword}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
            pairs.parse::<Config>().map_err(|_| {
                bad(keyword, "has a value that skystream does not know; correct it")
            })?;
        }
        let mut config: Config = pairs.parse().unwrap_or_default();
        let user = self.get("user").map(str::to_owned).or_else(|| whoami::username().ok());
        let user =
            user.ok_or_else(|| bad("user", "is needed, since this process has no user name"))?;
        config.dbname(self.get("dbname").unwrap_or(&user)).user(&user);
        if config.get_application_name().is_none() {
            config.application_name(self.get("fallback_application_name").unwrap_or("skystream"));
        }
        self.get("password").map(|password| config.password(password));
        self.number("keepalives_count")?.map(|count| config.keepalives_retries(count));
        Ok(config)
    }

    fn security(&self) -> Result<(&'static [SslMode], Tls), Error> {
        let file = |keyword, name: &str| {
            let usual = || {
                files::of_user(&format!(".postgresql/{name}"), name).filter(|path| path.is_file())
            };
            self.get(keyword).map(PathBuf::from).or_else(usual)
        };
        let trusts_system = self.get("sslrootcert") == Some("system");
        let mode =
            self.get("sslmode").unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
        let modes: &[SslMode] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => {
                let wanted = "must be disable, allow, prefer, require, verify-ca or verify-full";
                return Err(bad("sslmode", wanted));
            }
        };
        let is_required = modes == [SslMode::Require];
        if trusts_system && !is_required {
            return Err(bad("sslmode", "is too weak for sslrootcert=system; use verify-full"));
        }
        let roots = file("sslrootcert", "root.crt")
            .filter(|path| !trusts_system && (is_required || path.exists()));
        let checks = match &roots {
            Some(_) if mode != "verify-full" => Checks::Issuer,
            None if !is_required => Checks::Nothing,
            // Without a root file, check the host name too: anyone can get a certificate from an issuer that the system
            // trusts.
            _ => Checks::IssuerAndName,
        };
        let identity = file("sslcert", "postgresql.crt").map(|certificate| {
            let key = file("sslkey", "postgresql.key").unwrap_or(certificate.clone());
            (certificate, key)
        });
        Ok((modes, Tls { roots, identity, checks }))
    }
}

/// Where libpq looks for a server if no host is given. That depends on how libpq was built.
pub fn default_host() -> &'static str {
    match "/var/run/postgresql" {
        _ if !cfg!(unix) => "localhost",
        of_packages if Path::new(of_packages).is_dir() => of_packages,
        _ => "/tmp",
    }
}

impl Parameters {
    pub fn new(address: &str) -> Result<Parameters, Error> {
        let given = Given::new(address)?;
        let (modes, tls) = given.security()?;
        let seconds = given.number("connect_timeout")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let passfile = given.get("passfile").map(PathBuf::from);
        Ok(Parameters {
            servers: given.servers()?,
            is_shuffled: given.get("load_balance_hosts") == Some("random"),
            config: given.config()?,
            modes,
            tls,
            timeout: (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs())),
            password_file: passfile.or_else(|| files::of_user(".pgpass", "pgpass.conf")),
        })
    }
}
