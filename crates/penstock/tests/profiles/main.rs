//! `penstock gen --profile`, as a user runs it.

#[path = "../common/mod.rs"]
mod common;
mod linux;
// The ports' own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../ports/tests/conformance/namespace.rs"]
mod namespace;
mod replay;

use std::process::Command;

use common::{
    eventually, mirror,
    process::{Folder, Process},
    run::Run,
};
use rustix::process::Signal;
use serde_json::{Value, json};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/profiles");
const CABLE: &str = "--port memif:a.sock,role=server --port memif:a.sock,role=client";
/// One stream that fits a short head, and one that does not.
const TWO_WAYS: &str = "[streams.short]\nrate = '40kpps'\ncount = 3000\nsize = '64,9000'\nheaders = ['ethernet', 'ipv4', 'udp']\n\
                        [streams.long]\nfrom = 1\nrate = '20kpps'\ncount = 2000\nheaders = ['ethernet', 'ipv6', 'gre', 'ipv6', 'tcp']";

fn spawn(folder: &Folder, profile: &str, arguments: &str) -> Process {
    folder.write("profile.toml", format!("version = 1\n{profile}"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.current_dir(folder.root()).args(["gen", "--profile", "profile.toml"]);
    Process::spawn(command.args(arguments.split_whitespace()))
}

#[track_caller]
fn ended(folder: &Folder, profile: &str, arguments: &str, code: i32) -> Process {
    let mut process = spawn(folder, profile, arguments);
    assert_eq!(process.wait().code(), Some(code));
    process
}

#[track_caller]
fn result(folder: &Folder, profile: &str, arguments: &str) -> Value {
    serde_json::from_str(&ended(folder, profile, &format!("--json {arguments}"), 0).stdout()).unwrap()
}

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{EXAMPLES}/{name}.toml")).unwrap().replace("version = 1", "")
}

#[track_caller]
fn assert_all_back(result: &Value, frames: u64) {
    let counts =
        ["sent", "received", "unsent", "lost", "duplicate", "reordered", "late"].map(|key| &result[key]);
    assert_eq!(json!(counts), json!([frames, frames, 0, 0, 0, 0, 0]), "{result}");
    assert!(
        ["min", "p50", "p90", "p99", "max"]
            .map(|key| result["latency_ns"][key].as_u64().unwrap())
            .is_sorted()
    );
}

#[test]
fn every_frame_sent_over_memif_comes_back() {
    for client in ["", ",zero_copy=true"] {
        let result = result(&Folder::new(), TWO_WAYS, &format!("{CABLE}{client}"));
        assert_all_back(&result, 5000);
        let [short, long] = [0, 1].map(|stream| &result["streams"][stream]);
        assert_eq!(
            json!([short["name"], short["received_bytes"], long["to_port"]]),
            json!(["short", 1500 * 9064, 0])
        );
    }
}

#[test]
fn workers_share_the_queues_needs_two_cpus() {
    let (folder, cpus) =
        (Folder::new(), common::two_workers().replace(['\'', '='], "").replace("workers", "--workers"));
    let ports = "--port memif:a.sock,role=server,queues=3 --port memif:a.sock,queues=3";
    assert_all_back(&result(&folder, TWO_WAYS, &format!("{ports} {cpus} --drain 2s")), 5000);
    let lone = ended(
        &folder,
        &example("speed"),
        &format!("--port memif:a.sock {cpus} --rate 1pps --duration 1s"),
        2,
    );
    assert!(lone.log().contains("2 workers need as many queues"));
}

#[test]
fn a_flood_is_accounted_for() {
    let folder = Folder::new();
    let _peer = Run::start(&folder, &mirror("a", "memif:a.sock"));
    let result =
        result(&folder, &example("speed"), "--port memif:a.sock,role=server --rate max --duration 300ms");
    assert!(
        result["received"].as_u64() > Some(0) && result["unsent"].is_null() && result["duplicate"] == 0,
        "{result}"
    );
}

#[test]
fn the_examples_write_the_same_bytes_each_time() {
    for name in ["mix", "tunnels", "speed"] {
        let folder = Folder::new();
        let sent = ["a", "b"].map(|file| {
            result(&folder, &example(name), &format!("--port pcap:tx={file} --rate 100kpps --duration 10ms"))
                ["sent"]
                .clone()
        });
        assert_eq!(sent[0], common::capture::records(&folder.read("a")).len());
        assert!(folder.read("a") == folder.read("b") && sent[0].as_u64() > Some(900));
    }
}

#[test]
fn the_live_view_runs_until_a_signal_which_leaves_a_result() {
    let folder = Folder::new();
    let mut process = spawn(&folder, &example("mix"), &format!("{CABLE} --rate 1kpps --duration 1h --live"));
    eventually("the view", || {
        ["tx Mpps", "voice"].iter().all(|text| process.log().contains(text)).then_some(())
    });
    process.signal(Signal::INT);
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.stdout().contains("70:7,570:4,1518:1 (mean 357.33)") && !folder.path("a.sock").exists());
}

