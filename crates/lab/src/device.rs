use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use penstock_control::client;
use penstock_dataplane::Stats;
use penstock_runtime::tether;

use crate::{
    site::Site,
    workloads::{PORTS, Workload},
};

/// The slots in each of the links' rings.
pub(crate) const RING_SLOTS: usize = 1024;
const POLL_GAP: Duration = Duration::from_millis(2);
const MOST_LOG_LINES: usize = 40;

/// The command that starts penstock. `run` and its arguments are added to it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Launcher {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

/// A running penstock, which is killed when this is dropped or the thread that started it ends.
pub(crate) struct Device<'a> {
    child: Child,
    site: &'a Site,
    patience: Duration,
    stop: &'a AtomicBool,
}

/// The memif link of `port`, for a role to be added to.
pub(crate) fn link(site: &Site, port: usize) -> String {
    format!("memif:{},id={port}", site.path("memif.sock").display())
}

/// Writes the configuration for `workload` on one worker.
pub(crate) fn configure(site: &Site, workload: &dyn Workload, cpu: usize) -> io::Result<()> {
    let setup = workload.setup();
    let mut text = format!("workers = \"{cpu}\"\nidle = \"spin\"\n");
    for (port, (name, keys)) in PORTS.iter().zip(&setup.port_keys).enumerate() {
        text += &format!(
            "\n[ports.{name}]\ndevice = \"{},role=client,ring={RING_SLOTS},zero_copy=true\"\n{keys}",
            link(site, port)
        );
    }
    setup.files.iter().try_for_each(|(name, contents)| fs::write(site.path(name), contents))?;
    fs::write(site.path("penstock.toml"), text + "\n" + &setup.tables)
}

impl<'a> Device<'a> {
    /// Starts it on the configuration at `site`. No wait on it outlasts `patience` or `stop`.
    pub fn start(
        launcher: &Launcher,
        site: &'a Site,
        patience: Duration,
        stop: &'a AtomicBool,
    ) -> io::Result<Self> {
        let log = File::create(site.path("log"))?;
        let child = tether(&mut Command::new(&launcher.program))
            .args(&launcher.arguments)
            .args(["run".into(), site.path("penstock.toml"), "--control".into(), site.path("control.sock")])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok(Self { child, site, patience, stop })
    }

    /// Fails if it has exited, or if the bench is to stop.
    pub fn check(&mut self) -> Result<(), String> {
        match self.child.try_wait() {
            _ if self.stop.load(Relaxed) => Err("interrupted".into()),
            Ok(None) => Ok(()),
            Ok(Some(status)) => Err(format!("the data plane ended ({status})")),
            Err(error) => Err(format!("cannot watch the data plane: {error}")),
        }
    }

    /// Repeats `attempt` until it gives a value. `goal` completes "the data plane did not".
    pub fn wait_to<T>(
        &mut self,
        goal: &str,
        mut attempt: impl FnMut() -> Result<Option<T>, String>,
    ) -> Result<T, String> {
        let start = Instant::now();
        loop {
            self.check()?;
            // An attempt that began in time is the last word, even if this process was suspended.
            let is_last = start.elapsed() > self.patience;
            match attempt()? {
                Some(value) => return Ok(value),
                None if is_last => {
                    return Err(format!("the data plane did not {goal} within {:?}", self.patience));
                }
                None => thread::sleep(POLL_GAP),
            }
        }
    }

    /// Its counters. They are asked for on another thread, so that a hang cannot hold up this one.
    pub fn stats(&mut self) -> Result<Stats, String> {
        let (socket, (answer, answered)) = (self.site.path("control.sock"), mpsc::channel());
        let ask = move || drop(answer.send(client::stats(&socket)));
        thread::Builder::new().spawn(ask).map_err(|error| format!("cannot start a thread: {error}"))?;
        let outcome = self.wait_to("answer on its control socket", || Ok(answered.try_recv().ok()))?;
        outcome.map_err(|error| error.to_string())
    }

    /// Ends it after a failure. Says how it died, if it did so by itself, and gives the end of its log.
    pub fn inquest(mut self) -> (Option<String>, String) {
        // A dying process closes its sockets a moment before it can be waited for.
        self.patience = self.patience.min(Duration::from_millis(200));
        let _ = self.wait_to("end", || Ok(None::<()>));
        let (death, path) = (self.check().err(), self.site.path("log"));
        drop(self);
        let log = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        (death, lines[lines.len().saturating_sub(MOST_LOG_LINES)..].join("\n"))
    }
}

impl Drop for Device<'_> {
    fn drop(&mut self) {
        // SIGKILL ends a hung one too, and all that it leaves is in the site.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
