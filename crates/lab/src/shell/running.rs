//! The measurer's process. No wait on it is without a limit.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use penstock_methods::Counts;
use penstock_runtime::tether;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionbio,
    process::Pid,
};

use super::{lines, offspring::Offspring, wait_until};

const LONGEST_LINE: usize = 65_536;
/// How often a wait looks up to see whether to stop.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// The time that a measurer has to tidy up and exit once its input ends.
const FAREWELL: Duration = Duration::from_secs(5);

/// Dropping it ends the command and all that it started.
pub struct Running<'a> {
    child: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
    /// What has been read from `output` and not yet used.
    unread: Vec<u8>,
    owes_answer: bool,
    stop: &'a AtomicBool,
}

impl<'a> Running<'a> {
    pub fn start(command: &str, stop: &'a AtomicBool) -> io::Result<Self> {
        let mut child = tether(&mut Command::new("/bin/sh"))
            .args(["-c", "--", command])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) = (child.stdin.take(), child.stdout.take().ok_or(ErrorKind::BrokenPipe)?);
        let running = Self { child, input, output, unread: Vec::new(), owes_answer: true, stop };
        running.input.iter().try_for_each(|input| ioctl_fionbio(input, true))?;
        ioctl_fionbio(&running.output, true)?;
        Ok(running)
    }

    /// A spare line would be taken for the next trial's answer, and shift every one after it.
    pub fn expect_silence(&mut self) -> Result<(), String> {
        self.owes_answer = true;
        self.read_some()?;
        match self.unread.trim_ascii() {
            [] => Ok(()),
            spare => Err(format!(
                "the measurer printed {} unasked; logs go to standard error",
                lines::quote(spare)
            )),
        }
    }

    /// Sends `request`, and waits up to `seconds` for its counts.
    pub fn exchange(&mut self, request: &str, seconds: f64) -> Result<Counts, String> {
        self.ask(request)?;
        let counts = lines::counts(&self.answer(seconds)?)?;
        self.owes_answer = false;
        Ok(counts)
    }

    fn ask(&mut self, request: &str) -> Result<(), String> {
        match self.input.as_mut().map(|input| input.write_all(request.as_bytes())) {
            // If it has gone, the wait for its answer finds out how.
            Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => {
                Err(format!("the measurer does not read its input: {error}"))
            }
            _ => Ok(()),
        }
    }

    /// The next line that is not blank.
    fn answer(&mut self, seconds: f64) -> Result<Vec<u8>, String> {
        let asked = Instant::now();
        loop {
            // These come before the read, so that an answer which is already there is never missed.
            let (is_late, has_exited) = (asked.elapsed().as_secs_f64() > seconds, self.has_exited());
            let count = self.read_some()?;
            self.unread.drain(..self.unread.len() - self.unread.trim_ascii_start().len());
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Ok(self.unread.drain(..end).collect());
            } else if self.stop.load(Relaxed) {
                return Err("interrupted".into());
            } else if self.unread.len() > LONGEST_LINE {
                return Err(format!("the measurer printed a line of over {LONGEST_LINE} bytes"));
            } else if count == Some(0) || (has_exited && count.is_none()) {
                return Err(self.cause_of_death());
            } else if is_late {
                return Err(format!(
                    "the measurer did not answer in {seconds:.1} s; does it end and flush each line?"
                ));
            }
            // An error here is a signal, and the loop looks at everything again.
            let _ = poll(&mut [PollFd::new(&self.output, PollFlags::IN)], Some(&GLANCE));
        }
    }

    /// The number of bytes that came, which is 0 at the end. None if there are none yet.
    fn read_some(&mut self) -> Result<Option<usize>, String> {
        let mut chunk = [0; 4096];
        match self.output.read(&mut chunk) {
            Ok(count) => {
                self.unread.extend(&chunk[..count]);
                Ok(Some(count))
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
            Err(error) => Err(format!("cannot read from the measurer: {error}")),
        }
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    fn cause_of_death(&mut self) -> String {
        // A dying process closes its output a moment before it can be waited for.
        wait_until(Duration::from_millis(500), || self.has_exited());
        match self.child.try_wait() {
            Ok(Some(status)) => format!("the measurer ended ({status}) without answering"),
            _ => "the measurer closed its output without answering".into(),
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // They are found first, since an orphan no longer shows whose it was.
        let offspring = Offspring::of(Pid::from_child(&self.child));
        self.input = None;
        wait_until(FAREWELL, || self.owes_answer || self.stop.load(Relaxed) || self.has_exited());
        offspring.end();
        let _ = self.child.try_wait();
    }
}
