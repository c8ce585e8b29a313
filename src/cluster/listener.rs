//! Listens at this process's address. Each caller gets a thread, so that a stray one holds up nobody.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::TICK;
use super::handshake::{Credentials, Refusal};
use crate::error::{IoContext, Result};
use crate::storage::{locked, spawn};

/// This many handshakes may be under way, beyond one for each process.
const MAX_HANDSHAKES: usize = 64;

/// Takes the connections of followers.
pub trait Membership: Send + Sync {
    fn is_present(&self, process: usize) -> bool;
    fn receive(&self, process: usize, stream: TcpStream);
}

/// An incoming link has its generation, the calling process and the stream.
type IncomingLink = (u64, usize, TcpStream);

pub struct Listener {
    pub credentials: Credentials,
    address: SocketAddr,
    is_shut: Arc<AtomicBool>,
    /// This channel closes when the address is free again.
    listening: Mutex<mpsc::Receiver<()>>,
    links: Mutex<mpsc::Receiver<IncomingLink>>,
}

struct Acceptor {
    credentials: Credentials,
    membership: Option<Arc<dyn Membership>>,
    links: mpsc::Sender<IncomingLink>,
}

impl Listener {
    pub fn open(credentials: Credentials, membership: Option<Arc<dyn Membership>>) -> Result<Self> {
        let own = credentials.cluster.peers()[credentials.cluster.process()].clone();
        let socket = TcpListener::bind(&own).context("listen at", Path::new(&own))?;
        let address = socket.local_addr().context("listen at", Path::new(&own))?;
        let ((links, arrived), (listens, listening)) = (mpsc::channel(), mpsc::channel());
        let acceptor = Arc::new(Acceptor { credentials: credentials.clone(), membership, links });
        let is_shut = Arc::new(AtomicBool::new(false));
        let must_end = is_shut.clone();
        spawn("listener", move || {
            acceptor.serve(socket, &must_end);
            drop(listens);
        })?;
        Ok(Self {
            credentials,
            address,
            is_shut,
            listening: listening.into(),
            links: arrived.into(),
        })
    }

    /// Waits a moment for a link of this generation. Those of any other are dropped.
    pub fn next_link(&self, wanted: u64) -> Option<(usize, TcpStream)> {
        let (generation, from, stream) = locked(&self.links).recv_timeout(TICK).ok()?;
        (generation == wanted).then_some((from, stream))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_shut.store(true, Relaxed);
        if self.address.ip().is_unspecified() {
            let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            self.address.set_ip(if self.address.is_ipv4() { v4 } else { v6 });
        }
        // Only a connection wakes the thread that is blocked in `accept`.
        if TcpStream::connect_timeout(&self.address, Duration::from_secs(1)).is_ok() {
            _ = locked(&self.listening).recv();
        }
    }
}

impl Acceptor {
    fn serve(self: Arc<Self>, socket: TcpListener, must_end: &AtomicBool) {
        let most = MAX_HANDSHAKES + self.credentials.cluster.peers().len();
        loop {
            match socket.accept() {
                _ if must_end.load(Relaxed) => return,
                Ok((stream, caller)) if Arc::strong_count(&self) <= most => {
                    let acceptor = self.clone();
                    _ = spawn("handshake", move || acceptor.handshake(stream, caller));
                }
                Ok(_) => {}
                // An error such as a lack of descriptors may pass, so the listener tries again.
                Err(_) => std::thread::sleep(TICK),
            }
        }
    }

    fn handshake(&self, stream: TcpStream, caller: SocketAddr) {
        let is_present = |process| self.membership.as_ref().is_none_or(|it| it.is_present(process));
        let answered = self.credentials.answer(stream, |hello| match hello.generation {
            None if is_present(hello.from) => {
                Err(Refusal::NotNow(format!("it has another process {} already", hello.from)))
            }
            _ => Ok(()),
        });
        match answered {
            Ok((hello, stream)) => match hello.generation {
                Some(generation) => _ = self.links.send((generation, hello.from, stream)),
                None => _ = self.membership.as_ref().map(|it| it.receive(hello.from, stream)),
            },
            Err(Refusal::Refused(reason)) => tracing::warn!("refused {caller}: {reason}"),
            // A health check hangs up in this way, so it earns no warning.
            Err(Refusal::NotNow(reason)) => tracing::debug!("turned {caller} away: {reason}"),
        }
    }
}
