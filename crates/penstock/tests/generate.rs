//! `penstock gen`, as a user runs it.

mod common;

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Output, Stdio},
};

use common::{
    eventually, mirror,
    process::{Folder, Process},
    run::Run,
};
use penstock_packet::{checksum::Sum, ipv6, protocol};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::tempdir;

/// The two ends of one link, which make a cable from the generator's first port to its second.
const CABLE: &str = "--port memif:a.sock,role=server --port memif:a.sock,role=client";

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.current_dir(folder).arg("gen").args(arguments.split_whitespace());
    command
}

fn generate(folder: &Path, arguments: &str) -> Output {
    command(folder, arguments).output().unwrap()
}

fn result(folder: &Path, arguments: &str) -> Value {
    let output = generate(folder, &format!("--json {arguments}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn counts<const N: usize>(result: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| result[name].as_u64().unwrap_or_else(|| panic!("no {name} in {result}")))
}

/// Each record's time in nanoseconds, and its frame.
fn capture(path: &Path) -> Vec<(u64, Vec<u8>)> {
    let bytes = fs::read(path).unwrap();
    let word = |at: usize| u64::from(u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()));
    let (tick, mut at, mut records) = (if word(0) == 0xa1b2_3c4d { 1 } else { 1000 }, 24, Vec::new());
    while at < bytes.len() {
        let end = at + 16 + word(at + 8) as usize;
        records.push((word(at) * 1_000_000_000 + word(at + 4) * tick, bytes[at + 16..end].to_vec()));
        at = end;
    }
    records
}

#[test]
fn ten_hours_go_into_a_file_at_once_and_without_the_fcs() {
    let folder = tempdir().unwrap();
    let result = result(folder.path(), "--port pcap:tx=out.pcap --rate 0.001pps --duration 10h --size 64");
    assert_eq!(counts(&result, ["sent", "sent_bytes", "unsent", "received"]), [36, 36 * 64, 0, 0]);
    assert_eq!((&result["latency_ns"], &result["limited_by"]), (&Value::Null, &Value::Null));
    let records: Vec<_> =
        capture(&folder.path().join("out.pcap")).iter().map(|(at, frame)| (*at, frame.len())).collect();
    assert_eq!(records, (0..36).map(|n| (n * 1_000_000_000_000, 60)).collect::<Vec<_>>());
}

#[test]
fn a_duration_may_be_written_as_a_search_asks_for_it() {
    let folder = tempdir().unwrap();
    for (rate, duration, sent) in [("100pps", "0.16666666666666666s", 17), ("100Mpps", "6.02e-6s", 602)] {
        let result =
            result(folder.path(), &format!("--port pcap:tx=out.pcap --rate {rate} --duration {duration}"));
        assert_eq!(counts(&result, ["sent"]), [sent]);
    }
}

#[test]
fn a_capture_of_a_trial_is_received_by_the_same_trial_alone() {
    let folder = tempdir().unwrap();
    result(folder.path(), "--port pcap:tx=out.pcap --rate 10pps --duration 1s");
    let again = result(folder.path(), "--port pcap:rx=out.pcap --rate 10pps --duration 1s");
    assert_eq!(counts(&again, ["received", "received_bytes", "lost"]), [10, 640, 0]);
    assert_eq!(again["latency_ns"], json!({"min": 0, "mean": 0, "p50": 0, "p90": 0, "p99": 0, "max": 0}));
    let shorter = result(folder.path(), "--port pcap:rx=out.pcap --rate 10pps --duration 200ms --drain 0s");
    assert_eq!(counts(&shorter, ["sent", "received", "late"]), [2, 2, 8]);
}

#[test]
fn a_capture_that_trickles_through_a_pipe_counts_as_a_file_does() {
    let folder = tempdir().unwrap();
    result(folder.path(), "--port pcap:tx=out.pcap --rate 10pps --duration 1s");
    let mut command =
        command(folder.path(), "--json --port pcap:rx=/dev/stdin --rate 10pps --duration 500ms --drain 0s");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    for piece in fs::read(folder.path().join("out.pcap")).unwrap().chunks(50) {
        pipe.write_all(piece).unwrap();
        // The counts are the same at any pace, but only a slow one leaves the pipe empty.
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    drop(pipe);
    let result: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(counts(&result, ["sent", "received", "late"]), [5, 5, 5]);
    assert_eq!(result["latency_ns"]["max"], 0);
}

#[test]
fn a_capture_on_standard_output_is_not_mixed_with_the_result() {
    let output = generate(tempdir().unwrap().path(), "--port pcap:tx=/dev/stdout --rate 10pps --duration 1s");
    assert_eq!(output.stdout.len(), 24 + 10 * (16 + 60));
    assert!(String::from_utf8_lossy(&output.stderr).contains("sent"));
}

#[test]
fn imix_at_line_rate_prints_its_mix() {
    let arguments = "--port pcap:tx=out.pcap --rate 100% --line-rate 10Gbps --duration 1ms --size imix";
    let text = String::from_utf8(generate(tempdir().unwrap().path(), arguments).stdout).unwrap();
    assert!(text.contains("64:7,570:4,1518:1 (mean 353.83)") && text.contains(" 3344 "), "{text}");
}

#[test]
fn addresses_are_as_given() {
    let folder = tempdir().unwrap();
    let ports = "--port pcap:tx=a.pcap pcap:tx=b.pcap --rate 8pps --duration 1s --flows 4";
    let addresses = "--ip fd00::10,fd01::20 --mac 02:00:00:00:00:0a,02:00:00:00:00:0b";
    result(folder.path(), &format!("{ports} {addresses} --next-hop 02:00:00:00:00:01,02:00:00:00:00:02"));
    let mut flows = Vec::new();
    for (_, frame) in capture(&folder.path().join("b.pcap")) {
        assert_eq!((frame.len(), &frame[..12]), (74, &[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 0x0b][..]));
        let ip = ipv6::View::new(&frame[14..]).unwrap();
        let pseudo = Sum::pseudo_header(ip.source().into(), ip.destination().into(), protocol::UDP, 20);
        assert_eq!(pseudo.bytes(ip.payload()).finish(), 0);
        flows.push(format!("{} {}", ip.source(), ip.destination()));
    }
    flows.sort();
    assert_eq!(flows, ["fd01::20 fd00::10", "fd01::21 fd00::11", "fd01::22 fd00::12", "fd01::23 fd00::13"]);
}

#[test]
fn bad_input_is_refused_before_a_file_is_touched() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("out.pcap"), "precious").unwrap();
    let crowd = format!("--rate 1kpps --duration 1s --flows 1048577 --port{}", " pcap:tx=b.pcap".repeat(9));
    for (arguments, wanted) in [
        ("--rate 1kpps --duration 1s --size 3", "minimum is 64"),
        ("--rate 1kpps --duration 1s --size 64 --ipv6", "minimum is 78"),
        ("--rate 1000 --duration 1s", "10Mpps"),
        ("--rate 1e30pps --duration 1s", "10Gpps"),
        ("--rate 50% --duration 1s", "--line-rate"),
        ("--rate 1Gbps --line-rate 1Gbps --duration 1s", "does not fit"),
        ("--rate max --duration 1s", "other than max"),
        ("--rate 1kpps --duration 0s", "some time"),
        ("--rate 1kpps --duration 5", "500ms"),
        ("--rate 1kpps --duration 1s --drain 500000000000years", "365 days"),
        ("--rate 1kpps --duration 1s --flows 3000000", "2097152"),
        ("--rate 1kpps --duration 1s --ip 10.0.0.1", "--ip needs 2"),
        ("--rate 1kpps --duration 1s --ipv6 --ip 10.0.0.1,10.0.0.2", "--ipv6"),
        ("--rate 1kpps --duration 1s --port pcap:tx=b.pcap pcap:tx=c.pcap", "pairs"),
        ("--rate 1kpps --duration 1s --port pcap:rx=out.pcap", "out.pcap"),
        (&crowd, "overlap beyond 1048576 flows"),
    ] {
        let output = generate(folder.path(), &format!("--port pcap:tx=out.pcap {arguments}"));
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(wanted), "{arguments}: {said}");
    }
    assert_eq!(fs::read(folder.path().join("out.pcap")).unwrap(), b"precious");
}

