//! A node's end of the line. When the controller is gone, all that it asked for ends.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::fd::AsFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use penstock_control::client::Stream;
use penstock_ports::DeviceSpec;
use penstock_runtime::wait_readable;

use super::{
    message::{BEAT, Line, Reply, Request, SILENCE},
    work::Work,
};
use crate::{Cpus, devices::Launcher};

/// Where a node's listener is asked to change from HTTP to [`PROTOCOL`].
pub const PATH: &str = "/v1/node";
/// Its name in the `Upgrade` header.
pub const PROTOCOL: &str = "penstock-node";

/// Generates or forwards for a controller.
#[allow(missing_docs)]
pub struct Agent {
    pub penstock: Launcher,
    pub cpus: Cpus,
    /// The only devices that may be opened. None allows all.
    pub allowed: Option<Vec<DeviceSpec>>,
    /// Ends every conversation.
    pub stop: Arc<AtomicBool>,
}

struct StandardStreams;

impl Read for StandardStreams {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let input = io::stdin();
        wait_readable(&[input.as_fd()], Some(SILENCE)).ok_or(ErrorKind::TimedOut)?;
        Ok(rustix::io::read(&input, bytes)?)
    }
}

impl Write for StandardStreams {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Agent {
    /// What a stream's reads must time out after.
    pub const SILENCE: Duration = SILENCE;

    /// Serves the controller on standard input and output.
    pub fn serve_standard_streams(&self) -> Result<(), String> {
        self.serve(Box::new(StandardStreams))
    }

    /// Serves one controller until it leaves. An error says how it was lost.
    pub fn serve(&self, stream: Box<dyn Stream>) -> Result<(), String> {
        let (mut line, halt) = (Line::new(stream), Arc::new(AtomicBool::new(false)));
        let ((requests, asked), (outcomes, done)) = (mpsc::channel(), mpsc::channel());
        let work = Work { agent: self, asked, outcomes, halt: &halt };
        let ended = thread::scope(|scope| {
            thread::Builder::new().name("work".into()).spawn_scoped(scope, move || work.run())?;
            let requests = requests;
            let mut converse = || {
                while !self.stop.load(Relaxed) {
                    match line.hear()? {
                        Request::Leave => return Ok(()),
                        Request::Wait => {}
                        request => drop(requests.send(request)),
                    }
                    line.say(&match done.recv_timeout(BEAT) {
                        Ok(outcome) => Reply::Done(outcome),
                        Err(RecvTimeoutError::Timeout) => Reply::Working,
                        Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    })?;
                }
                io::Result::Ok(())
            };
            let ended = converse();
            halt.store(true, Relaxed);
            ended
        });
        ended.map_err(|error| format!("the controller is lost, so its work has been stopped: {error}"))
    }
}
