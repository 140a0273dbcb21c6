use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    common::{
        capture::{PCAP, timed},
        eventually,
        process::{Folder, Process},
    },
    rig::{LIVE, ROUTER, Rig, datagram, finished, tagged, to_port},
};

fn packets(trace: Process) -> Vec<Value> {
    let mut document: Value = serde_json::from_str(&finished(trace)).unwrap();
    assert_eq!(document["missed"], 0);
    serde_json::from_value(document["packets"].take()).unwrap()
}

fn stages(way: &Value) -> Vec<&str> {
    way["steps"].as_array().unwrap().iter().map(|step| step["stage"].as_str().unwrap()).collect()
}

#[test]
fn a_routed_packet_is_told_with_its_route_and_its_changes() {
    let mut rig = Rig::new();
    let trace = rig.watch("trace udp port 53 --count 1");
    rig.receive(&[to_port(52), to_port(53)]);
    let wanted = "from lan: 10.0.0.2:4000 > 10.9.0.1:53 udp, ttl 64, 60 bytes
  vlan-input
  ip-input
  ip4-forward  via 10.0.1.2 dev wan
               src mac 02:00:00:00:00:02 -> 02:00:00:00:01:01
               dst mac 02:00:00:00:00:01 -> 02:00:00:00:01:02
               ttl 64 -> 63
  sent to wan

";
    assert_eq!(finished(trace).split_once(' ').unwrap().1, wanted);
    assert_eq!(rig.run.stop().json["ports"]["wan"]["tx_packets"], 2);
}

#[test]
fn traces_at_once_each_get_their_own_packets() {
    let mut rig = Rig::new();
    let [dropped, guests, held] = ["--dropped", "--port guests", "host 10.0.1.99"]
        .map(|choice| rig.watch(&format!("trace --json --count 1 {choice}")));
    let (expiring, unknown) = (datagram([10, 9, 0, 1], 2, 1, 18), datagram([10, 0, 1, 99], 4, 64, 18));
    rig.receive(&[to_port(1), expiring, tagged(to_port(3)), unknown]);

    let dropped = packets(dropped).remove(0);
    assert_eq!([&dropped["fate"], &dropped["drop"]], ["dropped", "ttl-expired"]);
    assert!(dropped["cause"].as_str().unwrap().contains("TTL"));
    let error = &dropped["steps"][2]["made"][0];
    assert_eq!(error["packet"], "10.0.0.1 > 10.0.0.2 icmp time exceeded, ttl 64, 88 bytes");
    assert_eq!([&error["fate"], &error["to"]], ["sent", "lan"]);

    let guests = packets(guests).remove(0);
    assert_eq!(stages(&guests), ["vlan-input", "receive guests", "ip-input", "ip4-forward"]);
    assert_eq!(guests["steps"][0]["notes"], json!(["vlan 7 -> none", "length 64 -> 60"]));

    let held = packets(held).remove(0);
    assert_eq!(held["fate"], "held");
    assert!(held.to_string().contains("arp who has 10.0.1.99, tell 10.0.1.1"), "{held}");
}

#[test]
fn watches_follow_their_ports_through_an_apply() {
    let mut rig = Rig::new();
    let trace = rig.watch("trace --json --count 1 --port lan");
    let capture = rig.watch("capture --port wan --count 1 -w wan.pcapng udp");
    let added = "[ports.added]\ndevice = 'pcap:tx=added.out'\naddresses = ['10.0.5.1/24']\n";
    rig.folder.write("new.toml", format!("{added}{LIVE}{ROUTER}"));
    finished(Process::spawn(&mut rig.command("apply new.toml")));
    rig.receive(&[datagram([10, 0, 0, 1], 1, 64, 18), to_port(2)]);
    let packet = packets(trace).remove(0);
    assert_eq!([&packet["from"], &packet["drop"]], ["lan", "local-no-service"]);
    finished(capture);
    assert_eq!(crate::capture::frames(&rig.folder.read("wan.pcapng"))[0][34..], to_port(2)[34..]);
}

#[test]
fn a_signal_or_the_end_of_the_data_plane_leaves_a_whole_document() {
    let mut rig = Rig::new();
    let [interrupted, outlasting] = [(); 2].map(|()| rig.watch("trace --json"));
    interrupted.signal(Signal::INT);
    assert!(packets(interrupted).is_empty());
    rig.receive(&[to_port(1)]);
    rig.run.wait_for_port("wan", "tx_packets", 1);
    rig.run.stop();
    assert_eq!(packets(outlasting).len(), 1);
}

#[test]
fn a_client_that_leaves_makes_room_for_another() {
    let rig = Rig::new();
    let mut all: Vec<_> = (0..16).map(|_| rig.watch("trace")).collect();
    let one_more = || rig.command("capture --duration 1ms -w none").output().unwrap();
    let refused = one_more();
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("16 traces and captures are running"));
    all.pop();
    eventually("room for a capture", || one_more().status.success().then_some(()));
}

#[test]
fn a_run_over_files_traces_every_packet_and_forwards_the_same() {
    let folder = Folder::new();
    let frames: Vec<_> = (0..9000).map(|n| datagram([10, 9, 0, 1], n, 1 + (n % 3) as u8, 18)).collect();
    folder.write("lan.in", PCAP.file(&timed(&frames)));
    folder.write("run.toml", ROUTER);
    let run = |options: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        let output =
            command.args(["run", "run.toml"]).args(options).current_dir(folder.root()).output().unwrap();
        assert!(output.status.success());
        (
            String::from_utf8(output.stderr).unwrap(),
            [output.stdout, folder.read("lan.out"), folder.read("wan.out")],
        )
    };
    let ((_, plain), (log, traced)) = (run(&[]), run(&["--trace"]));
    assert!(plain == traced);
    assert_eq!(
        [" from lan: ", "\n  sent to wan", "\n  dropped as ttl-expired"]
            .map(|text| log.matches(text).count()),
        [9000, 6000, 3000]
    );
    assert!(log.contains("2023-11-14T22:13:20.000001Z from lan: 10.0.0.2:4000 > 10.9.0.1:1 udp"));
    assert_eq!(run(&["--trace=dst port 7"]).0.matches(" from lan: ").count(), 1);
}
