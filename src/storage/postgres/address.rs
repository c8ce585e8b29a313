//! Reads a connection string in either of libpq's forms, and fills in what it leaves out from libpq's
//! environment variables. The driver's own parser knows neither those nor the keys for certificates.
//!
//! An error never repeats any of the text, since a typing mistake can put a password anywhere in it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::passfile;
use super::tls::{Tls, Verification};
use crate::plan::topology::values::Variables;

/// Each key has the variable that stands in for it.
const VARIABLES: [(&str, &str); 18] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("service", "PGSERVICE"),
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection whose other end has vanished is noticed after about a minute.
const KEEPALIVES: [(&str, &str); 3] =
    [("keepalives_idle", "30"), ("keepalives_interval", "10"), ("keepalives_retries", "3")];
const FORMS: &str = r#"write "postgres://USER@HOST:5432/DATABASE", or "host=HOST dbname=DATABASE""#;

type Keys = BTreeMap<String, String>;

/// A server, and how to log in to it. It has no `Debug`, since it may hold a password.
#[derive(Clone)]
pub struct Address {
    config: Config,
    pub(super) tls: Tls,
    /// The hosts and the ports, for messages.
    pub(super) server: String,
    passfile: passfile::Query,
}

impl Address {
    /// An error is a hint on what to write.
    pub fn parse(text: &str, variables: Variables) -> Result<Self, String> {
        let url =
            ["postgres://", "postgresql://"].iter().find_map(|it| text.trim().strip_prefix(it));
        let mut keys = url.map_or_else(|| keys_of_pairs(text), keys_of_url).ok_or(FORMS)?;
        keys.retain(|_, value| !value.is_empty());
        for (key, variable) in VARIABLES {
            if let Some(value) = variables(variable).filter(|value| !value.is_empty()) {
                keys.entry(key.into()).or_insert(value);
            }
        }
        if keys.contains_key("service") {
            return Err(
                "`service` and PGSERVICE are not supported; name the host and the database".into(),
            );
        }
        let host = keys.get("hostaddr").map_or(default_host(), String::as_str).to_owned();
        let defaults = [("host", &*host), ("port", "5432"), ("application_name", "joinflow")];
        for (key, value) in defaults.into_iter().chain(KEEPALIVES) {
            keys.entry(key.into()).or_insert_with(|| value.into());
        }
        let (mode, tls) = take_tls(&mut keys)?;
        let user = keys.get("user").cloned().or_else(|| variables("USER")).unwrap_or_default();
        let first = |key: &str| keys[key].split(',').next().unwrap_or_default().to_owned();
        let (host, port) = (first("host"), first("port"));
        let database = keys.get("dbname").unwrap_or(&user).clone();
        let server = format!("{}:{}", keys["host"], keys["port"]);
        // With `hostaddr`, the connection goes over the network whatever `host` says.
        let is_local = !keys.contains_key("hostaddr")
            && keys["host"].split(',').all(|host| host.starts_with('/'));
        let file = keys.remove("passfile").map(Into::into);
        let mut config = config_of(&keys)?;
        config.ssl_mode(if is_local { SslMode::Disable } else { mode });
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        Ok(Self {
            config,
            tls,
            server,
            passfile: passfile::Query { file, host, port, database, user },
        })
    }

    /// The password file is read for each connection, so a password may change while `watch` runs.
    pub(super) fn config(&self) -> Config {
        let mut config = self.config.clone();
        if config.get_password().is_none()
            && let Some(password) = self.passfile.find()
        {
            config.password(password);
        }
        config
    }
}

fn default_host() -> &'static str {
    match "/var/run/postgresql" {
        _ if !cfg!(unix) => "localhost",
        debian if Path::new(debian).is_dir() => debian,
        _ => "/tmp",
    }
}

fn take_tls(keys: &mut Keys) -> Result<(SslMode, Tls), String> {
    let [roots, certificate, key] = ["sslrootcert", "sslcert", "sslkey"].map(|it| keys.remove(it));
    let default = if roots.as_deref() == Some("system") { "verify-full" } else { "prefer" };
    let (mode, verification) = match keys.remove("sslmode").as_deref().unwrap_or(default) {
        "disable" => (SslMode::Disable, Verification::None),
        "allow" | "prefer" => (SslMode::Prefer, Verification::None),
        "require" => (SslMode::Require, Verification::ChainIfRoots),
        "verify-ca" => (SslMode::Require, Verification::Chain),
        "verify-full" => (SslMode::Require, Verification::ChainAndName),
        _ => {
            return Err(
                "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full".into()
            );
        }
    };
    Ok((mode, Tls { verification, roots, certificate, key }))
}

