//! `ping`, `show neighbors`, `show macs` and `clear`, on routed ports that a bridge joins.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    ask, assert_has, command,
    common::{
        eventually,
        process::{Folder, Process},
    },
    finish, json_of, refusal, running,
};

/// The default VRF is a host, which reaches the router `far` through a bridge.
const NETWORK: &str = "
[ports]
host = { device = 'memif:one.sock', addresses = ['10.0.0.1/24', 'fd00::1/64'], mac = '02:00:00:00:00:01' }
far = { device = 'memif:two.sock', addresses = ['10.0.0.2/24', 'fd00::2/64', 'fe80::2/64'], mac = '02:00:00:00:00:02' }
one = { device = 'memif:one.sock,role=server' }
two = { device = 'memif:two.sock,role=server' }

[bridges.switch]
ports = ['one', 'two']

[vrfs.far]
ports = ['far']
routes = ['prohibit 10.8.0.0/16', '10.9.0.0/16 via 10.0.0.1', 'blackhole 10.7.0.0/16']

[routing]
routes = ['10.0.0.0/8 via 10.0.0.2']
";

fn show(folder: &Folder, subject: &str) -> Value {
    json_of(&finish(command(folder, &format!("show {subject} --json")), 0))[subject].take()
}

fn network() -> (Folder, Process) {
    let (folder, run) = running(NETWORK);
    eventually("the links", || {
        show(&folder, "ports").as_object().unwrap().values().all(|port| port["up"] == true).then_some(())
    });
    (folder, run)
}

#[test]
fn each_reply_is_printed() {
    let (folder, _run) = network();
    for target in ["10.0.0.2", "fd00::2", "fe80::2 --port host", "10.0.0.1 --vrf far", "10.0.0.2 --size 4000"]
    {
        let printed = ask(&folder, &format!("ping {target} --count 3 --interval 1ms --timeout 60s"));
        assert_has(&printed, &format!("3: reply from {}, ttl 64, ", target.split(' ').next().unwrap()));
        assert_has(&printed, "\n3 sent, 3 received; min ");
    }
}

#[test]
fn no_reply_is_a_failure_with_its_reason() {
    let (folder, _run) = network();
    for (target, from, error) in [
        ("10.8.0.1 --timeout 60s", json!("10.0.0.2"), "prohibited"),
        ("10.9.0.1 --timeout 60s --ttl 1", json!("10.0.0.2"), "time-exceeded"),
        ("192.0.2.1 --timeout 60s", json!(null), "no-route"),
        ("10.7.0.1 --timeout 10ms", json!(null), "timeout"),
    ] {
        let summary = json_of(&finish(command(&folder, &format!("ping {target} -c 1 --json")), 1));
        assert_eq!((&summary["sent"], &summary["received"]), (&json!(1), &json!(0)));
        assert_eq!((&summary["echoes"][0]["from"], &summary["echoes"][0]["error"]), (&from, &json!(error)));
    }
    for (words, wanted) in [
        ("fe80::2", "name its port"),
        ("10.0.0.2 --port one", "unknown routed port `one`"),
        ("10.0.0.2 --port host --vrf far", "unknown routed port `host`"),
        ("10.0.0.2 --size 65535", "at most"),
        ("10.0.0.2 --interval 99h", "from 1 ms to 1 hour"),
        ("10.0.0.2 --count 0", "at least 1"),
    ] {
        assert_has(&refusal(&folder, &format!("ping {words}"), 2), wanted);
    }
}

#[test]
fn a_signal_ends_a_ping_and_the_data_plane_notices() {
    let (folder, run) = network();
    let is_streaming = || {
        let mut threads = std::fs::read_dir(format!("/proc/{}/task", run.id())).unwrap();
        threads.any(|it| std::fs::read(it.unwrap().path().join("comm")).is_ok_and(|name| name == b"stream\n"))
    };
    let mut ping = Process::spawn(&mut command(&folder, "ping 10.0.0.2 --interval 1h --timeout 60s"));
    eventually("the first reply", || ping.stdout().contains("1: reply").then_some(()));
    assert!(is_streaming());
    ping.signal(Signal::INT);
    assert!(ping.wait().success());
    assert_has(&ping.stdout(), "1 sent, 1 received");
    eventually("the stream's end", || (!is_streaming()).then_some(()));
}

#[test]
fn what_was_learned_and_counted_is_shown_and_cleared() {
    let (folder, _run) = network();
    ask(&folder, "ping 10.0.0.2 -c 1 --timeout 60s");
    let far = json!({"address": "10.0.0.2", "port": "host", "vrf": "default", "mac": "02:00:00:00:00:02", "state": "reachable"});
    assert!(show(&folder, "neighbors").as_array().unwrap().contains(&far));
    assert_has(&ask(&folder, "show neighbors"), "10.0.0.2  02:00:00:00:00:02  reachable  host  default\n");
    assert_has(&ask(&folder, "show macs"), "\n02:00:00:00:00:02  switch  two   ");
    assert_eq!(show(&folder, "macs")[0]["port"], "one");
    assert_ne!(show(&folder, "ports")["far"]["rx_packets"], 0);

    // A late check of a neighbour could undo any of these.
    let clear = |subject: &str, is_clear: &dyn Fn() -> bool| {
        eventually(subject, || {
            (ask(&folder, &format!("clear {subject}")).is_empty() && is_clear()).then_some(())
        });
    };
    clear("neighbors", &|| !ask(&folder, "show neighbors").contains("02:00"));
    clear("macs", &|| show(&folder, "macs") == json!([]));
    clear("counters", &|| show(&folder, "ports")["far"]["rx_packets"] == 0);
    let metrics = crate::http::exchange(&folder, "GET /metrics HTTP/1.0\r\n\r\n");
    assert_has(&metrics, "penstock_port_rx_packets_total{port=\"far\"} ");
    assert!(!metrics.contains("penstock_port_rx_packets_total{port=\"far\"} 0"));
}
