//! Asks a running data plane, and waits for the answer.

mod answer;
mod place;

use std::{
    io::{self, ErrorKind, Read, Write},
    path::Path,
    time::Duration,
};

pub use answer::Answer;
pub use axum::http::Method;
use penstock_dataplane::Stats;
pub use place::{Place, Stream};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::{self, Refusal},
    token::Token,
    upgrade,
};

/// A data plane that is starting answers once its tables are built, so this is generous.
const PATIENCE: Duration = Duration::from_secs(60);

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("no data plane is listening on {0}")]
    NotRunning(String),
    #[error("cannot ask {0}: {1}")]
    Exchange(String, io::Error),
    #[error("{0} did not answer as a data plane of this version does: {1}")]
    Answer(String, String),
    #[error("{0}")]
    Refused(Refusal),
}

/// The counters of the data plane at `socket`.
pub fn stats(socket: &Path) -> Result<Stats, Error> {
    Client::new(Place::Socket(socket.into()), None).stats()
}

/// Makes a connection for each request.
#[derive(Clone)]
pub struct Client {
    place: Place,
    token: Option<Token>,
    patience: Option<Duration>,
}

impl Client {
    /// Nothing is connected yet.
    pub fn new(place: Place, token: Option<Token>) -> Self {
        Self { place, token, patience: Some(PATIENCE) }
    }

    /// Has it wait for ever: for a stream that may be silent, or a change whose outcome must be known.
    pub fn patient(self) -> Self {
        Self { patience: None, ..self }
    }

    /// The counters.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.get(api::stats::PATH, &())?.json()
    }

    /// Reads `path`. The fields of `query`, which may be `()`, go in the query string.
    pub fn get(&self, path: &str, query: &impl Serialize) -> Result<Answer, Error> {
        self.send(Method::GET, path, query, None)
    }

    /// Sends `body` as JSON.
    pub fn post(&self, path: &str, body: &impl Serialize) -> Result<Answer, Error> {
        let body = serde_json::to_vec(body).map_err(|error| self.failed(error.into()))?;
        self.send(Method::POST, path, &(), Some(("application/json", &body)))
    }

    /// Any request. `body` comes with its media type.
    pub fn send(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
        body: Option<(&str, &[u8])>,
    ) -> Result<Answer, Error> {
        let query =
            serde_urlencoded::to_string(query).map_err(|error| self.failed(io::Error::other(error)))?;
        let mut head = self.head(&method, &format!("{path}?{query}"));
        if let Some((media_type, bytes)) = body {
            head += &format!("Content-Type: {media_type}\r\nContent-Length: {}\r\n", bytes.len());
        }
        head += "Connection: close\r\n\r\n";
        let mut stream = self.connect(self.patience)?;
        let parts = [head.as_bytes(), body.unwrap_or_default().1];
        let sent = parts.iter().try_for_each(|part| stream.write_all(part)).and_then(|()| stream.flush());
        // A server that refuses does not read on, so its answer says more than the failed write.
        match (Answer::receive(stream, self.place.to_string()), sent) {
            (Err(Error::Exchange(..)), Err(error)) => Err(self.failed(error)),
            (answer, _) => answer,
        }
    }

    /// A connection that has changed from HTTP to `protocol`. Each read waits for at most `patience`.
    pub fn upgrade(&self, path: &str, protocol: &str, patience: Duration) -> Result<Box<dyn Stream>, Error> {
        let head =
            format!("{}Connection: upgrade\r\nUpgrade: {protocol}\r\n\r\n", self.head(&Method::GET, path));
        let mut stream = self.connect(Some(patience))?;
        let sent = stream.write_all(head.as_bytes()).and_then(|()| stream.flush());
        let head =
            sent.and_then(|()| upgrade::read_head(&mut *stream)).map_err(|error| self.failed(error))?;
        if head.starts_with(upgrade::SWITCHING.as_bytes()) {
            return Ok(stream);
        }
        Answer::receive(Box::new(io::Cursor::new(head).chain(stream)), self.place.to_string())?;
        Err(Error::Answer(self.place.to_string(), format!("it does not speak {protocol}")))
    }

    fn head(&self, method: &Method, target: &str) -> String {
        let authorization =
            self.token.iter().map(|token| format!("Authorization: {}\r\n", token.authorization()));
        format!(
            "{method} {target} HTTP/1.1\r\nHost: {}\r\n{}",
            self.place.host(),
            String::from_iter(authorization)
        )
    }

    fn connect(&self, patience: Option<Duration>) -> Result<Box<dyn Stream>, Error> {
        self.place.connect(patience).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NotRunning(self.place.to_string()),
            _ => self.failed(error),
        })
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::Exchange(self.place.to_string(), name_time_out(error))
    }
}

/// Linux reports a socket's time-out as `EAGAIN`.
fn name_time_out(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

fn decode<T: DeserializeOwned>(bytes: &[u8], from: &str) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| Error::Answer(from.into(), error.to_string()))
}