fn config_of(keys: &Keys) -> Result<Config, String> {
    let pair = |(key, value): (&String, &String)| {
        format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
    };
    if let Some((key, _)) = keys.iter().find(|&entry| pair(entry).parse::<Config>().is_err()) {
        return Err(match VARIABLES.iter().find(|(known, _)| known == key) {
            Some((key, variable)) => {
                format!("`{key}`, or {variable}, has a value that it cannot have")
            }
            None => {
                "it has a parameter that is not supported, or a password that needs quotes".into()
            }
        });
    }
    keys.iter().map(pair).collect::<String>().parse().map_err(|_| FORMS.into())
}

/// People paste passwords into URLs without encoding them, so the user's part ends at the last `@`.
fn keys_of_url(text: &str) -> Option<Keys> {
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let query = Regex::new(r"\?[a-z_]+=").expect("the pattern is valid").find(text);
    let (text, query) = text.split_at(query.map_or(text.len(), |found| found.start()));
    let (login, place) = text.rsplit_once('@').unwrap_or(("", text));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = (servers.split(','))
        .map(|server| {
            server.rsplit_once(':').filter(|it| !it.1.contains(']')).unwrap_or((server, ""))
        })
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
    let (hosts, database) = (hosts.join(","), database.trim_end_matches('?'));
    let parts = [("user", user), ("password", password), ("dbname", database)];
    let parts = parts.into_iter().chain([("host", &*hosts), ("port", &*ports)]).map(Some);
    let parameters = query.get(1..).unwrap_or_default().split('&').filter(|it| !it.is_empty());
    (parts.chain(parameters.map(|parameter| parameter.split_once('='))))
        .map(|pair| Some((pair?.0.to_owned(), decode(pair?.1)?)))
        .collect()
}

fn keys_of_pairs(text: &str) -> Option<Keys> {
    let pattern = r"^\s*([a-z_]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*))";
    let [pair, escape] =
        [pattern, r"\\(.)"].map(|it| Regex::new(it).expect("the pattern is valid"));
    let (mut keys, mut rest) = (Keys::new(), text.trim_end());
    while !rest.is_empty() {
        let found = pair.captures(rest)?;
        let value = found.get(2).or(found.get(3))?.as_str();
        keys.insert(found[1].into(), escape.replace_all(value, "$1").into());
        rest = &rest[found[0].len()..];
    }
    Some(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address, String> {
        let variables = [("PGPORT", "6000"), ("PGUSER", "ada"), ("PGHOST", "db")];
        Address::parse(text, &|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()))
    }

    #[test]
    fn both_forms_are_read_and_variables_fill_the_gaps() {
        for (text, server, user, password) in [
            ("postgres://bo:p%40ss@h:1/d?sslmode=require", "h:1", "bo", Some("p@ss")),
            ("postgresql://bo:a/b@c#?@h/d?application_name=x@y", "h:6000", "bo", Some("a/b@c#?")),
            ("postgres://[::1]/d", "::1:6000", "ada", None),
            ("postgres://a:1,b:2/d", "a,b:1,2", "ada", None),
            ("postgres:///d?host=%2Frun", "/run:6000", "ada", None),
            (r"dbname = d password='it\'s so' user=bo", "db:6000", "bo", Some("it's so")),
        ] {
            let Address { config, server: found, .. } = parse(text).unwrap();
            assert_eq!(
                (&*found, config.get_user(), config.get_dbname()),
                (server, Some(user), Some("d"))
            );
            assert_eq!(config.get_password(), password.map(str::as_bytes), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_refused_without_repeating_the_text() {
        for text in [
            "mysql://u:secret@h",
            "password=a secret",
            "postgres://u:secret/d",
            "secret=1",
            "sslmode=secret",
        ] {
            assert!(!parse(text).err().unwrap().contains("secret"), "{text}");
        }
    }
}
