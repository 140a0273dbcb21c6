//! The control socket, `show`, and how `run` ends.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
};

use rustix::{
    fs::{CWD, Mode, OFlags, mkfifoat},
    process::Signal,
};
use serde_json::{Value, json};

use crate::{
    command,
    common::{
        self,
        capture::{PCAP, timed},
        eventually, frames, patch,
        process::{Folder, Process},
    },
    finish, json_of, start,
};

pub const DEFAULT_SOCKET: &str = "penstock/control.sock";

/// Has `one.toml` and `two.toml`, which run until stopped, and `files.toml`, which copies three frames.
fn folder() -> Folder {
    let folder = Folder::new();
    for name in ["one", "two"] {
        let [a, b] = [0, 1].map(|id| format!("memif:{name}.sock,id={id},role=server"));
        folder.write(&format!("{name}.toml"), patch([(name, &a), ("b", &b)]));
    }
    folder.write("in.pcap", PCAP.file(&timed(&frames([60; 3]))));
    folder.write("files.toml", patch([("a", "pcap:rx=in.pcap"), ("b", "pcap:tx=out.pcap")]));
    folder
}

#[test]
fn show_finds_the_data_plane_at_the_default_socket() {
    let folder = folder();
    let _running = start(&folder, "run one.toml");
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("penstock"), mode(DEFAULT_SOCKET)), (0o700, 0o600));

    let show = |what| finish(command(&folder, &format!("show {what}")), 0);
    let idle = json!({"rx_packets": 0, "rx_bytes": 0, "tx_packets": 0, "tx_bytes": 0, "up": false, "virtual": false});
    assert_eq!(json_of(&show("ports --json")), json!({"ports": {"one": idle, "b": idle}}));
    assert_eq!(json_of(&show("drops --json")), json!({"drops": {}}));
    let stages = json_of(&show("stages --json"));
    assert!(stages["cycles_per_second"].as_f64().unwrap() > 0.0);
    assert!(show("stages").stdout().contains(stages["workers"][0]["stages"][0]["name"].as_str().unwrap()));
    assert!(show("ports").stdout().contains("\none   down  "));
    assert_eq!(show("drops").stdout(), "No packet was dropped.\n");
}

#[test]
fn an_empty_variable_names_no_socket() {
    let folder = folder();
    let [mut run, show] = ["run one.toml", "show ports --json"].map(|line| {
        let mut command = command(&folder, line);
        command.env("PENSTOCK_CONTROL", "");
        command
    });
    let running = Process::spawn(&mut run);
    eventually("`ready`", || running.log().contains("ready\n").then_some(()));
    assert!(folder.path(DEFAULT_SOCKET).exists());
    assert!(json_of(&finish(show, 0))["ports"]["one"].is_object());
}

#[test]
fn any_http_client_can_read_the_counters() {
    let folder = folder();
    let _running = start(&folder, "run one.toml --control c.sock");
    let mut stream = UnixStream::connect(folder.path("c.sock")).unwrap();
    stream.write_all(b"GET /v1/stats HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("HTTP/1.1 200 OK\r\n")
            && head.contains(&format!("Content-Length: {}\r", body.len()))
    );
    assert_eq!(serde_json::from_str::<Value>(body).unwrap()["ports"]["one"]["rx_packets"], 0);
}

#[test]
fn a_signal_prints_the_counters_and_leaves_no_socket() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = folder();
        let mut running = start(&folder, "run one.toml --json");
        running.signal(signal);
        assert!(running.wait().success());
        assert_eq!(json_of(&running)["ports"]["one"]["tx_packets"], 0);
        assert!(!folder.path(DEFAULT_SOCKET).exists() && !folder.path("one.sock").exists());
        assert!(finish(command(&folder, "show ports"), 1).log().contains("no data plane is listening on"));
    }
}

