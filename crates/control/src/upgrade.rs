//! A connection that begins as an HTTP request, and then carries another protocol both ways.

use std::{
    io::{self, ErrorKind, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use penstock_runtime::wait_readable;
use rustls::{ServerConnection, StreamOwned};

use crate::{api::Refusal, client::Stream, server::Listener};

const MOST_CLIENTS: usize = 64;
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

impl Listener {
    /// Until `stop`, hands to `serve` each connection that has the token and asks for `offer`, on a thread
    /// of its own.
    pub fn serve_upgrades(&self, offer: Offer, stop: &AtomicBool, serve: impl Fn(Box<dyn Stream>) + Sync) {
        let (clients, serve) = (&AtomicUsize::new(0), &serve);
        thread::scope(|scope| {
            while !stop.load(Relaxed) {
                let socket = std::os::fd::AsFd::as_fd(&self.listener);
                let accepted = wait_readable(&[socket], Some(Duration::from_millis(100)))
                    .map(|_| self.listener.accept());
                let Some(Ok((stream, _))) = accepted.filter(|_| clients.load(Relaxed) < MOST_CLIENTS) else {
                    continue;
                };
                let converse = move || {
                    clients.fetch_add(1, Relaxed);
                    let _ = self.admit(stream, offer).map(serve);
                    clients.fetch_sub(1, Relaxed);
                };
                let _ = thread::Builder::new().spawn_scoped(scope, converse);
            }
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
