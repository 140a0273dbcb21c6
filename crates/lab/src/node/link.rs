//! The controller's line to one node, which a thread keeps alive.

use std::{
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use penstock_control::{
    client::{self, Client, Place, Stream},
    token::Token,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    PATH, PROTOCOL,
    message::{BEAT, Line, Reply, Request, SILENCE},
};
use crate::{
    devices::{Failure, Launcher, Log},
    suite::Node,
};

/// The first failure on any of a topology's nodes. It has all their links hang up, which ends a trial.
pub(super) type Alarm = Arc<OnceLock<Failure>>;

/// Dropping it has the node close its ports and end its device.
pub(crate) struct Link {
    name: String,
    requests: Option<Sender<(Request, Sender<Value>)>>,
    keeper: Option<JoinHandle<()>>,
    alarm: Alarm,
}

/// The command that leads to a node, if one does, and what that prints.
type Carrier = Option<(Child, Log)>;

struct Keeper {
    name: String,
    line: Line,
    carrier: Carrier,
    alarm: Alarm,
    stop: Arc<AtomicBool>,
}

fn spawn(mut command: Command) -> io::Result<(Box<dyn Stream>, Carrier)> {
    let ((ours, theirs), log): (_, File) = (UnixStream::pair()?, tempfile::tempfile()?);
    ours.set_read_timeout(Some(SILENCE))?;
    command.arg("node").stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    // In a group of its own, Ctrl-C does not end it before it has cleared up.
    let child = command.stderr(log.try_clone()?).process_group(0).spawn()?;
    Ok((Box::new(ours), Some((child, Log::new(log, false)))))
}

fn reach(node: &Node, penstock: &Launcher) -> Result<(Box<dyn Stream>, Carrier), String> {
    if let Some(url) = &node.url {
        let client = Client::new(Place::parse(url.as_ref())?, Token::find(node.token_file.as_deref())?);
        return match client.upgrade(PATH, PROTOCOL, SILENCE) {
            Ok(stream) => Ok((stream, None)),
            Err(client::Error::NotRunning(_)) => {
                Err("nothing listens there; start `penstock node --listen`".into())
            }
            Err(error) => Err(error.to_string()),
        };
    }
    let command = match (&node.prefix, &node.program) {
        (None, None) => penstock.command(),
        (prefix, program) => {
            let (prefix, program) =
                (prefix.as_deref().unwrap_or(""), program.as_deref().unwrap_or("penstock"));
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &format!("exec {prefix} {program} \"$@\""), "sh"]);
            shell
        }
    };
    spawn(command).map_err(|error| error.to_string())
}

impl Link {
    /// `name` is how messages speak of the node.
    pub(super) fn open(
        name: String,
        node: &Node,
        penstock: &Launcher,
        alarm: &Alarm,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self, String> {
        let (stream, carrier) =
            reach(node, penstock).map_err(|error| format!("cannot reach {name}: {error}"))?;
        let (requests, asked) = mpsc::channel();
        let (alarm, line) = (alarm.clone(), Line::new(stream));
        let keeper = Keeper { name: name.clone(), line, carrier, alarm: alarm.clone(), stop: stop.clone() };
        let keeper = thread::Builder::new().name("node".into()).spawn(move || keeper.run(&asked));
        let keeper = keeper.map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(Self { name, requests: Some(requests), keeper: Some(keeper), alarm })
    }

    /// Waits for the outcome. An error is the first failure on any node.
    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, String> {
        let (answer, answered) = mpsc::channel();
        if let Some(requests) = &self.requests {
            let _ = requests.send((request, answer));
        }
        let value =
            answered.recv().map_err(|_| self.failure().map_or("interrupted".into(), |it| it.reason))?;
        serde_json::from_value(value).map_err(|error| format!("{} gave a strange answer: {error}", self.name))
    }

    pub fn failure(&self) -> Option<Failure> {
        self.alarm.get().cloned()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.requests = None;
        let _ = self.keeper.take().map(JoinHandle::join);
    }
}

impl Keeper {
    fn run(mut self, asked: &Receiver<(Request, Sender<Value>)>) {
        let (mut is_heard, mut has_spoken) = (true, false);
        while self.alarm.get().is_none() && !self.stop.load(Relaxed) {
            let (request, answer) = match asked.recv_timeout(BEAT) {
                Ok((request, answer)) => (request, Some(answer)),
                Err(RecvTimeoutError::Timeout) => (Request::Check, None),
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let failure = match self.exchange(request) {
                Ok(None) => break,
                Ok(Some(Ok(value))) => {
                    has_spoken = true;
                    let _ = answer.map(|answer| answer.send(value));
                    continue;
                }
                Ok(Some(Err(Failure { reason, log }))) => {
                    Failure { reason: format!("on {}: {reason}", self.name), log }
                }
                Err(error) => {
                    is_heard = false;
                    let log = self.carrier.as_ref().map(|(_, log)| log.tail()).unwrap_or_default();
                    let fate = match self.carrier {
                        Some(_) if !has_spoken => "did not start; see to its `prefix` and `program`",
                        _ => "is lost",
                    };
                    Failure { reason: format!("{} {fate}: {error}", self.name), log }
                }
            };
            // Before `answer` is dropped, which is what wakes the one who asked.
            let _ = self.alarm.set(failure);
        }
        self.leave(is_heard);
    }

    /// None if the run ended meanwhile.
    fn exchange(&mut self, mut request: Request) -> io::Result<Option<Result<Value, Failure>>> {
        loop {
            self.line.say(&request)?;
            match self.line.hear()? {
                Reply::Done(outcome) => return Ok(Some(outcome)),
                Reply::Working if self.alarm.get().is_some() || self.stop.load(Relaxed) => return Ok(None),
                Reply::Working => request = Request::Wait,
            }
        }
    }

    /// The next contest may want the same ports, so this waits until they are closed.
    fn leave(self, is_heard: bool) {
        let Self { mut line, carrier, .. } = self;
        if is_heard {
            let _ = line.say(&Request::Leave).and_then(|()| line.hear::<Reply>());
        }
        drop(line);
        let Some((mut child, _)) = carrier else { return };
        let start = Instant::now();
        while child.try_wait().is_ok_and(|status| status.is_none()) && start.elapsed() < 4 * BEAT {
            thread::sleep(BEAT / 50);
        }
        let _ = child.kill().and_then(|()| child.wait());
    }
}
