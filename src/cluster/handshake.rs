//! Each end of a connection proves that it has the secret, without sending it, and they compare
//! their settings.
//!
//! Both send a random challenge. Each then sends a message with its HMAC, which covers both challenges
//! and its own role, so that no proof can be replayed or reflected.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::connection::{read_frame, write_frame};
use crate::format::Limits;
use crate::job::{Cluster, Job};
use crate::plan::Mode;

const MAGIC: &[u8; 16] = b"joinflow cluster";
/// The whole handshake must finish within this time.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_BYTES: u64 = 4 << 10;
const NONCE_BYTES: usize = 32;
const PROOF_BYTES: usize = 32;

/// The processes of a cluster must agree on these settings. Each is a name for messages, and a
/// value.
#[derive(Clone, Serialize, Deserialize)]
struct SharedSettings(Vec<(String, String)>);

impl SharedSettings {
    fn of(job: &Job, mode: Mode) -> Self {
        let digest = Sha256::digest(&job.graph.document.text);
        let digest: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let (settings, command) = (&job.settings, if mode == Mode::Run { "run" } else { "watch" });
        let Limits { record_bytes, columns, nesting, .. } = settings.limits;
        let shared = [
            ("version", env!("CARGO_PKG_VERSION").to_owned()),
            ("command", command.to_owned()),
            ("topology", digest),
            ("number of --peers", settings.processes().to_string()),
            ("number of --workers", settings.workers.to_string()),
            ("--max-record", record_bytes.to_string()),
            ("--max-columns", columns.to_string()),
            ("--max-nesting", nesting.to_string()),
            ("--max-pairs", settings.max_pairs.to_string()),
        ];
        Self(shared.map(|(name, value)| (name.to_owned(), value)).into())
    }
}

/// The greeting is JSON, so that every version can read it.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// Every version must find the settings under one name, to tell that the versions differ.
    #[serde(rename = "terms")]
    settings: SharedSettings,
    pub from: usize,
    to: usize,
    /// A control connection to the leader belongs to no generation.
    pub generation: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Refusal {
    /// The refusal is temporary, so a later try may succeed.
    NotNow(String),
    /// No try will succeed until one of the two processes is set up differently.
    Refused(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::NotNow(match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => "it does not answer".into(),
            ErrorKind::UnexpectedEof => "it hung up".into(),
            _ => error.to_string(),
        })
    }
}

#[derive(Clone)]
pub struct Credentials {
    pub cluster: Cluster,
    settings: SharedSettings,
}

impl Credentials {
    pub fn new(job: &Job, cluster: &Cluster, mode: Mode) -> Self {
        Self { cluster: cluster.clone(), settings: SharedSettings::of(job, mode) }
    }

    pub fn dial(&self, to: usize, generation: Option<u64>) -> Result<TcpStream, Refusal> {
        let mut connected = Err(io::Error::other("its name has no address"));
        for address in self.cluster.peers()[to].to_socket_addrs()? {
            connected =
                connected.or_else(|_| TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT));
        }
        let mut exchange = Handshake::begin(connected?, &self.cluster.secret, true)?;
        exchange.send(&Hello {
            settings: self.settings.clone(),
            from: self.cluster.process(),
            to,
            generation,
        })?;
        exchange.receive::<Result<(), Refusal>>()??;
        Ok(exchange.end()?)
    }

    /// `admit` may still turn away a caller whose secret and settings are right.
    pub fn answer(
        &self,
        stream: TcpStream,
        admit: impl FnOnce(&Hello) -> Result<(), Refusal>,
    ) -> Result<(Hello, TcpStream), Refusal> {
        let mut exchange = Handshake::begin(stream, &self.cluster.secret, false)?;
        let received = exchange.receive::<Hello>().and_then(|hello| {
            self.compare(&hello).map_err(Refusal::Refused).and_then(|()| admit(&hello))?;
            Ok(hello)
        });
        // A caller without the secret gains nothing from this proof, since its challenges never
        // recur.
        exchange.send(&received.as_ref().map(drop))?;
        Ok((received?, exchange.end()?))
    }

    fn compare(&self, Hello { settings, from, to, .. }: &Hello) -> Result<(), String> {
        let (own, mut pairs) = (self.cluster.process(), self.settings.0.iter().zip(&settings.0));
        if let Some(((name, ours), (_, theirs))) = pairs.find(|(ours, theirs)| ours != theirs) {
            return Err(format!(
                "the {name} differs: {ours} in process {own}, {theirs} in process {from}; start all alike"
            ));
        }
        if *to != own || !(own + 1..self.cluster.peers().len()).contains(from) {
            return Err(format!(
                "process {from} took process {own} for process {to}; give --peers in one order"
            ));
        }
        Ok(())
    }
}

