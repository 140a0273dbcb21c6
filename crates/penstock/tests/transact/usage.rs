//! What it prints, how it ends, and what it refuses.

use super::*;
use crate::common::capture::{PCAP, frames_of, timed};

#[test]
fn the_table_has_counts_and_rates() {
    let text = ended(start(&Folder::new(), &format!("{CABLE} {LOAD} --kind tcp-tput")), 0).stdout();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["0.063 s of tcp-tput over 126 sessions", "completed 126 2000.0", "received 2016 32000.0"] {
        assert!(words.contains(part), "{text}");
    }
    assert!(words.ends_with("Lost 0 of 2016 packets."), "{text}");
}

#[test]
fn loss_is_a_result_and_no_failure() {
    let folder = Folder::new();
    let client = "--side client --port pcap:tx=out.pcap --next-hop 02:00:00:00:00:09";
    let result = result(&folder, &format!("{client} --kind tcp-cps --rate 1ktps --drain 1ms"));
    assert_eq!((&result["lost"], &result["transactions"]["started"]), (&json!(63), &json!(63)));
    let frames = frames_of(&folder.read("out.pcap"));
    assert_eq!(frames.iter().filter(|syn| syn[..6] == [2, 0, 0, 0, 0, 9] && syn[47] == 2).count(), 63);
}

#[test]
fn an_interrupted_trial_prints_its_counts_so_far() {
    let folder = Folder::new();
    let client = "--side client --port pcap:tx=out.pcap --next-hop 02:00:00:00:00:09";
    let trial = start(&folder, &format!("--json {client} --kind udp-cps --rate 10ktps --sessions 1000000"));
    eventually("frames", || (folder.path("out.pcap").metadata().ok()?.len() > 1000).then_some(()));
    let result = interrupt(trial, 1);
    let started = result["transactions"]["started"].as_u64().unwrap();
    assert!(result["seconds"].as_f64().unwrap() < 100.0, "{result}");
    assert_eq!(frames_of(&folder.read("out.pcap")).len() as u64, started);
}

#[test]
fn a_server_fails_only_if_it_is_stopped_before_its_time() {
    let (folder, port) = (Folder::new(), "--port pcap:tx=/dev/null");
    assert_eq!(result(&folder, &format!("--side server {port} --duration 10ms"))["seconds"], 0.01);
    assert_eq!(interrupt(serve(&folder, &format!("{port} --duration 1h")), 1)["opened"], 0);
    assert_eq!(interrupt(serve(&folder, &format!("{port} --ip 10.0.0.1")), 0)["opened"], 0);
}

#[test]
fn a_server_answers_only_sound_frames_that_are_for_it() {
    let folder = Folder::new();
    let request = |rest: &str| {
        let client = "--side client --port pcap:tx=one.pcap --next-hop 02:02:00:00:00:01";
        result(&folder, &format!("{client} --sessions 1 --rate 1ktps --drain 0s {rest}"));
        frames_of(&folder.read("one.pcap")).remove(0)
    };
    let syn = request("--kind tcp-cps");
    let changed = |at: usize, byte: u8| [&syn[..at], &[byte], &syn[at + 1..]].concat();
    let sound = [syn.clone(), request("--kind udp-cps --size 1518")];
    // Cut short, with a wrong IP checksum, and with a TCP header of no length.
    let damaged = [syn[..40].to_vec(), changed(22, 1), changed(46, 0)];
    // For another station, protocol or port, and too long to answer.
    let foreign = [changed(5, 9), changed(12, 0x88), changed(36, 0), request("--kind udp-cps --size 1519")];
    let stray = [changed(47, 0x01)];
    folder.write("in.pcap", PCAP.file(&timed(&[&damaged[..], &foreign, &stray, &sound].concat())));
    let served = result(&folder, "--side server --port pcap:rx=in.pcap,tx=out.pcap --duration 100ms");
    let wanted = json!({
        "seconds": 0.1, "opened": 1, "requests": 1, "closed": 0, "reset": 0, "sent": 2,
        "ignored": {"stray": 1, "damaged": 3, "foreign": 4},
    });
    assert_eq!(served, wanted);
    assert_eq!(Vec::from_iter(frames_of(&folder.read("out.pcap")).iter().map(Vec::len)), [60, 1514]);
}

#[test]
fn a_link_that_never_comes_up_is_a_failure() {
    let arguments =
        format!("--side client --port memif:a.sock,role=server --wait 10ms {LOAD} --kind tcp-cps");
    assert!(ended(start(&Folder::new(), &arguments), 1).log().contains("port 0 has no link after 10ms"));
}

#[test]
fn bad_options_are_refused_before_a_file_is_emptied() {
    let folder = Folder::new();
    folder.write("kept.pcap", "kept");
    let client = |rest| format!("--side client --kind tcp-cps --rate 1ktps {rest}");
    for (arguments, why) in [
        ("--kind tcp-cps --rate 1ktps".into(), "give two ports, or one port and --side"),
        (client("--port pcap:tx=/dev/null"), "give two ports, or one port and --side"),
        ("--side client --rate 1ktps".into(), "need --kind and --rate"),
        ("--side client --kind tcp".into(), "use udp-cps, tcp-cps"),
        ("--side client --rate 1Mpps".into(), "such as 500tps"),
        ("--side client --kind udp-cps --rate 2Gtps".into(), "the rate must be between"),
        (client("--sessions 16515073"), "1 to 16515072 sessions"),
        (client("--size 63"), "64 to 9216 bytes"),
        (client("--duration 0s"), "must last some time"),
        (client("--ip 10.0.0.1"), "--ip needs two addresses here, not 1"),
        (client("--ip 10.0.0.1,10.0.0.2 --sessions 64"), "overlap"),
        (client("--mac 01:00:00:00:00:01"), "no station's"),
        (client("--next-hop fd00::1"), "a MAC address or an IPv4 address"),
        ("--side server --rate 1ktps".into(), "--rate is for clients"),
        ("--side server --ip 10.0.0.1,10.0.0.2".into(), "--ip needs one address here, not 2"),
        ("--side server --servers 4294967295".into(), "not all unicast"),
        ("--side server --size 1".into(), "64 to 9216 bytes"),
        ("--side server --service 0".into(), "cannot be 0"),
    ] {
        let log = ended(start(&folder, &format!("--port pcap:tx=kept.pcap {arguments}")), 2).log();
        assert!(log.contains(why), "{arguments}: {log}");
        assert_eq!(folder.read("kept.pcap"), b"kept");
    }
}
