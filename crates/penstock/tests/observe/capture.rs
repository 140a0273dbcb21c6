use std::process::Command;

use penstock_packet::pcap::Reader;
use rustix::process::Signal;

use crate::{
    common::{eventually, process::Process},
    rig::{Rig, datagram, finished, tagged, to_port, watching},
};

/// Those of a file that must be sound.
pub fn frames(file: &[u8]) -> Vec<Vec<u8>> {
    let (mut reader, mut frames) = (Reader::new(file).unwrap(), Vec::new());
    while let Some(record) = reader.peek().unwrap() {
        frames.push(record.frame.to_vec());
        reader.advance();
    }
    frames
}

#[test]
fn needs_tshark_to_read_ports_directions_and_lengths() {
    let mut rig = Rig::new();
    let capture = rig.watch("capture udp and not port 9 --count 5 --snap 50 -w all.pcapng");
    rig.receive(&[to_port(1), to_port(9), tagged(to_port(2)), to_port(3)]);
    finished(capture);
    let fields =
        "frame.interface_name frame.packet_flags_direction frame.len frame.cap_len ip.ttl udp.dstport";
    let mut tshark = Command::new("tshark");
    tshark.args(["-n", "-Tfields", "-Eseparator=,", "-r"]).arg(rig.folder.path("all.pcapng"));
    tshark.args(fields.split(' ').map(|field| format!("-e{field}")));
    let found =
        finished(Process::spawn(&mut tshark)).replace("0x00000001", "in").replace("0x00000002", "out");
    let wanted =
        "lan,in,60,50,64,1 wan,out,60,50,63,1 lan,in,64,50,64,2 guests,in,60,50,64,2 wan,out,60,50,63,2";
    assert_eq!(found.lines().collect::<Vec<_>>().join(" "), wanted);
}

#[test]
fn needs_tcpdump_to_see_each_frame_as_it_comes_through_a_pipe() {
    let mut rig = Rig::new();
    let pipeline = r#""$0" capture --port wan --count 2 -w - udp | tcpdump -lntr -"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", pipeline, env!("CARGO_BIN_EXE_penstock")]).env("PENSTOCK_CONTROL", rig.run.control());
    let shell = watching(&mut shell);
    let line = |port| format!("IP 10.0.0.2.4000 > 10.9.0.1.{port}: UDP, length 18\n");
    rig.receive(&[to_port(5001)]);
    eventually("the first frame", || (shell.stdout() == line(5001)).then_some(()));
    rig.receive(&[to_port(5002)]);
    assert_eq!(finished(shell), line(5001) + &line(5002));
}

#[test]
fn an_interrupted_capture_holds_whole_frames_of_its_ports_and_direction() {
    let mut rig = Rig::new();
    let mut capture = rig.watch("capture --port lan --port wan --direction in -w in.pcapng");
    let sent = [to_port(1), datagram([10, 9, 0, 1], 2, 64, 9000), tagged(to_port(3))];
    rig.receive(&sent);
    eventually("the last frame", || {
        rig.folder.read("in.pcapng").windows(64).any(|it| it == sent[2]).then_some(())
    });
    capture.signal(Signal::INT);
    assert_eq!(capture.wait().code(), Some(0));
    assert!(capture.log().ends_with("3 captured, 0 missed\n"));
    assert!(frames(&rig.folder.read("in.pcapng")) == sent);
}

#[test]
fn what_a_timer_sends_is_captured_too() {
    let mut rig = Rig::new();
    let capture = rig.watch("capture arp dst 10.0.7.99 --port guests --count 2 -w arp.pcapng");
    rig.receive(&[datagram([10, 0, 7, 99], 1, 64, 18)]);
    finished(capture);
    let requests = frames(&rig.folder.read("arp.pcapng"));
    assert_eq!((requests.len(), &requests[1][12..14]), (2, &[8, 6][..]));
}

#[test]
fn a_refusal_is_explained_and_spares_the_file() {
    let rig = Rig::new();
    rig.folder.write("kept", "kept");
    for (words, status, wanted) in [
        ("capture -w kept port fifty", 2, "expected a port number up to 65535 after `port`, not `fifty`"),
        ("capture -w kept --port lam", 2, "there is no port `lam`"),
        ("capture -w kept --control nobody", 1, "no data plane is listening"),
        ("capture -w missing/file", 2, "cannot write missing/file"),
        ("capture -w /dev/full", 1, "No space left"),
        ("trace --port lam", 2, "there is no port `lam`"),
        ("trace --count 0", 2, "--count"),
        ("top --interval 0s", 2, "from 50ms to 1h"),
    ] {
        let output = rig.command(words).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && log.contains(wanted), "{words}: {log}");
    }
    assert_eq!(rig.folder.read("kept"), b"kept");
}

#[test]
fn a_data_plane_that_is_killed_fails_the_capture_but_not_its_file() {
    let mut rig = Rig::new();
    let mut capture = rig.watch("capture --direction in -w in.pcapng");
    rig.receive(&[to_port(1)]);
    eventually("the frame", || {
        rig.folder.read("in.pcapng").windows(60).any(|it| it == to_port(1)).then_some(())
    });
    drop(rig.run);
    assert_eq!(capture.wait().code(), Some(1));
    assert_eq!(frames(&rig.folder.read("in.pcapng")), [to_port(1)]);
}