#[test]
fn every_frame_sent_over_memif_comes_back() {
    for client in ["", ",zero_copy=true"] {
        let folder = tempdir().unwrap();
        let result =
            result(folder.path(), &format!("{CABLE}{client} --rate 4kpps --duration 50ms --size 64,9000"));
        assert_eq!(counts(&result, ["sent", "received", "received_bytes"]), [200, 200, 100 * 9064]);
        assert_eq!(counts(&result, ["unsent", "lost", "duplicate", "reordered", "late", "foreign"]), [0; 6]);
        assert!(counts(&result["latency_ns"], ["min", "p50", "p90", "p99", "max"]).is_sorted());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

#[test]
fn flows_are_spread_over_the_queues_that_the_client_has() {
    for (ours, theirs) in [(3, 3), (4, 2)] {
        let folder = Folder::new();
        let _peer = Run::start(&folder, &mirror("a", &format!("memif:a.sock,queues={theirs}")));
        let port = format!("--port memif:a.sock,role=server,queues={ours} --flows 7");
        let paced = result(folder.root(), &format!("{port} --rate 240pps --duration 1s"));
        assert_eq!(counts(&paced, ["sent", "received", "reordered", "late"]), [240, 240, 0, 0]);
        let flood = result(folder.root(), &format!("{port} --rate max --duration 500ms"));
        assert!(counts(&flood, ["received"]) > [0] && flood["samples"]["foreign"] == 0, "{flood}");
    }
}

#[test]
fn latency_is_given_by_direction_with_the_generators_floor() {
    let result = result(tempdir().unwrap().path(), &format!("{CABLE} --rate 1kpps --duration 5ms"));
    let ways = result["directions"].as_array().unwrap();
    let described = Vec::from_iter(ways.iter().map(|way| counts(way, ["from_port", "to_port", "received"])));
    assert_eq!(described, [[0, 1, 3], [1, 0, 2]]);
    assert!(ways[0]["histogram"].as_str().unwrap().starts_with("HISTF"));
    assert!(counts(&result["latency_floor_ns"], ["min", "p50", "max"]).is_sorted());
}

#[test]
fn a_flood_is_counted_and_sampled_and_claims_no_more() {
    let result = result(
        tempdir().unwrap().path(),
        &format!("{CABLE} --rate max --duration 200ms --flows 5000 --size 64:5,9000:1"),
    );
    let ([sent, received], [taken, foreign]) =
        (counts(&result, ["sent", "received"]), counts(&result["samples"], ["taken", "foreign"]));
    assert!(sent > 0 && received == sent && taken > 0 && foreign == 0, "{result}");
    assert!(
        result["duplicate"].is_null() && result["latency_ns"].is_null() && result["limited_by"].is_string()
    );
}

#[test]
fn a_frame_that_can_never_fit_the_ring_is_an_error() {
    for (client, rate) in
        [("", "1kpps"), ("", "max"), (",zero_copy=true", "1kpps"), (",zero_copy=true", "max")]
    {
        let ports = format!("--port memif:a.sock,role=client,ring=4{client} memif:a.sock,role=server");
        let output =
            generate(tempdir().unwrap().path(), &format!("{ports} --rate {rate} --duration 60s --size 9000"));
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("port 0: a frame of 9000 bytes needs more than the whole ring"), "{said}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    }
}

#[test]
fn the_log_names_ports_by_number() {
    let output =
        generate(tempdir().unwrap().path(), &format!("{CABLE} --rate 1pps --duration 1ms --drain 0s"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.lines().any(|line| line == "port 0: link up"), "{said}");
}

#[test]
fn frame_size_is_the_mean_of_the_mix() {
    let result =
        result(tempdir().unwrap().path(), "--port pcap:tx=a --rate 1pps --duration 1s --size 64,128");
    assert_eq!((&result["frame_size"], &result["frame_mix"]), (&json!(96.0), &json!("64:1,128:1")));
}

#[test]
fn a_link_that_never_comes_is_a_failure() {
    let output = generate(
        tempdir().unwrap().path(),
        "--port memif:a.sock,role=server --rate 1pps --duration 1s --wait 10ms",
    );
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("port 0 has no link after 10ms"));
}

/// Starts it, with SIGHUP as `env` sets it for `hangup`, and returns once it waits for a link.
fn waiting(folder: &Folder, hangup: &str) -> Process {
    let mut command = Command::new("env");
    command.current_dir(folder.root()).args([hangup, env!("CARGO_BIN_EXE_penstock")]);
    command.args(
        "gen --port memif:a.sock,role=server --rate 1pps --duration 1ms --drain 0s --wait 1h".split(' '),
    );
    let process = Process::spawn(&mut command);
    eventually("it to wait", || process.log().contains("waiting for links").then_some(()));
    assert!(folder.path("a.sock").exists());
    process
}

#[test]
fn a_signal_leaves_no_socket() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let folder = Folder::new();
        let mut process = waiting(&folder, "--default-signal=HUP");
        process.signal(signal);
        assert!(process.wait().code() == Some(1) && process.log().contains("interrupted"));
        assert_eq!(fs::read_dir(folder.root()).unwrap().count(), 0);
    }
}

#[test]
fn sighup_stays_ignored_as_under_nohup() {
    let folder = Folder::new();
    let mut process = waiting(&folder, "--ignore-signal=HUP");
    process.signal(Signal::HUP);
    let _peer = Run::start(&folder, &mirror("a", "memif:a.sock"));
    assert!(process.wait().success());
}

#[test]
fn servers_share_a_socket_however_they_spell_it() {
    let servers = "memif:a.sock,role=server memif:a.sock memif:./a.sock,role=server,id=1 memif:a.sock,id=1";
    let result = result(tempdir().unwrap().path(), &format!("--port {servers} --rate 4kpps --duration .05s"));
    assert_eq!(counts(&result, ["sent", "received"]), [200, 200]);
}

#[test]
fn the_table_does_not_call_frames_lost_that_had_no_way_back() {
    let folder = tempdir().unwrap();
    result(folder.path(), "--port pcap:tx=empty.pcap --rate 1pps --duration 1s --size 100");
    fs::File::options().write(true).open(folder.path().join("empty.pcap")).unwrap().set_len(24).unwrap();
    for (ports, one_way, lost) in [
        ("pcap:tx=a", Some("10"), "0"),
        ("pcap:tx=a pcap:tx=b", Some("10"), "0"),
        ("pcap:tx=a pcap:rx=empty.pcap", Some("5"), "5"),
        ("pcap:tx=a,rx=empty.pcap", None, "10"),
    ] {
        let arguments = format!("--port {ports} --rate 10pps --duration 1s");
        let table = String::from_utf8(generate(folder.path(), &arguments).stdout).unwrap();
        let row = |name| table.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        assert_eq!((row("one-way"), row("lost")), (one_way, Some(lost)), "{table}");
        assert_eq!(table.contains("could not come back"), one_way.is_some(), "{table}");
        assert_eq!(result(folder.path(), &arguments)["lost"], 10);
    }
}
