//! Stands between joinflow and the S3 server on loopback, and does to each request what a test says.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    /// With a status and an error's code.
    Refuse(u16, &'static str),
    LoseRequest,
    /// The server has acted on it.
    LoseAnswer,
    CutAnswer,
    /// As a server would that does not know conditional writes.
    IgnoreConditions,
    /// As a server would that knows conditional deletes, which MinIO does not: the object's ETag is no
    /// longer the one in `If-Match`.
    FailCondition,
    /// Puts this XML into the answer to a listing.
    AddToListing(&'static str),
}

/// `decide` gets a request's first line, and may take its time. Gives the address to use.
pub fn start(server: &str, decide: impl Fn(&str) -> Fate + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, server, decide) =
        (listener.local_addr().unwrap(), server.to_owned(), Arc::new(decide));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, decide) = (server.clone(), decide.clone());
            std::thread::spawn(move || relay(client, &server, &*decide));
        }
    });
    address.to_string()
}

/// One request, after which the connection is closed.
fn relay(mut client: TcpStream, server: &str, decide: &dyn Fn(&str) -> Fate) -> io::Result<()> {
    let (mut input, mut head) = (BufReader::new(&client), String::new());
    while input.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    input.read_exact(&mut body)?;
    let Some(request) = head.lines().next() else { return Ok(()) };
    let fate = decide(request);
    let answer = |status: u16, headers: &str, text: &str| {
        format!(
            "HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{text}",
            text.len()
        )
    };
    match fate {
        Fate::LoseRequest => return Ok(()),
        // As S3 does when a signature is wrong, it repeats the request.
        Fate::Refuse(status, code) => {
            let text = format!("<Error><Code>{code}</Code><Request>{head}</Request></Error>");
            return client.write_all(answer(status, "", &text).as_bytes());
        }
        Fate::FailCondition if head.contains("if-match: \"") => {
            let text = "<Error><Code>PreconditionFailed</Code></Error>";
            return client.write_all(answer(412, "", text).as_bytes());
        }
        _ => {}
    }
    let (mut upstream, mut bytes) = (TcpStream::connect(server)?, Vec::new());
    upstream.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.trim_end()).as_bytes())?;
    upstream.write_all(&body)?;
    upstream.read_to_end(&mut bytes)?;
    match fate {
        Fate::LoseAnswer => Ok(()),
        Fate::CutAnswer => client.write_all(&bytes[..bytes.len().saturating_sub(5)]),
        Fate::IgnoreConditions if bytes.starts_with(b"HTTP/1.1 412") => {
            client.write_all(answer(200, "etag: \"1\"\r\n", "").as_bytes())
        }
        Fate::AddToListing(entries) => {
            let (text, end) = (String::from_utf8_lossy(&bytes), "</ListBucketResult>");
            let listing = &text[text.find("<?xml").unwrap()..text.find(end).unwrap()];
            client.write_all(answer(200, "", &format!("{listing}{entries}{end}")).as_bytes())
        }
        _ => client.write_all(&bytes),
    }
}
