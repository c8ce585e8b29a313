//! The connections that timely is given. It would panic on one that breaks, so a link reports that
//! elsewhere, and shows timely only whole messages and a clean end.

use std::io::{self, BufReader, Cursor, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::{SockRef, TcpKeepalive};
use timely::communication::allocator::zero_copy::stream::Stream;

use super::handshake::Refusal;
use super::listener::Listener;
use super::{SILENCE_LIMIT, TICK};
use crate::error::{Error, Result};

/// timely's header is six big-endian words. The fifth is the length of what follows, and 0 is the end.
const HEADER_BYTES: usize = 48;
const LENGTH_AT: usize = 32;

/// Returns a link to each process, and `None` for this one. A process calls those with a lower
/// index, and is called by the others.
pub fn connect(
    listener: &Listener,
    generation: u64,
    check: impl Fn() -> Result<()>,
) -> Result<Vec<Option<TcpStream>>> {
    let (cluster, start) = (&listener.credentials.cluster, Instant::now());
    let mut streams: Vec<Option<TcpStream>> = cluster.peers().iter().map(|_| None).collect();
    let own = cluster.process();
    while let Some(missing) = (0..streams.len()).find(|&at| at != own && streams[at].is_none()) {
        check()?;
        let mut reason = "it has not called".to_owned();
        if missing < own {
            match listener.credentials.dial(missing, Some(generation)) {
                Ok(stream) => streams[missing] = Some(stream),
                Err(Refusal::NotNow(why) | Refusal::Refused(why)) => {
                    reason = why;
                    std::thread::sleep(10 * TICK);
                }
            }
        } else if let Some((from, stream)) = listener.next_link(generation) {
            streams[from] = Some(stream);
        }
        // Only the caller knows why a call fails, so the other end waits longer and lets the caller
        // report it.
        if streams[missing].is_none()
            && start.elapsed() > SILENCE_LIMIT * (1 + u32::from(missing > own))
        {
            let other = cluster.name(missing);
            return Err(Error::Disrupted(format!("process {own} cannot reach {other}: {reason}")));
        }
    }
    Ok(streams)
}

pub struct Link {
    stream: BufReader<TcpStream>,
    /// timely is reading this message.
    message: Cursor<Vec<u8>>,
    has_ended: bool,
    on_break: Arc<dyn Fn() + Send + Sync>,
}

impl Link {
    pub fn new(stream: TcpStream, on_break: Arc<dyn Fn() + Send + Sync>) -> io::Result<Self> {
        // Followers have no heartbeat between them, so TCP keepalive has to notice a network
        // partition.
        let (socket, second) = (SockRef::from(&stream), Duration::from_secs(1));
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(second).with_interval(second))?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(SILENCE_LIMIT + 2 * second))?;
        let stream = BufReader::new(stream);
        Ok(Self { stream, message: Cursor::default(), has_ended: false, on_break })
    }

    /// Reads the next message. Returns false at the end, or if the message is cut off.
    fn fetch(&mut self) -> io::Result<bool> {
        let (mut header, message) = ([0; HEADER_BYTES], self.message.get_mut());
        self.stream.read_exact(&mut header)?;
        let len = u64::from_be_bytes(*header[LENGTH_AT..].first_chunk().expect("it has six words"));
        message.clear();
        message.extend_from_slice(&header);
        let read = self.stream.by_ref().take(len).read_to_end(message)?;
        Ok(len > 0 && read as u64 == len)
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.message.position() == self.message.get_ref().len() as u64 && !self.has_ended {
            if !self.fetch().unwrap_or(false) {
                (*self.message.get_mut(), self.has_ended) = (vec![0; HEADER_BYTES], true);
                (self.on_break)();
            }
            self.message.set_position(0);
        }
        self.message.read(buffer)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.stream.get_ref().write_all(bytes).is_err() {
            // The shutdown makes the reading half report the break, and keeps anything from
            // following a partial message.
            self.shutdown(Shutdown::Both)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Self::new(self.stream.get_ref().try_clone()?, self.on_break.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.stream.get_ref().set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        _ = self.stream.get_ref().shutdown(how);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::sync::mpsc;

    use timely::communication::networking::MessageHeader;

    use super::*;

    #[test]
    fn a_message_that_is_cut_off_is_reported_and_never_reaches_timely() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (channel, source, target_lower, target_upper, length, seqno) = (1, 2, 3, 4, 8, 6);
        let mut message = Vec::new();
        let header = MessageHeader { channel, source, target_lower, target_upper, length, seqno };
        header.write_to(&mut message).unwrap();
        message.extend(b"12345678");
        sender.write_all(&[&message[..], &message[..HEADER_BYTES + 3]].concat()).unwrap();
        drop(sender);

        let ((report, reports), mut seen) = (mpsc::channel(), Vec::new());
        let on_break = Arc::new(move || report.send(()).unwrap());
        Link::new(listener.accept().unwrap().0, on_break).unwrap().read_to_end(&mut seen).unwrap();
        assert_eq!(seen[..message.len()], message);
        let end = MessageHeader::try_read(&seen[message.len()..]).unwrap();
        assert_eq!((end.length, message.len() + end.required_bytes()), (0, seen.len()));
        assert_eq!(reports.try_iter().count(), 1);
    }
}
