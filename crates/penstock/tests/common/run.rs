//! `penstock run`, as a script would drive it.

use std::{
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use rustix::process::Signal;
use serde_json::Value;

use super::{
    eventually,
    process::{Folder, Process},
};

fn penstock() -> Command {
    Command::new(env!("CARGO_BIN_EXE_penstock"))
}

/// Dropping it sends SIGKILL.
pub struct Run {
    process: Process,
    control: PathBuf,
}

impl Run {
    /// Paths in `config` are relative to `folder`, which is not the working directory.
    pub fn spawn(folder: &Folder, config: &str) -> Self {
        Self::spawn_as(penstock(), folder, config)
    }

    /// The same with another build of the program. It is still the plain one that asks it.
    pub fn spawn_as(mut command: Command, folder: &Folder, config: &str) -> Self {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let number = RUNS.fetch_add(1, Relaxed);
        let (file, control) = (format!("{number}.toml"), folder.path(&format!("{number}.control")));
        folder.write(&file, config);
        command.arg("run").arg(folder.path(&file)).arg("--json").arg("--control").arg(&control);
        Self { process: Process::spawn(&mut command), control }
    }

    /// Spawns it and waits until it is ready.
    #[track_caller]
    pub fn start(folder: &Folder, config: &str) -> Self {
        Self::spawn(folder, config).when_ready()
    }

    #[track_caller]
    pub fn when_ready(mut self) -> Self {
        eventually("`ready`", || {
            let status = self.process.status();
            let is_ready = self.process.log().lines().any(|line| line == "ready");
            assert!(is_ready || status.is_none(), "it ended before it was ready");
            is_ready.then_some(())
        });
        self
    }

    /// The program, set to ask this run.
    pub fn command(&self) -> Command {
        let mut command = penstock();
        command.env("PENSTOCK_CONTROL", &self.control);
        command
    }

    #[track_caller]
    pub fn show(&self, subject: &str) -> Value {
        let output =
            penstock().args(["show", subject, "--json", "--control"]).arg(&self.control).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()[subject].take()
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn control(&self) -> &std::path::Path {
        &self.control
    }

    #[track_caller]
    pub fn wait_for_port(&self, port: &str, key: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("{key} = {value} on {port}"), || {
            (self.show("ports")[port][key] == value).then_some(())
        });
    }

    #[track_caller]
    pub fn wait_for_drops(&self, reason: &str, count: u64) {
        eventually(&format!("{count} drops for {reason}"), || {
            (self.show("drops")[reason] == count).then_some(())
        });
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("`{text}` in the log"), || self.process.log().contains(text).then_some(()));
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Its most resident memory so far, and its reserved huge pages, which Linux counts apart.
    pub fn peak_memory_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok();
        field("VmHWM:").unwrap() + field("HugetlbPages:").unwrap_or(0)
    }

    /// Sends one `signal` to a run that is still starting, which must end quietly.
    #[track_caller]
    pub fn abandon_with(mut self, signal: Signal) {
        self.process.signal(signal);
        assert_eq!((self.process.wait().code(), &*self.process.stdout()), (Some(0), ""));
        assert!(!self.control.exists(), "the control socket was left behind");
    }

    /// Waits until it has checked its configuration and turns to its devices.
    pub fn wait_for_control_socket(&self) {
        eventually("the control socket", || self.control.exists().then_some(()));
    }

    /// Signals a run that cannot finish until that kills it.
    #[track_caller]
    pub fn insist_on_ending(mut self) {
        let status = eventually("the process to end", || {
            self.process.signal(Signal::TERM);
            self.process.status()
        });
        assert_eq!(status.signal(), Some(Signal::TERM.as_raw()));
        assert!(!self.control.exists(), "the control socket was left behind");
    }

    /// Ends it with SIGTERM, which must go well.
    #[track_caller]
    pub fn stop(self) -> Ended {
        self.stop_with(Signal::TERM)
    }

    #[track_caller]
    pub fn stop_with(mut self, signal: Signal) -> Ended {
        assert_eq!(self.process.status(), None, "it ended by itself");
        self.process.signal(signal);
        self.ends_with(0)
    }

    /// Waits for it to exit with `code`. It must account for every packet and remove its socket.
    #[track_caller]
    pub fn ends_with(mut self, code: i32) -> Ended {
        assert_eq!(self.process.wait().code(), Some(code), "the exit status");
        assert!(!self.control.exists(), "the control socket was left behind");
        let stdout = self.process.stdout();
        let mut json = Value::Null;
        if code == 0 || !stdout.is_empty() {
            json = serde_json::from_str(&stdout).unwrap();
            assert_balanced(&json);
        }
        Ended { json, log: self.process.log() }
    }
}

#[track_caller]
pub fn assert_balanced(json: &Value) {
    let count = |value: &Value| value.as_u64().unwrap();
    let parts = |key: &str| json[key].as_object().unwrap().values();
    let of_ports = |key: &str| {
        parts("ports").filter(|port| port["virtual"] == false).map(|port| count(&port[key])).sum::<u64>()
    };
    assert_eq!(
        of_ports("rx_packets") + count(&json["created"]),
        of_ports("tx_packets") + count(&json["consumed"]) + parts("drops").map(count).sum::<u64>(),
        "received + created = sent + consumed + dropped",
    );
}

/// What a run left.
pub struct Ended {
    /// Null if it never started.
    pub json: Value,
    pub log: String,
}

impl Ended {
    #[track_caller]
    pub fn assert_logged(&self, texts: &[&str]) {
        for text in texts {
            assert!(self.log.contains(text), "`{text}` is not in:\n{}", self.log);
        }
    }

    /// These are all its drops.
    #[track_caller]
    pub fn assert_drops(&self, drops: &[(&str, u64)]) {
        assert_eq!(self.json["drops"], drops.iter().copied().collect::<Value>());
    }
}
