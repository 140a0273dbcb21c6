//! Asks a running data plane, through its control socket.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use penstock_dataplane::Stats;
use serde::de::DeserializeOwned;

use crate::{
    http::{self, Timed},
    socket,
};

/// A data plane that is starting answers once its tables are built, so this is generous.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_ANSWER_BYTES: u64 = 64 << 20;

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("no data plane is listening on {}", .0.display())]
    NotRunning(PathBuf),
    #[error("cannot ask {}: {}", .0.display(), .1)]
    Exchange(PathBuf, io::Error),
    #[error("{} did not answer as a data plane of this version does: {}", .0.display(), .1)]
    Answer(PathBuf, String),
}

/// The counters of the data plane at `socket`.
pub fn stats(socket: &Path) -> Result<Stats, Error> {
    let answer = exchange(socket, http::STATS).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NotRunning(socket.into()),
        _ => Error::Exchange(socket.into(), error),
    })?;
    decode(&answer).map_err(|reason| Error::Answer(socket.into(), reason))
}

fn exchange(socket: &Path, resource: &str) -> io::Result<Vec<u8>> {
    let mut stream = Timed::new(socket::connect(socket, TIME_LIMIT)?, TIME_LIMIT);
    stream.write_all(
        format!("GET {resource} HTTP/1.1\r\nHost: penstock\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    let mut answer = Vec::new();
    stream.take(MOST_ANSWER_BYTES).read_to_end(&mut answer)?;
    Ok(answer)
}

fn decode<T: DeserializeOwned>(answer: &[u8]) -> Result<T, String> {
    let mut headers = [httparse::EMPTY_HEADER; http::MOST_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    match (head.parse(answer).map_err(|error| error.to_string())?, head.code) {
        (httparse::Status::Complete(head_len), Some(200)) => {
            serde_json::from_slice(&answer[head_len..]).map_err(|error| error.to_string())
        }
        (httparse::Status::Complete(_), Some(code)) => Err(format!("HTTP status {code}")),
        _ => Err("it hung up early".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_successful_answer_is_believed() {
        assert_eq!(decode(b"HTTP/1.1 200 OK\r\n\r\n[1]"), Ok([1]));
        for (answer, wanted) in [
            ("", "it hung up early"),
            ("HTTP/1.1 404 Not Found\r\n\r\n[1]", "HTTP status 404"),
            ("HTTP/1.1 200 OK\r\n\r\n[1", "EOF while parsing"),
            ("SSH-2.0\r\n", "invalid HTTP version"),
        ] {
            let reason = decode::<[u8; 1]>(answer.as_bytes()).unwrap_err();
            assert!(reason.starts_with(wanted), "{reason}");
        }
    }
}
