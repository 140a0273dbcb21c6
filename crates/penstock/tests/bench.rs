//! `penstock bench` as a user runs it, and the lab against data planes that misbehave.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Output, Stdio},
    sync::atomic::AtomicBool,
    thread,
    time::{Duration, Instant},
};

use penstock_host::{Topology, allowed_cpus, confine_thread};
use penstock_lab::{Bench, Failure, Launcher, Placement, WORKLOADS};
use serde_json::Value;
use tempfile::tempdir;

const PENSTOCK: &str = env!("CARGO_BIN_EXE_penstock");
/// Only a broken test waits this long.
const AGES: Duration = Duration::from_secs(120);

fn start(temporary: &Path, arguments: &str) -> Child {
    // The tests themselves may be run under `nohup`.
    let mut command = Command::new("env");
    command.args(["--default-signal=HUP", PENSTOCK]);
    command.env("TMPDIR", temporary).arg("bench").args(arguments.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Its exit status, standard output and standard error.
fn finish(bench: Child) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = bench.wait_with_output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn rows(json: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(json).unwrap()["results"].as_array().unwrap().clone()
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < AGES);
        thread::sleep(Duration::from_millis(5));
    }
}

/// The state and parent of a process.
fn status(process: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

/// The data plane of `bench`, once it has said that it is ready.
fn data_plane(bench: &Child, temporary: &Path) -> u32 {
    eventually(|| {
        let site = fs::read_dir(temporary).ok()?.next()?.ok()?.path();
        fs::read_to_string(site.join("log")).ok()?.find("ready")?;
        let mut processes =
            fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        processes.find(|&process| status(process).is_some_and(|(_, parent)| parent == bench.id()))
    })
}

fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn every_workload_is_measured_even_under_a_very_long_tmpdir() {
    let root = tempdir().unwrap();
    let temporary = root.path().join("a long, \"odd\" name ".repeat(8));
    fs::create_dir(&temporary).unwrap();
    let (status, json, log) = finish(start(&temporary, "--json --trials 2 --duration 20ms"));
    assert_eq!(status, Some(0), "{log}");
    assert_eq!(log.contains("debug build"), cfg!(debug_assertions));
    assert!(!log.contains("link"), "{log}");
    let rows = rows(&json);
    assert_eq!(
        rows.iter().map(|row| &row["workload"]).collect::<Vec<_>>(),
        ["patch", "bridge", "ip4", "ip6"]
    );
    for (row, size) in rows.iter().zip([64.0, 64.0, 64.0, 78.0]) {
        let [mpps, gbps, cycles, checked] =
            ["mpps", "gbps", "cycles_per_packet", "checked"].map(|name| row[name].as_f64().unwrap());
        assert!(
            mpps > 0.0 && cycles > 0.0 && checked > 0.0 && (gbps / mpps / size - 8e-3).abs() < 1e-9,
            "{row}"
        );
        assert!(
            row["frame_size"] == size
                && row["device"] == "penstock"
                && row["method"] == "mrr"
                && row["mpps_stdev"].is_number(),
            "{row}"
        );
        assert!(row["limited_by"] == "device" || row["limited_by"] == "generator", "{row}");
    }
    assert!(is_empty(&temporary));
}

#[test]
fn on_one_cpu_it_runs_and_warns_and_does_not_blame_the_device() {
    confine_thread(&allowed_cpus().unwrap().iter().take(1).collect()).unwrap();
    let temporary = tempdir().unwrap();
    let (status, table, log) = finish(start(temporary.path(), "patch --trials 1 --duration 20ms"));
    assert!(status == Some(0) && log.contains("warning: there is only one CPU"), "{log}");
    let row = table.lines().nth(1).unwrap();
    assert!(row.starts_with("patch") && row.ends_with("generator") && table.contains("pages"), "{table}");
}

#[test]
fn bad_usage_is_refused() {
    for (arguments, wanted) in [
        ("ip5", "ip4"),
        ("--trials 0", "--trials"),
        ("--duration 0s", "some time"),
        ("--tether 1 true", "unexpected argument"),
    ] {
        let (status, _, log) = finish(start(tempdir().unwrap().path(), arguments));
        assert!(status == Some(2) && log.contains(wanted), "{log}");
    }
}

#[test]
fn sigint_sigterm_and_sighup_leave_nothing_behind() {
    for name in ["INT", "TERM", "HUP"] {
        let temporary = tempdir().unwrap();
        let bench = start(temporary.path(), "patch --duration 1h");
        let device = data_plane(&bench, temporary.path());
        signal(name, bench.id());
        let (code, _, log) = finish(bench);
        assert!(code == Some(1) && log.contains("interrupted"), "{log}");
        assert!(status(device).is_none() && is_empty(temporary.path()));
    }
}

#[test]
fn the_data_plane_does_not_outlive_a_killed_bench() {
    let temporary = tempdir().unwrap();
    let bench = start(temporary.path(), "patch --duration 1h");
    let device = data_plane(&bench, temporary.path());
    signal("KILL", bench.id());
    assert_eq!(finish(bench).0, None);
    eventually(|| status(device).is_none_or(|(state, _)| state == "Z").then_some(()));
}

#[test]
fn a_data_plane_that_dies_fails_its_own_row_with_its_log() {
    let temporary = tempdir().unwrap();
    let bench = start(temporary.path(), "--json patch bridge --trials 1 --duration 1s");
    signal("KILL", data_plane(&bench, temporary.path()));
    let (status, json, log) = finish(bench);
    let [patch, bridge] = &rows(&json)[..] else { panic!("{json}") };
    assert!(patch["error"].as_str().unwrap().contains("SIGKILL") && patch["mpps"].is_null(), "{patch}");
    assert!(patch["log"].as_str().unwrap().contains("ready") && bridge["mpps"].is_number(), "{json}");
    assert!(status == Some(1) && log.contains("no result for patch"), "{log}");
}

/// Measures a data plane that `script` starts, given the program and its arguments in `$@`.
fn failure_of(workload: &str, script: &str, patience: Duration) -> Failure {
    let bench = Bench {
        launcher: Launcher {
            program: "sh".into(),
            arguments: ["-c", script, "sh", PENSTOCK].map(Into::into).into(),
        },
        placement: Placement::choose(&Topology::local(), &allowed_cpus().unwrap()).unwrap(),
        trials: 1000,
        trial_duration: Duration::from_millis(20),
        patience,
    };
    let workload = WORKLOADS.iter().find(|known| known.name() == workload).unwrap();
    bench.measure(*workload, &AtomicBool::new(false), &mut |_| {}).unwrap_err()
}

#[test]
fn a_data_plane_that_forwards_wrongly_fails() {
    for (workload, edit, wanted) in [
        ("ip4", "s/lladdr 02:00:00:00:01:03/lladdr 02:00:00:00:01:04/", "wrong frame from p1: 020000000104"),
        // A sample or the count of drops gives it away, whichever comes first.
        ("bridge", "s/bridges.lan/patches.wire/", "filtered"),
    ] {
        let failure = failure_of(workload, &format!("sed -i '{edit}' \"$3\"; exec \"$@\""), AGES);
        assert!(failure.reason.contains(wanted) && failure.log.contains("ready"), "{failure:?}");
    }
}

#[test]
fn a_data_plane_that_lacks_some_routes_fails() {
    // Both ends of 256 flows, so that no ICMP error comes out for a sample to catch.
    let script = r#"sed -i '/^10\.[0-9]*\.7\./d' "${3%/*}/routes.txt"; exec "$@""#;
    let failure = failure_of("ip4", script, AGES);
    assert!(failure.reason.contains("dropped") && failure.reason.contains("no-route"), "{failure:?}");
}

#[test]
fn a_data_plane_that_hangs_fails_with_its_log() {
    let failure = failure_of("patch", "echo stuck; exec sleep 600", Duration::from_secs(2));
    assert_eq!((&*failure.reason, &*failure.log), ("the data plane did not connect within 2s", "stuck"));
    let freeze =
        "(until grep -q ready \"${3%/*}/log\"; do sleep 0.1; done; sleep 0.3; kill -STOP $$) & exec \"$@\"";
    let failure = failure_of("patch", freeze, Duration::from_secs(3));
    assert!(
        failure.reason.starts_with("the data plane did not") && failure.log.contains("ready"),
        "{failure:?}"
    );
}
