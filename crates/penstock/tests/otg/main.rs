//! `penstock otg`, driven by snappi. Each test runs a function of `scripts.py`.

#[path = "../common/mod.rs"]
mod common;

use std::{path::Path, process::Command};

use common::{
    eventually, patch,
    process::{Folder, Process},
    run::Run,
};
use rustix::process::Signal;

/// Where scripts/test installs it, beside the build's own folders.
const SNAPPI: &str = "../snappi-1.62.0";
const TOKEN: &str = "a-token-of-fit-length";

fn spawn(folder: &Folder, arguments: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.current_dir(folder.root()).env_remove("PENSTOCK_TOKEN");
    Process::spawn(command.arg("otg").args(arguments.split_whitespace()))
}

/// Runs `function` against a server with these `options`, and gives the server's log.
fn drive(folder: &Folder, options: &str, function: &str) -> String {
    let mut server = spawn(folder, &format!("--listen 127.0.0.1:0 {options}"));
    eventually("the server", || server.log().contains("ready").then_some(()));
    let url = server.log().split_once("listening on ").unwrap().1.lines().next().unwrap().to_owned();
    let output = Command::new("/usr/bin/python3")
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/otg/scripts.py"), function, &url])
        .env("PYTHONPATH", Path::new(env!("CARGO_TARGET_TMPDIR")).join(SNAPPI))
        .env("no_proxy", "127.0.0.1")
        .current_dir(folder.root())
        .output()
        .expect("scripts/test installs what tests need");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    server.signal(Signal::TERM);
    assert!(server.wait().success() && !folder.path("cable.sock").exists());
    server.log()
}

#[test]
fn flows_cross_a_data_plane_and_are_captured_needs_snappi_needs_tshark() {
    let folder = Folder::new();
    let _device = Run::start(
        &folder,
        &patch([("a", "memif:dut.sock,id=0,role=server"), ("b", "memif:dut.sock,id=1,role=server")]),
    );
    drive(&folder, "--allow eth2=memif:dut.sock,id=1", "end_to_end");
}

#[test]
fn every_header_is_as_asked_needs_snappi_needs_tshark() {
    drive(&Folder::new(), "", "headers");
}

#[test]
fn flows_start_pause_and_stop_one_by_one_needs_snappi() {
    drive(&Folder::new(), "", "one_by_one");
}

#[test]
fn what_is_unsupported_or_not_allowed_is_refused_by_name_needs_snappi() {
    let folder = Folder::new();
    drive(&folder, "--allow pcap:tx=allowed.pcap", "refusals");
    assert_eq!(common::capture::records(&folder.read("allowed.pcap")).len(), 7);
    assert!(!folder.path("other.pcap").exists());
}

#[test]
fn an_endless_flow_stops_when_its_controller_falls_silent_needs_snappi() {
    assert!(drive(&Folder::new(), "--idle-limit 1s", "silence").contains("flow \"endless\" was stopped"));
}

#[test]
fn a_token_is_asked_for_over_tls_needs_snappi_needs_openssl() {
    let folder = Folder::new();
    folder.write("token", TOKEN);
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=otg -keyout key.pem -out cert.pem";
    assert!(
        Command::new("openssl")
            .args(request.split(' '))
            .current_dir(folder.root())
            .output()
            .unwrap()
            .status
            .success()
    );
    drive(&folder, "--token-file token --tls-cert cert.pem --tls-key key.pem", "token");
}

#[test]
fn it_listens_beyond_loopback_only_with_a_token_and_tls() {
    let folder = Folder::new();
    folder.write("token", TOKEN);
    for options in ["", "--token-file token"] {
        let mut server = spawn(&folder, &format!("--listen 192.0.2.1:9300 {options}"));
        assert!(server.wait().code() == Some(2) && server.log().contains("needs a token and TLS"));
    }
}
