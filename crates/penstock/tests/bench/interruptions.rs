//! Signals, and resuming afterwards.

use std::fs;

use crate::desk::{Desk, column, eventually, finish, signal};

#[test]
fn sigint_sigterm_and_sighup_leave_nothing_behind() {
    for name in ["INT", "TERM", "HUP"] {
        let desk = Desk::new();
        let bench = desk.start("bench patch --duration 1h");
        eventually(|| desk.stored()?.measurements.pop());
        signal(name, bench.id());
        finish(bench).expect(1, "penstock bench --resume 1");
        assert!(desk.is_clear() && desk.stored().unwrap().measurements[0].trials.is_empty());
    }
}

#[test]
fn a_killed_run_goes_on_from_its_last_trial() {
    let desk = Desk::with_suite(
        "pause = '200ms'\n[[tests]]\nworkloads = ['patch', 'bridge']\nmethods = ['mrr', 'plr']\n\
         [method.mrr]\ntrials = 1\nduration = '10ms'\n[method.plr]\ntime_limit = '240ms'",
    );
    let bench = desk.start("bench suite.toml");
    desk.await_trials(1, 2);
    signal("STOP", bench.id());
    let rival = desk.run("bench --resume");
    signal("KILL", bench.id());
    rival.expect(1, "another process is writing run 1");
    assert_eq!(finish(bench).status, None);
    eventually(|| desk.is_clear().then_some(()));

    let before = desk.stored().unwrap().measurements;
    assert!(before.len() == 2 && before[1].results.is_empty(), "{before:?}");
    fs::remove_file(desk.path("suite.toml")).unwrap();
    let left = desk.run("bench --resume --dry-run").out;
    assert_eq!(left.matches("mrr").count(), 1, "{left}");
    let rows = desk.run("bench --resume --json").expect(0, "more").rows();
    assert_eq!(column(&rows, "method"), ["mrr", "plr", "mrr", "plr"]);
    let after = desk.stored().unwrap().measurements;
    assert!(after.len() == 4 && after[0] == before[0] && after[1].trials.starts_with(&before[1].trials));
    assert_eq!(after[1].trials.len(), after[3].trials.len());
    assert_eq!(after[1].max_load, before[1].max_load);
    desk.run("bench --resume 1").expect(2, "finished");
}
