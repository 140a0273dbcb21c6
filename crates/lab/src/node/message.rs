//! What the controller and a node say to each other. Both must be of one version.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    time::Duration,
};

use penstock_control::client::Stream;
use penstock_traffic::Trial;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::devices::{Errand, Failure};

/// After so long without a word, the other side is taken to be gone.
pub const SILENCE: Duration = Duration::from_secs(10);
/// The longest that either side waits before it says something.
pub const BEAT: Duration = Duration::from_millis(250);
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const MOST_LINE_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Has a number that tells the controller from others, and gives a [`Greeting`].
    Hello(u64),
    /// Opens the generator's ports.
    Generate(Part),
    /// Starts the device of that name as that member of the network, and gives a [`Started`].
    Forward(Part, String, usize),
    /// Fails if the device has ended.
    Check,
    /// Asks again for the outcome of the last request.
    Wait,
    /// Gives the first port that has no link, and the frames that the rings hold.
    Links,
    /// Gives the report, and some frames with their ports.
    Flood(Duration),
    Paced(Trial),
    Transact(f64, Duration),
    Settle(Duration, Duration),
    GetReady(Errand),
    RunErrand,
    /// It is answered once the ports are closed.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Working,
    Done(Result<serde_json::Value, Failure>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub version: String,
    /// The same for all nodes that share processors.
    pub machine: String,
    /// A CPU of each core that it may use, best first.
    pub cores: Vec<usize>,
}

/// One node's part in a contest.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub workload: String,
    pub scale: u32,
    pub size: String,
    pub is_paired: bool,
    /// As the topology lists them.
    pub ports: Vec<String>,
    /// The busy ones.
    pub cpus: Vec<usize>,
    pub spare_cpu: usize,
    pub shares_cpu: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Started {
    pub configuration: String,
    pub setup: String,
    pub handicaps: Vec<String>,
}

/// A stream of messages, whose reads time out.
pub(super) struct Line(BufReader<Box<dyn Stream>>);

impl Line {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn say(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line).and_then(|()| self.0.get_mut().flush())
    }

    pub fn hear<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        match self.0.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut line) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(io::Error::other(format!("it was silent for {SILENCE:?}")))
            }
            Err(error) if !matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                Err(error)
            }
            _ if !line.ends_with(b"\n") => Err(io::Error::other("it hung up")),
            _ => serde_json::from_slice(&line).map_err(|_| {
                let begun = String::from_utf8_lossy(&line[..line.len().min(80)]);
                io::Error::other(format!("it does not speak as penstock {VERSION} does: {}", begun.trim()))
            }),
        }
    }
}
