//! Described devices, and that nothing outlives the lab.

use std::{
    env, fs,
    path::Path,
    process::Command,
    sync::{Arc, atomic::AtomicBool},
    thread,
    time::Duration,
};

use penstock_lab::{
    devices::{Device, Failure, Running, described},
    job::Job,
};
use penstock_traffic::Family;
use rustix::process::Signal;

use crate::{
    common::{
        PATIENCE, eventually,
        process::{Folder, Process},
    },
    rig::{FLOWS, exercise, order, router},
};

/// A child, an orphan, one in a group of its own and a daemon.
const BROOD: &str = "sleep 99 & (sleep 99 &); timeout 99 sleep 99 & (setsid sleep 99 &); echo up; wait";

fn by_command(line: &str, ready: &str, folder: &Path) -> Box<dyn Device> {
    described("mine", Some(line.into()), Some(ready.into()), Vec::new(), None, folder.into())
}

fn start(line: &str, patience: Duration, is_stopped: bool) -> Result<Running, Failure> {
    let prepared = by_command(line, "up", Path::new("")).prepare(&order(&Job::Patch, 2, 64)).unwrap();
    prepared.start(patience, Arc::new(AtomicBool::new(is_stopped)))
}

/// The state of a process that is alive.
fn state(process: u32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|&state| state != 'Z')
}

fn suspended_brood() -> Running {
    let mut running = start(BROOD, PATIENCE, false).unwrap();
    let is_sleep = |id: &u32| fs::read(format!("/proc/{id}/comm")).is_ok_and(|name| name == b"sleep\n");
    eventually("the brood", || (running.processes().into_iter().filter(is_sleep).count() == 4).then_some(()));
    running.suspend().unwrap();
    running
}

#[test]
fn a_command_is_told_its_job_and_runs_in_its_folder_on_its_cpus() {
    let (folder, job) = (Folder::new(), router(Family::Ipv4, 4, FLOWS));
    let line = format!(
        "test -S $PENSTOCK_MEMIF && echo $PENSTOCK_JOB $PENSTOCK_PORTS $PENSTOCK_QUEUES $PENSTOCK_CPUS \
         $(grep Cpus_allowed_list /proc/self/status) > told
         '{}' run $PENSTOCK_FOLDER/penstock.toml --control $PENSTOCK_FOLDER/control",
        env!("CARGO_BIN_EXE_penstock")
    );
    let order = order(&job, 4, 1518);
    assert!(exercise(&*by_command(&line, "ready", folder.root()), order).stats().unwrap().is_none());
    let wanted = format!("router 4 1 {0} Cpus_allowed_list: {0}\n", order.workers[0]);
    assert_eq!(String::from_utf8(folder.read("told")).unwrap(), wanted);
}

#[test]
fn a_cabled_device_has_only_ports() {
    let ports = ["memif:/a,id=0", "memif:/a,id=1"].map(|text| text.parse().unwrap()).to_vec();
    let device = described("box", None, None, ports.clone(), Some("7".into()), "/".into());
    assert_eq!(device.refusal(&order(&Job::Patch, 4, 64)).unwrap(), "it has 2 ports, not 4");
    let prepared = device.prepare(&order(&Job::Patch, 2, 64)).unwrap();
    assert_eq!(prepared.ports, ports);
    let mut running = prepared.start(PATIENCE, Arc::default()).unwrap();
    assert_eq!((running.suspend(), running.resume(), running.processes()), (Ok(()), Ok(()), Vec::new()));
}

#[test]
fn a_failure_to_start_has_its_reason_and_log() {
    let failure = |line, patience, is_stopped| start(line, patience, is_stopped).err().unwrap();
    let Failure { reason, log } = failure("seq 100000; echo no licence >&2; exit 3", PATIENCE, false);
    assert_eq!(reason, "the data plane ended (exit status: 3)");
    assert!(log.ends_with("100000\nno licence") && log.len() < 1000, "{log}");
    assert!(failure("kill -9 $$", PATIENCE, false).reason.contains("SIGKILL"));
    assert_eq!(
        failure("sleep 99", Duration::from_millis(20), false).reason,
        "the data plane did not print `up` within 20ms"
    );
    assert_eq!(failure("sleep 99", PATIENCE, true).reason, "interrupted");
}

#[test]
fn all_that_a_command_starts_is_suspended_resumed_and_ended() {
    // A device does not depend on the thread that started it.
    let mut running = thread::spawn(suspended_brood).join().unwrap();
    let states = |processes: &[u32]| String::from_iter(processes.iter().filter_map(|&id| state(id)));
    let processes = running.processes();
    assert_eq!(states(&processes), "TTTTTT");
    running.resume().unwrap();
    assert!(!states(&processes).contains('T'));
    drop(running);
    assert_eq!(states(&processes), "");
}

#[test]
fn nothing_outlives_a_killed_lab() {
    const AS_LAB: &str = "PENSTOCK_TEST_AS_LAB";
    if env::var_os(AS_LAB).is_some() {
        let running = suspended_brood();
        eprintln!("{:?}", running.processes());
        return thread::sleep(PATIENCE);
    }
    let folder = Folder::new();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--no-capture", "nothing_outlives_a_killed_lab"])
        .env(AS_LAB, "1")
        .env("TMPDIR", folder.root());
    let lab = Process::spawn(&mut command);
    let processes: Vec<u32> = eventually("the device", || serde_json::from_str(&lab.log()).ok());
    let left = || {
        let alive = processes.iter().filter_map(|&id| state(id)).count();
        (alive, fs::read_dir(folder.root()).unwrap().count())
    };
    assert_eq!(left(), (6, 1));
    lab.signal(Signal::KILL);
    eventually("the watchdog", || (left() == (0, 0)).then_some(()));
}
