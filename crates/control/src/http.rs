//! The little of HTTP/1.1 that both ends need: one exchange on each connection, within limits.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

/// Where the counters are.
pub const STATS: &str = "/v1/stats";
/// The most header fields in a message.
pub const MOST_HEADERS: usize = 64;

/// A connection whose reads and writes together must end in time, however a peer spaces its bytes.
pub struct Timed {
    stream: UnixStream,
    deadline: Instant,
}

impl Timed {
    pub fn new(stream: UnixStream, limit: Duration) -> Self {
        Self { stream, deadline: Instant::now() + limit }
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

/// Linux reports a socket's time-out as `EAGAIN`.
pub fn name_time_out(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

impl Read for Timed {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.time_left()?))?;
        self.stream.read(bytes).map_err(name_time_out)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.time_left()?))?;
        self.stream.write(bytes).map_err(name_time_out)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
