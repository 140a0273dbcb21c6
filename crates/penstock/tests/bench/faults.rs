//! Devices that die, hang or forward wrongly.

use crate::{
    BRIEFLY, EDITED,
    desk::{Desk, Ended, column, finish, signal},
};

/// The error and log of `device` on `workload`, beside which penstock must get its figure.
pub fn failure_of(workload: &str, device: &str) -> (String, String) {
    let suite = format!(
        "[[tests]]\nworkloads = '{workload}'\nscales = 4000\ndevices = ['penstock', 'bad']\n[device]\nbad = {device}"
    );
    let desk = Desk::with_suite(&suite);
    // On a busy machine the lab may be unable to tell the device's loss from its own, and then says so.
    let is_undecided =
        |ended: &Ended| ended.status == Some(0) && ended.out.contains("never passed every flow without loss");
    let mut runs = (0..8).map(|_| desk.run(&format!("bench suite.toml --json {BRIEFLY}")));
    let rows =
        runs.find(|ended| !is_undecided(ended)).expect("a verdict").expect(1, "1 of 2 results failed").rows();
    assert!(rows[0]["mpps"].is_number() && rows[1]["mpps"].is_null() && desk.is_clear(), "{rows:?}");
    (column(&rows, "error")[1].into(), column(&rows, "log")[1].into())
}

#[test]
fn a_device_that_forwards_wrongly_fails_its_own_row() {
    for (workload, edit, wanted) in [
        (
            "ip4",
            "sed -i 's/lladdr 02:00:00:00:01:0/lladdr 02:00:00:00:01:f/' penstock.toml",
            "wrong frame from port 1: its destination MAC is 0x0200000001f",
        ),
        // Both ends of one flow, so that no ICMP error comes out for a sample to catch.
        ("ip4", r"sed -i '/^10\.[0-9]*\.3\.7\//d' routes.txt", "even at a light load, the data plane lost"),
        (
            "bridge",
            "sed -i 's/bridges.lan/patches.wire/; /^max_macs/d; /^ageing/d' penstock.toml",
            "should have been filtered",
        ),
    ] {
        let (reason, log) = failure_of(workload, &EDITED.replace("EDIT", edit));
        assert!(reason.contains(wanted) && log.contains("ready"), "{reason}\n{log}");
    }
}

#[test]
fn a_device_that_does_not_start_fails_with_its_log() {
    let (reason, log) = failure_of("bridge", "{ command = 'echo no licence; exit 3' }");
    assert!(reason.contains("exit status: 3") && log == "no licence", "{reason}\n{log}");
    let (reason, log) = failure_of("bridge", "{ command = 'echo stuck; exec sleep 600' }");
    assert!(
        reason.contains("did not connect") && reason.contains("memif.sock") && log == "stuck",
        "{reason}\n{log}"
    );
}

#[test]
fn each_goal_gets_a_row_even_without_figures() {
    let desk = Desk::with_suite(
        "workloads = 'patch'\ndevices = ['vpp', 'bad']\nmethods = 'mlr'\n[device.bad]\ncommand = 'false'",
    );
    let rows = desk.run("bench suite.toml --json").expect(1, "2 of 4 results failed").rows();
    assert_eq!(column(&rows, "method"), ["ndr", "pdr", "ndr", "pdr"]);
}

#[test]
fn a_device_that_dies_or_hangs_is_started_afresh_for_the_next_method() {
    for (name, wanted) in [("KILL", "SIGKILL"), ("STOP", "the data plane did not")] {
        let desk = Desk::with_suite(
            "[[tests]]\nworkloads = 'patch'\nmethods = ['mrr', 'binary']\n[method.mrr]\ntrials = 10000\nduration = '20ms'\n\
             [method.binary]\nduration = '10ms'\nwidth = 0.9",
        );
        let bench = desk.start("bench suite.toml --json");
        desk.await_trials(0, 1);
        signal(name, desk.data_planes()[0]);
        let rows = finish(bench).expect(1, wanted).rows();
        assert!(
            column(&rows, "error")[0].contains(wanted) && column(&rows, "log")[0].contains("ready"),
            "{rows:?}"
        );
        assert!(
            rows[1]["error"].is_null() && rows[1]["checked"].as_u64() > Some(0) && desk.is_clear(),
            "{rows:?}"
        );
    }
}
