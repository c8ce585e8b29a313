//! The connection between the leader and a follower. It has threads of its own, so its heartbeat goes on
//! however busy the process is, and stops only when the process or the network does.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::SILENCE_LIMIT;
use crate::data::codec;
use crate::error::{IoContext, Result};
use crate::storage::{locked, spawn};

const HEARTBEAT: Duration = Duration::from_secs(1);

pub fn write_frame(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&[&(bytes.len() as u64).to_le_bytes(), bytes].concat())
}

pub fn read_frame(input: &mut impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut len = [0; 8];
    input.read_exact(&mut len)?;
    let len = Some(u64::from_le_bytes(len)).filter(|&len| len <= most);
    let mut bytes = vec![0; len.ok_or(ErrorKind::InvalidData)? as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

pub struct ControlConnection {
    stream: TcpStream,
    writing: Mutex<()>,
    loss: OnceLock<String>,
}

impl ControlConnection {
    /// `take` gets each message, and `None` once the connection is lost.
    pub fn open<T: DeserializeOwned>(
        stream: TcpStream,
        mut take: impl FnMut(Option<T>) + Send + 'static,
    ) -> Result<Arc<Self>> {
        stream
            .set_read_timeout(Some(SILENCE_LIMIT))
            .context("set up", Path::new("a connection"))?;
        let connection =
            Arc::new(Self { stream, writing: Mutex::default(), loss: OnceLock::new() });
        let (beating, listening) = (Arc::downgrade(&connection), connection.clone());
        spawn("heartbeat", move || {
            while beating.upgrade().is_some_and(|connection| connection.write(&[])) {
                std::thread::sleep(HEARTBEAT);
            }
        })?;
        spawn("connection", move || {
            let Err(error) = listening.listen(&mut take);
            listening.close(match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                    format!("has been silent for {} s", SILENCE_LIMIT.as_secs())
                }
                _ => "has gone".into(),
            });
            take(None);
        })?;
        Ok(connection)
    }

    fn listen<T: DeserializeOwned>(
        &self,
        take: &mut impl FnMut(Option<T>),
    ) -> io::Result<std::convert::Infallible> {
        let mut input = BufReader::new(&self.stream);
        loop {
            // An empty frame is a heartbeat.
            if let frame @ [_, ..] = &read_frame(&mut input, u32::MAX.into())?[..] {
                take(Some(codec::decode(&mut &frame[..]).map_err(io::Error::other)?));
            }
        }
    }

    /// A failed send is not reported here. It shows as a loss, once all that the other end sent has
    /// been read.
    pub fn send(&self, message: &impl Serialize) {
        self.write(&codec::encode(message));
    }

    fn write(&self, bytes: &[u8]) -> bool {
        let _turn = locked(&self.writing);
        write_frame(&mut &self.stream, bytes).is_ok()
    }

    /// Describes what became of the other end, if the connection is lost.
    pub fn loss(&self) -> Option<&str> {
        self.loss.get().map(String::as_str)
    }

    /// Closing also ends any read or write that is waiting.
    pub fn close(&self, loss: String) {
        _ = self.loss.set(loss);
        _ = self.stream.shutdown(Shutdown::Both);
    }
}
