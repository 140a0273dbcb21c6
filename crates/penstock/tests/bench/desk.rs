//! A folder in which `penstock` is run with a store and a `TMPDIR` of its own.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use penstock_results::{Run, Store};
use serde_json::Value;
use tempfile::TempDir;

const PENSTOCK: &str = env!("CARGO_BIN_EXE_penstock");
/// Only a broken test waits this long.
const AGES: Duration = Duration::from_secs(60);

pub struct Desk {
    folder: TempDir,
    pub temporary: PathBuf,
    /// A command that starts `penstock`, if any.
    pub wrapper: String,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub out: String,
    pub log: String,
}

impl Desk {
    pub fn new() -> Self {
        Self::with_temporary("tmp")
    }

    pub fn with_temporary(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let temporary = folder.path().join(name);
        fs::create_dir(&temporary).unwrap();
        Self { folder, temporary, wrapper: String::new() }
    }

    /// With `suite.toml`, whose commands find this program in `$PENSTOCK`.
    pub fn with_suite(suite: &str) -> Self {
        let desk = Self::new();
        fs::write(desk.path("suite.toml"), suite).unwrap();
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        // The tests themselves may be run under `nohup`.
        let mut command = Command::new("env");
        command.arg("--default-signal=HUP").args(self.wrapper.split_whitespace());
        command.arg(PENSTOCK).args(arguments.split_whitespace());
        command.current_dir(&self.folder).env("PENSTOCK", PENSTOCK).env("PENSTOCK_DB", "results.db");
        // There is no VPP unless a test puts one there.
        command.env("TMPDIR", &self.temporary).env("PENSTOCK_VPP", self.path("vpp"));
        command
    }

    pub fn start(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> Ended {
        finish(self.start(arguments))
    }

    /// The last run, if the store has one yet.
    pub fn stored(&self) -> Option<Run> {
        let store = Store::open_existing(&self.path("results.db")).ok()?;
        store.run(store.find("last").ok()?).ok()
    }

    /// Waits until the last run's measurement of that index has so many trials.
    pub fn await_trials(&self, measurement: usize, trials: usize) {
        eventually(|| self.stored()?.measurements.get(measurement)?.trials.get(trials - 1).map(drop));
    }

    /// The processes that have a file in `TMPDIR` on their command line.
    pub fn data_planes(&self) -> Vec<u32> {
        let processes =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let is_ours = |process: &u32| {
            let line = fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap_or_default();
            line.contains(self.temporary.to_str().unwrap()) && line.contains("penstock.toml")
        };
        processes.filter(is_ours).collect()
    }

    pub fn is_clear(&self) -> bool {
        self.data_planes().is_empty() && fs::read_dir(&self.temporary).unwrap().next().is_none()
    }
}

impl Ended {
    pub fn rows(&self) -> Vec<Value> {
        let document: Value = serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"));
        document["results"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn expect(self, status: i32, in_log: &str) -> Self {
        assert!(self.status == Some(status) && self.log.contains(in_log), "{:?}\n{}", self.status, self.log);
        self
    }
}

pub fn finish(command: Child) -> Ended {
    let Output { status, stdout, stderr } = command.wait_with_output().unwrap();
    Ended {
        status: status.code(),
        out: String::from_utf8(stdout).unwrap(),
        log: String::from_utf8(stderr).unwrap(),
    }
}

/// The text under `key` in each row.
pub fn column<'a>(rows: &'a [Value], key: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[key].as_str().unwrap_or("-")).collect()
}

pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < AGES);
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}
