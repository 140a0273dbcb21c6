//! Answers HTTP requests on the control socket, in JSON.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::unix::net::UnixListener,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use penstock_dataplane::Stats;
use rustix::net::{Shutdown, shutdown};

use crate::{
    http::{self, Timed},
    socket::Socket,
};

/// Each has a thread, so that a slow client keeps no other waiting.
const MOST_CLIENTS: usize = 32;
const MOST_REQUEST_BYTES: usize = 8192;
const TIME_LIMIT: Duration = Duration::from_secs(5);

type ReadStats = dyn Fn() -> Stats + Send + Sync;

/// Serves until it is dropped, and then removes the socket.
pub struct Server {
    socket: Socket,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// Starts to answer on `socket`, with what `stats` gives at the time.
    pub fn start(socket: Socket, stats: impl Fn() -> Stats + Send + Sync + 'static) -> io::Result<Self> {
        let listener = socket.listener.try_clone()?;
        let acceptor = thread::Builder::new()
            .name("control".into())
            .spawn(move || accept(&listener, Arc::new(stats)))?;
        Ok(Self { socket, acceptor: Some(acceptor) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let (Ok(()), Some(acceptor)) =
            (shutdown(&self.socket.listener, Shutdown::Both), self.acceptor.take())
        {
            let _ = acceptor.join();
        }
    }
}

fn accept(listener: &UnixListener, stats: Arc<ReadStats>) {
    for stream in listener.incoming() {
        let mut client = match stream {
            Ok(stream) => Timed::new(stream, TIME_LIMIT),
            // The listener was shut down.
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            // Descriptors or memory ran out, which may pass.
            Err(_) => {
                thread::sleep(Duration::from_millis(50));
                continue;
            }
        };
        // A client that is gone, or that cannot be given a thread, is its own loss.
        if Arc::strong_count(&stats) > MOST_CLIENTS {
            let _ = Answer::refusal("503 Service Unavailable", "too many clients at once").send(&mut client);
        } else {
            let stats = Arc::clone(&stats);
            let _ = thread::Builder::new().spawn(move || answer(&mut client, &*stats).send(&mut client));
        }
    }
}

fn answer(client: &mut impl Read, stats: &ReadStats) -> Answer {
    let (mut bytes, mut len) = ([0; MOST_REQUEST_BYTES], 0);
    while len < bytes.len() {
        len += match client.read(&mut bytes[len..]) {
            Ok(read @ 1..) => read,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            _ => return Answer::refusal("408 Request Timeout", "the request did not end"),
        };
        let mut headers = [httparse::EMPTY_HEADER; http::MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..len]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => return dispatch(&request, stats),
            Err(error) => return Answer::refusal("400 Bad Request", error),
        }
    }
    Answer::refusal("431 Request Header Fields Too Large", format!("the limit is {MOST_REQUEST_BYTES} bytes"))
}

fn dispatch(request: &httparse::Request, stats: &ReadStats) -> Answer {
    let resource = request.path.and_then(|path| path.split('?').next());
    match (request.method, resource) {
        (Some("GET"), Some(http::STATS)) => match serde_json::to_string(&stats()) {
            Ok(body) => Answer { status: "200 OK", body },
            Err(error) => Answer::refusal("500 Internal Server Error", error),
        },
        (_, Some(http::STATS)) => Answer::refusal("405 Method Not Allowed", "use GET"),
        _ => Answer::refusal("404 Not Found", format!("try GET {}", http::STATS)),
    }
}

struct Answer {
    status: &'static str,
    body: String,
}

impl Answer {
    fn refusal(status: &'static str, reason: impl ToString) -> Self {
        Self { status, body: serde_json::json!({ "error": reason.to_string() }).to_string() }
    }

    fn send(self, client: &mut impl Write) -> io::Result<()> {
        let Self { status, body } = self;
        let allow = if status.starts_with("405") { "Allow: GET\r\n" } else { "" };
        let headers = format!("{allow}Content-Type: application/json\r\nContent-Length: {}", body.len() + 1);
        client.write_all(
            format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}\n").as_bytes(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::client;

    fn sample() -> Stats {
        let text = r#"{"ports": {}, "drops": {"no-route": 3}, "created": 1, "consumed": 2, "workers": [],
                       "cycles_per_second": 1e9, "pages": "small"}"#;
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn each_request_gets_its_status() {
        let endless = format!("GET /v1/stats HTTP/1.1\r\nCookie: {}", "x".repeat(MOST_REQUEST_BYTES));
        for (request, wanted) in [
            ("GET /v1/stats?now HTTP/1.0\r\n\r\n", "200"),
            ("POST /v1/stats HTTP/1.1\r\n\r\n", "405"),
            ("GET /v2/stats HTTP/1.1\r\n\r\n", "404"),
            ("\x16\x03\x01", "400"),
            ("GET /v1/stats HTTP/1.1\r\n", "408"),
            (&endless, "431"),
        ] {
            assert_eq!(&answer(&mut request.as_bytes(), &sample).status[..3], wanted, "{request}");
        }
    }

    #[test]
    fn a_silent_client_is_timed_out() {
        let (_silent, ours) = UnixStream::pair().unwrap();
        let mut client = Timed::new(ours, Duration::from_millis(1));
        assert_eq!(answer(&mut client, &sample).status, "408 Request Timeout");
    }

    #[test]
    fn a_silent_client_keeps_neither_others_nor_the_end_waiting() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.sock");
        let server = Server::start(Socket::bind(&path).unwrap(), sample).unwrap();
        let mut silent = UnixStream::connect(&path).unwrap();
        assert_eq!(client::stats(&path).unwrap(), sample());
        drop(server);
        assert!(matches!(client::stats(&path), Err(client::Error::NotRunning(_))));
        silent.set_nonblocking(true).unwrap();
        assert_eq!(silent.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock, "it was waited for");
    }
}