#[test]
fn a_signal_ends_a_run_that_is_still_reading_its_configuration() {
    let folder = folder();
    mkfifoat(CWD, folder.path("slow.toml"), Mode::RWXU).unwrap();
    let mut loading = Process::spawn(&mut command(&folder, "run slow.toml --control c.sock"));
    let open = || {
        rustix::fs::open(
            folder.path("slow.toml"),
            OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
    };
    let _writer: File = eventually("it to open the file", || open().ok()).into();
    loading.signal(Signal::TERM);
    assert!(loading.wait().success() && !folder.path("c.sock").exists());
}

#[test]
fn a_signal_while_tables_are_built_leaves_no_socket() {
    let folder = folder();
    let routes =
        (0..300_000).map(|n| format!("{} dev a\n", std::net::Ipv4Addr::from_bits((11 << 24) + n * 64)));
    folder.write("routes.txt", routes.collect::<String>());
    folder.write(
        "big.toml",
        common::port("a", "memif:a.sock,role=server") + "[routing]\nroute_files = ['routes.txt']",
    );
    let mut starting = Process::spawn(&mut command(&folder, "run big.toml --control c.sock"));
    eventually("the control socket", || folder.path("c.sock").exists().then_some(()));
    starting.signal(Signal::INT);
    assert!(starting.wait().success());
    assert!(!folder.path("c.sock").exists() && !folder.path("a.sock").exists());
}

#[test]
fn a_named_socket_is_taken_over_only_from_the_dead() {
    let folder = folder();
    let first = start(&folder, "run one.toml --control c.sock");
    let refused = finish(command(&folder, "run files.toml --control c.sock"), 1);
    assert!(refused.log().contains("c.sock as the control socket: another process is listening"));
    assert!(!folder.path("out.pcap").exists(), "a device was opened");

    drop(first);
    assert!(folder.path("c.sock").exists());
    let _second = start(&folder, "run two.toml --control c.sock");
    let mut show = command(&folder, "show ports --json");
    show.env("PENSTOCK_CONTROL", "c.sock");
    assert!(json_of(&finish(show, 0))["ports"]["two"].is_object());
}

#[test]
fn a_second_run_does_without_the_default_socket() {
    let folder = folder();
    let _first = start(&folder, "run one.toml");
    let mut second = start(&folder, "run two.toml");
    second.signal(Signal::TERM);
    assert!(second.wait().success() && second.log().contains("going on without one"));
    assert!(json_of(&finish(command(&folder, "show ports --json"), 0))["ports"]["one"].is_object());
}

#[test]
fn a_path_that_cannot_be_the_socket_is_bad_usage() {
    let folder = folder();
    for path in ["missing/c.sock", "one.toml", &"c".repeat(108)] {
        let refused = finish(command(&folder, &format!("run one.toml --control {path}")), 2);
        assert!(refused.log().contains(path));
    }
}

#[test]
fn a_run_of_files_needs_no_socket_and_prints_a_table() {
    let folder = folder();
    let table = finish(command(&folder, "run files.toml"), 0).stdout();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((row[0], &row[2..]), ("a", &["3", "180", "0", "0"][..]));
    assert!(!folder.path("penstock").exists());
}

#[test]
fn a_run_that_fails_still_prints_its_counters() {
    let folder = folder();
    let capture = folder.read("in.pcap");
    folder.write("in.pcap", &capture[..capture.len() - 1]);
    let failed = finish(command(&folder, "run files.toml --json --control c.sock"), 2);
    assert_eq!(json_of(&failed)["ports"]["b"]["tx_packets"], 2);
    assert!(!folder.path("c.sock").exists());
}

#[test]
fn a_device_that_does_not_open_leaves_no_control_socket() {
    let folder = folder();
    let _first = start(&folder, "run one.toml");
    assert!(finish(command(&folder, "run one.toml --control c.sock"), 1).log().contains("one.sock"));
    assert!(!folder.path("c.sock").exists());
}
