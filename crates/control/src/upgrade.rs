//! A connection that begins as an HTTP request, and then carries another protocol both ways.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Write},
    net::{Shutdown, TcpStream},
    os::fd::AsFd,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use penstock_runtime::wait_readable;
use rustls::{ServerConnection, StreamOwned};

use crate::{api::Refusal, client::Stream, server::Listener};

const MOST_STRANGERS: usize = 64;
const MOST_HEAD_BYTES: usize = 16 << 10;
const HEAD_TIME: Duration = Duration::from_secs(10);
pub(crate) const SWITCHING: &str = "HTTP/1.1 101 ";

/// Reads up to the empty line, and not a byte of what follows.
pub(crate) fn read_head(stream: &mut dyn Stream) -> io::Result<Vec<u8>> {
    let (mut head, start) = (Vec::new(), Instant::now());
    while !head.ends_with(b"\r\n\r\n") {
        if head.len() >= MOST_HEAD_BYTES || start.elapsed() > HEAD_TIME {
            return Err(io::Error::new(ErrorKind::InvalidData, "its head is too long or too slow"));
        }
        stream.read_exact(std::slice::from_mut(head.push_mut(0)))?;
    }
    Ok(head)
}

/// What a listener offers.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Offer<'a> {
    pub path: &'a str,
    pub protocol: &'a str,
    /// What each read and write may take.
    pub patience: Duration,
}

/// A connection that is cut off when this is dropped, unless it has been answered by then.
struct Stranger {
    since: Instant,
    held: Arc<Mutex<Option<TcpStream>>>,
}

impl Drop for Stranger {
    fn drop(&mut self) {
        let _ = self.held.lock().map(|held| held.as_ref().map(|stream| stream.shutdown(Shutdown::Both)));
    }
}

impl Listener {
    /// Until `stop`, hands to `serve` each connection that has the token and asks for `offer`, on a thread
    /// of its own.
    pub fn serve_upgrades(&self, offer: Offer, stop: &AtomicBool, serve: impl Fn(Box<dyn Stream>) + Sync) {
        let (mut strangers, serve) = (VecDeque::<Stranger>::new(), &serve);
        thread::scope(|scope| {
            while !stop.load(Relaxed) {
                let is_due =
                    wait_readable(&[self.listener.as_fd()], Some(Duration::from_millis(100))).is_some();
                // The oldest gives way, so that idle connections cannot keep a controller out.
                while strangers.len() >= MOST_STRANGERS
                    || strangers.front().is_some_and(|oldest| oldest.since.elapsed() > HEAD_TIME)
                {
                    strangers.pop_front();
                }
                let Some(Ok((stream, _))) = is_due.then(|| self.listener.accept()) else { continue };
                let Ok(copy) = stream.try_clone() else { continue };
                let held = Arc::new(Mutex::new(Some(copy)));
                strangers.push_back(Stranger { since: Instant::now(), held: held.clone() });
                let converse = move || {
                    let admitted = self.admit(stream, offer);
                    drop(held.lock().map(|mut copy| copy.take()));
                    let _ = admitted.map(serve);
                };
                let _ = thread::Builder::new().spawn_scoped(scope, converse);
            }
            strangers.clear();
        });
    }

    fn admit(
        &self,
        stream: TcpStream,
        Offer { path, protocol, patience }: Offer,
    ) -> io::Result<Box<dyn Stream>> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(patience))?;
        stream.set_write_timeout(Some(patience))?;
        let mut stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => {
                let connection = ServerConnection::new(tls.config().clone()).map_err(io::Error::other)?;
                Box::new(StreamOwned::new(connection, stream))
            }
            None => Box::new(stream),
        };
        let (head, mut headers) = (read_head(&mut *stream)?, [httparse::EMPTY_HEADER; 64]);
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(io::Error::other)?;
        let field =
            |name| request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value);
        let refusal =
            if !self.token.as_ref().zip(field("authorization")).is_some_and(|(token, it)| token.is_in(it)) {
                Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong")
            } else if request.path != Some(path) || field("upgrade") != Some(protocol.as_bytes()) {
                Refusal::new(StatusCode::NOT_FOUND, format!("only {protocol} is spoken here, at {path}"))
            } else {
                write!(
                    stream,
                    "{SWITCHING}Switching Protocols\r\nConnection: upgrade\r\nUpgrade: {protocol}\r\n\r\n"
                )?;
                return stream.flush().map(|()| stream);
            };
        let body = serde_json::to_string(&refusal)?;
        let head = format!("HTTP/1.1 {}\r\nContent-Type: application/json", refusal.status);
        write!(stream, "{head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())?;
        stream.flush().and(Err(ErrorKind::PermissionDenied.into()))
    }
}