#[test]
fn a_bad_profile_is_refused_before_a_file_is_touched() {
    let folder = Folder::new();
    folder.write("out.pcap", "precious");
    let profile = example("mix").replace("id = 100", "id = 5000");
    let refused = ended(&folder, &profile, "--port pcap:tx=out.pcap --rate 1pps --duration 1s", 2);
    assert!(refused.log().contains("stream `voice`: vlan: `id` cannot be `5000`"));
    ended(&folder, &example("mix"), "--port pcap:tx=out.pcap --rate 1pps --duration 1s --flows 2", 2);
    assert_eq!(folder.read("out.pcap"), b"precious");
}

#[test]
fn a_frame_that_can_never_fit_the_ring_is_an_error() {
    for headers in ["'ipv4'", "'ipv6', 'ipv6'"] {
        let profile = format!(
            "[streams.a]\nrate = '1kpps'\ncount = 1\nsize = 16000\nheaders = ['ethernet', {headers}]"
        );
        assert!(ended(&Folder::new(), &profile, &format!("{CABLE},ring=4"), 2).log().contains("16000 bytes"));
    }
}

#[test]
fn neighbours_are_found_and_answered_on_vlans() {
    let folder = Folder::new();
    let config = "[ports.trunk]\ndevice = 'memif:a.sock'\n\
                  [ports.a]\nparent = 'trunk'\nvlan = 10\naddresses = ['10.0.0.1/24']\n\
                  [ports.b]\nparent = 'trunk'\nvlan = 20\naddresses = ['10.0.1.1/24']\n";
    let _router = Run::start(&folder, config);
    let profile = "[ports.0]\naddresses = ['10.0.0.2', '10.0.1.2']\n\
                   [streams.a]\nrate = '10pps'\ncount = 2\nnext_hop = '10.0.0.1'\n\
                   headers = ['ethernet', { type = 'vlan', id = 10 }, { type = 'ipv4', dst = '10.0.1.2' }, 'udp']";
    assert_all_back(&result(&folder, profile, "--port memif:a.sock,role=server --drain 2s"), 2);
}

#[test]
fn frames_come_back_from_a_virtio_driver_needs_testpmd() {
    let folder = Folder::new();
    let arguments = "--port vhost:a.sock,role=server --wait 60s --drain 3s --json";
    // The link comes up before testpmd forwards, and frames that are sent in between are lost.
    let profile = format!("{}rate = '1kpps'\ncount = 50\nstart = '3s'", example("speed"));
    let mut process = spawn(&folder, &profile, arguments);
    eventually("the socket", || folder.path("a.sock").exists().then_some(()));
    let mut testpmd = Command::new("dpdk-testpmd");
    testpmd.current_dir(folder.root()).env("RUNTIME_DIRECTORY", folder.root());
    testpmd.arg(format!("--lcores=(0,1)@({})", penstock_host::allowed_cpus().unwrap()));
    let options = "--no-pci --no-huge -m 128 --no-shconf --no-telemetry --vdev=net_virtio_user0,path=a.sock \
                   -- --interactive --auto-start --no-flush-rx --no-mlockall --total-num-mbufs=8192";
    let _testpmd = Process::spawn(testpmd.args(options.split(' ')));
    assert!(process.wait().success());
    assert_all_back(&serde_json::from_str(&process.stdout()).unwrap(), 50);
}
