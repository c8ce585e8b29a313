//! Stands between joinflow and a server, and can hold a connection still after any one of its requests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

pub struct Relay {
    pub url: String,
    /// This many more requests pass. The server gets the last of them, and its answer is dropped.
    countdown: Arc<AtomicI64>,
}

impl Relay {
    pub fn start(socket: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!(
            "postgres://joinflow@{}/postgres?sslmode=disable",
            listener.local_addr().unwrap()
        );
        let countdown = Arc::new(AtomicI64::new(i64::MAX));
        let shared = countdown.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (socket, countdown) = (socket.clone(), shared.clone());
                thread::spawn(move || relay(client, UnixStream::connect(socket)?, &countdown));
            }
        });
        Self { url, countdown }
    }

    pub fn hold_after(&self, requests: i64) {
        self.countdown.store(requests, SeqCst);
    }

    pub fn is_holding(&self) -> bool {
        self.countdown.load(SeqCst) <= 0
    }
}

fn relay(client: TcpStream, server: UnixStream, countdown: &AtomicI64) -> io::Result<()> {
    let is_held = AtomicBool::new(false);
    client.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = pass(&server, &client, || !is_held.load(SeqCst));
            client.shutdown(Shutdown::Both)
        });
        _ = pass(&client, &server, || {
            !is_held.load(SeqCst) && !is_held.swap(countdown.fetch_sub(1, SeqCst) == 1, SeqCst)
        });
        server.shutdown(Shutdown::Write)
    })
}

fn pass(mut from: impl Read, mut to: impl Write, may_pass: impl Fn() -> bool) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let len @ 1.. = from.read(&mut buffer)? {
        if may_pass() {
            to.write_all(&buffer[..len])?;
        }
    }
    Ok(())
}
