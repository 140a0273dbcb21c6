//! `penstock transact`, as a user runs it.

#[path = "../common/mod.rs"]
mod common;
mod linux;
// The ports' own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../ports/tests/conformance/namespace.rs"]
mod namespace;
mod nat;
mod usage;
mod wire;

use std::process::Command;

use common::{
    eventually,
    process::{Folder, Process},
};
use rustix::process::Signal;
use serde_json::{Value, json};

const KINDS: [&str; 4] = ["udp-cps", "tcp-cps", "udp-tput", "tcp-tput"];
/// The two ends of one link, which make a cable from the clients to the servers.
const CABLE: &str = "--port memif:a.sock,role=server --port memif:a.sock,role=client";
/// All of it starts even if the generator is held up: its last batch has room, and so has any ring.
const LOAD: &str = "--sessions 126 --rate 2ktps --drain 30s";
const SESSIONS: u64 = 126;

fn start(folder: &Folder, arguments: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    Process::spawn(command.current_dir(folder.root()).arg("transact").args(arguments.split_whitespace()))
}

#[track_caller]
fn ended(mut process: Process, status: i32) -> Process {
    assert_eq!(process.wait().code(), Some(status));
    process
}

#[track_caller]
fn result(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&ended(start(folder, &format!("--json {arguments}")), 0).stdout()).unwrap()
}

/// A lone server, once it answers.
fn serve(folder: &Folder, arguments: &str) -> Process {
    let server = start(folder, &format!("--side server --json {arguments}"));
    eventually("`ready`", || server.log().contains("ready").then_some(()));
    server
}

#[track_caller]
fn interrupt(process: Process, status: i32) -> Value {
    process.signal(Signal::INT);
    serde_json::from_str(&ended(process, status).stdout()).unwrap()
}

/// A peer that is held up has packets sent again, so this allows for surplus.
#[track_caller]
fn assert_completed(result: &Value, all: u64) {
    let wanted = json!({"asked": all, "started": all, "established": all, "completed": all, "reset": 0});
    assert_eq!(result["transactions"], wanted, "{result}");
    assert_eq!(result["packets"]["received"], result["packets"]["expected"], "{result}");
    assert_eq!(result["ignored"]["damaged"], 0, "{result}");
}

#[test]
fn every_kind_crosses_a_cable() {
    for (kind, (packets, size)) in KINDS.into_iter().zip([(2, 64), (7, 64), (10, 100), (16, 100)]) {
        let (all, packets) = (SESSIONS, SESSIONS * packets);
        let wanted = json!({
            "kind": kind, "seconds": 0.063, "sessions": all, "frame_size": size,
            "transactions": {"asked": all, "started": all, "established": all, "completed": all, "reset": 0},
            "packets": {"expected": packets, "sent": packets, "received": packets, "surplus": 0},
            "ignored": {"stray": 0, "damaged": 0, "foreign": 0},
            "intended": if size == 64 { all } else { packets }, "lost": 0, "limited_by": null,
        });
        assert_eq!(result(&Folder::new(), &format!("{CABLE} {LOAD} --kind {kind}")), wanted);
    }
}

#[test]
fn jumbo_frames_cross_several_queues() {
    let ports = "--port memif:a.sock,role=server,queues=3 --port memif:a.sock,queues=3,ring=4096";
    for kind in ["udp-tput", "tcp-tput"] {
        assert_completed(
            &result(&Folder::new(), &format!("{ports} {LOAD} --kind {kind} --size 9000")),
            SESSIONS,
        );
    }
}

#[test]
fn a_lone_client_finds_a_lone_server() {
    let folder = Folder::new();
    for (kind, [opened, requests]) in [("udp-tput", [0, 5]), ("tcp-tput", [1, 5])] {
        let server = start(&folder, "--side server --json --port memif:a.sock,role=server");
        let client = result(&folder, &format!("--side client --port memif:a.sock {LOAD} --kind {kind}"));
        assert_completed(&client, SESSIONS);
        let (served, again) = (interrupt(server, 0), client["packets"]["surplus"].as_u64().unwrap());
        for (key, each) in [("opened", opened), ("requests", requests), ("closed", opened)] {
            let once = each * SESSIONS;
            assert!((once..=once + again).contains(&served[key].as_u64().unwrap()), "{key}: {served}");
        }
    }
}
