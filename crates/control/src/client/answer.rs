//! An HTTP response, read as it comes.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use axum::http::StatusCode;
use serde::de::DeserializeOwned;

use super::{Error, decode, name_time_out};
use crate::api::Refusal;

const MOST_HEAD_BYTES: u64 = 16 << 10;
const MOST_HEADERS: usize = 64;
/// For what is held whole: a document, or one line of a stream.
const MOST_DOCUMENT_BYTES: u64 = 1 << 30;

/// The body of a successful answer. Reading fails if it is cut short, and dropping it hangs up.
pub struct Answer {
    stream: BufReader<Box<dyn Read + Send>>,
    from: String,
    /// Of the body, or of its present chunk.
    bytes_left: u64,
    has_more_chunks: bool,
}

impl Answer {
    pub(super) fn receive(stream: Box<dyn Read + Send>, from: String) -> Result<Self, Error> {
        let stream = BufReader::with_capacity(64 << 10, stream);
        let mut answer = Self { stream, from, bytes_left: 0, has_more_chunks: false };
        let status = answer.read_head().map_err(|error| answer.failed(error))?;
        if status.is_success() {
            return Ok(answer);
        }
        let unknown = Error::Answer(answer.from.clone(), format!("HTTP status {status}"));
        Err(answer.json().map_or(unknown, |refusal| Error::Refused(Refusal { status, ..refusal })))
    }

    /// All of it.
    pub fn whole(&mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.take(MOST_DOCUMENT_BYTES).read_to_end(&mut bytes).map_err(|error| self.failed(error))?;
        Ok(bytes)
    }

    /// All of it, as one JSON document.
    pub fn json<T: DeserializeOwned>(mut self) -> Result<T, Error> {
        decode(&self.whole()?, &self.from)
    }

    /// The next line of a stream of JSON, as soon as it has come; `None` at the end.
    pub fn next_line<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        let mut line = Vec::new();
        self.take(MOST_DOCUMENT_BYTES).read_until(b'\n', &mut line).map_err(|error| self.failed(error))?;
        (!line.is_empty()).then(|| decode(&line, &self.from)).transpose()
    }

    /// Says whose answer `error` came of reading.
    pub fn failed(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::InvalidData => Error::Answer(self.from.clone(), error.to_string()),
            _ => Error::Exchange(self.from.clone(), name_time_out(error)),
        }
    }

    fn read_head(&mut self) -> io::Result<StatusCode> {
        let mut bytes = Vec::new();
        loop {
            self.read_framing(&mut bytes)?;
            let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut head = httparse::Response::new(&mut headers);
            if head.parse(&bytes).map_err(invalid)?.is_partial() {
                continue;
            }
            let field = |name| head.headers.iter().find(|found| found.name.eq_ignore_ascii_case(name));
            self.has_more_chunks = field("transfer-encoding").is_some();
            if let Some(length) = field("content-length") {
                self.bytes_left = String::from_utf8_lossy(length.value).parse().map_err(invalid)?;
            }
            return StatusCode::from_u16(head.code.unwrap_or_default()).map_err(invalid);
        }
    }

    /// Adds a line that is not part of the body to `bytes`.
    fn read_framing(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let room = MOST_HEAD_BYTES - bytes.len() as u64;
        match self.stream.by_ref().take(room).read_until(b'\n', bytes)? {
            0 if room == 0 => Err(invalid("its head is too long")),
            0 => Err(hung_up()),
            _ => Ok(()),
        }
    }

    fn begin_chunk(&mut self) -> io::Result<()> {
        let mut line = Vec::new();
        // An empty line ends the chunk before.
        while line.trim_ascii().is_empty() {
            self.read_framing(&mut line)?;
        }
        let size = httparse::parse_chunk_size(line.trim_ascii_start());
        let httparse::Status::Complete((_, size)) = size.map_err(invalid)? else { return Err(hung_up()) };
        (self.bytes_left, self.has_more_chunks) = (size, size > 0);
        Ok(())
    }
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.to_string())
}

fn hung_up() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it hung up early")
}

impl BufRead for Answer {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes_left == 0 && self.has_more_chunks {
            self.begin_chunk()?;
        }
        if self.bytes_left == 0 {
            return Ok(&[]);
        }
        match self.stream.fill_buf()? {
            [] => Err(hung_up()),
            bytes => Ok(&bytes[..self.bytes_left.min(bytes.len() as u64) as usize]),
        }
    }

    fn consume(&mut self, len: usize) {
        self.bytes_left -= len as u64;
        self.stream.consume(len);
    }
}

impl Read for Answer {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(bytes)?;
        self.consume(len);
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(answer: &'static str) -> Result<[u8; 1], String> {
        Answer::receive(Box::new(answer.as_bytes()), "it".into())
            .and_then(Answer::json)
            .map_err(|e| e.to_string())
    }

    #[test]
    fn only_a_whole_successful_answer_is_believed() {
        assert_eq!(read("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n[1]"), Ok([1]));
        assert_eq!(
            read("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n2\r\n1]\r\n0\r\n\r\n"),
            Ok([1])
        );
        for (answer, wanted) in [
            ("", "it hung up early"),
            ("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n[1]", "it hung up early"),
            ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n[1]\r\n", "it hung up early"),
            ("HTTP/1.1 404 Not Found\r\nContent-Length: 3\r\n\r\n[1]", "HTTP status 404 Not Found"),
            ("HTTP/1.1 400 Bad\r\nContent-Length: 14\r\n\r\n{\"error\":\"no\"}", "no"),
            ("SSH-2.0\r\n", "invalid HTTP version"),
        ] {
            let reason = read(answer).unwrap_err();
            assert!(reason.ends_with(wanted), "{reason}");
        }
    }
}