struct Handshake {
    stream: TcpStream,
    until: Instant,
    is_dialler: bool,
    /// The HMAC has been fed both challenges.
    mac: Hmac<Sha256>,
}

impl Handshake {
    fn begin(stream: TcpStream, secret: &str, is_dialler: bool) -> Result<Self, Refusal> {
        stream.set_nodelay(true)?;
        let mac = Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
        let mut exchange =
            Self { stream, until: Instant::now() + HANDSHAKE_TIMEOUT, is_dialler, mac };
        let (mut own, mut magic, mut other) =
            ([0; NONCE_BYTES], [0; MAGIC.len()], [0; NONCE_BYTES]);
        getrandom::fill(&mut own).map_err(io::Error::other)?;
        exchange.stream.write_all(&[&MAGIC[..], &own].concat())?;
        exchange.read_exact(&mut magic)?;
        if magic != *MAGIC {
            return Err(Refusal::Refused("the other end is not a joinflow cluster".into()));
        }
        exchange.read_exact(&mut other)?;
        exchange.mac.update(&if is_dialler { [own, other] } else { [other, own] }.concat());
        Ok(exchange)
    }

    fn mac(&self, by_dialler: bool, message: &[u8]) -> Hmac<Sha256> {
        self.mac.clone().chain_update([u8::from(by_dialler)]).chain_update(message)
    }

    fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let message = serde_json::to_vec(message)?;
        let proof = self.mac(self.is_dialler, &message).finalize().into_bytes();
        write_frame(&mut self.stream, &[&proof[..], &message].concat())
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        let frame = read_frame(self, MOST_BYTES)?;
        let (proof, message) = frame.split_at(PROOF_BYTES.min(frame.len()));
        if self.mac(!self.is_dialler, message).verify_slice(proof).is_err() {
            let reason = "the secret differs; set JOINFLOW_CLUSTER_SECRET alike for every process";
            return Err(Refusal::Refused(reason.into()));
        }
        let other_version = |_| Refusal::Refused("the version differs; start all alike".into());
        serde_json::from_slice(message).map_err(other_version)
    }

    fn end(self) -> io::Result<TcpStream> {
        self.stream.set_read_timeout(None).map(|()| self.stream)
    }
}

impl Read for Handshake {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        self.stream.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::job::{Settings, Topology};

    /// Returns the listener's verdict on a dialler that `change` has set up.
    fn verdict(change: impl FnOnce(&mut Credentials)) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peers = vec![listener.local_addr().unwrap().to_string(), "127.0.0.1:1".into()];
        let job = Job::new(&Topology::from_text("", ""), &Settings::default());
        let [first, mut second] = [0, 1].map(|process| {
            Credentials::new(&job, &Cluster::new(peers.clone(), process, "s").unwrap(), Mode::Run)
        });
        change(&mut second);
        let dialler = std::thread::spawn(move || second.dial(0, None).is_ok());
        let answered = first.answer(listener.accept().unwrap().0, |_| Ok(()));
        assert_eq!(answered.is_ok(), dialler.join().unwrap());
        answered.map_or_else(|(Refusal::Refused(why) | Refusal::NotNow(why))| why, |_| "ok".into())
    }

    #[test]
    fn only_the_same_secret_and_version_pass() {
        assert_eq!(verdict(|_| {}), "ok");
        assert!(verdict(|it| it.cluster.secret.push('!')).starts_with("the secret differs"));
        assert!(verdict(|it| it.settings.0[0].1 = "9".into()).starts_with("the version differs"));
    }
}
