//! A process that the lab needs beside a device.

use std::{
    fs::File,
    io,
    process::{Command, ExitStatus, Stdio},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use penstock_host::allowed_cpus;

use super::{family::Family, log::Log};
use crate::{Bench, site::Site};

const POLL_GAP: Duration = Duration::from_millis(5);
/// A neighbour starts a large program for each CPU, on a machine that may be slow.
const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it kills all its processes, and so does the death of this process.
pub(crate) struct Helper {
    name: &'static str,
    family: Family,
    log: Log,
}

impl Helper {
    /// Starts the command that `make` gives, in the site that it is shown.
    pub fn start(name: &'static str, make: impl FnOnce(&Site) -> Command) -> Result<Self, String> {
        let site = Site::new()?;
        let mut command = make(&site);
        let start = || {
            let log = File::options().read(true).append(true).create(true).open(site.path("log"))?;
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
            Ok(Self {
                name,
                family: Family::start(command, &allowed_cpus()?, site)?,
                log: Log::new(log, false),
            })
        };
        start().map_err(|error: io::Error| format!("cannot start {name}: {error}"))
    }

    /// The ids of its processes, beginning with the one that was started.
    pub fn processes(&self) -> Vec<u32> {
        self.family.members()
    }

    /// The end of what it has printed.
    pub fn printed(&self) -> String {
        self.log.tail()
    }

    pub fn all_printed(&self) -> String {
        self.log.whole()
    }

    /// How it ended, if it has.
    pub fn end(&self) -> Option<ExitStatus> {
        self.family.end().ok().flatten()
    }

    /// Fails, with its last words, if it has ended.
    pub fn check(&self) -> Result<(), String> {
        let Some(status) = self.end() else { return Ok(()) };
        let printed = self.printed();
        let last = printed.lines().last().map(|line| format!(": {line}"));
        Err(format!("{} ended ({status}){}", self.name, last.unwrap_or_default()))
    }

    /// Waits until `is_done`. `goal` completes "it did not".
    pub fn wait_to(&self, goal: &str, bench: &Bench, is_done: impl Fn() -> bool) -> Result<(), String> {
        let start = Instant::now();
        loop {
            let (is_last, is_alive) = (start.elapsed() > PATIENCE, self.check());
            if is_done() {
                return Ok(());
            } else if bench.stop.load(Relaxed) {
                return Err("interrupted".into());
            } else if is_last {
                return Err(format!("{} did not {goal} within {PATIENCE:?}", self.name));
            }
            is_alive?;
            thread::sleep(POLL_GAP);
        }
    }

    /// Returns once all its processes have stopped.
    pub fn suspend(&self, bench: &Bench) -> Result<(), String> {
        self.wait_to("pause", bench, || self.family.stop())
    }

    pub fn resume(&self) {
        self.family.resume();
    }
}
