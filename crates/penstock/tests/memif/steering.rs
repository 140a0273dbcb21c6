//! RSS, flow rules and the pipeline, with two workers.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use crate::{
    common::{
        eventually, mirror, port,
        process::{Folder, Process},
        run::Run,
        two_workers,
    },
    peer::{PLAIN, Peer, Terms},
    wire::{ROLES, Role, Wire, send},
};

/// UDP between a client's port `flow` and a server's port 53. A reply swaps the ends.
fn datagram(flow: u16, is_reply: bool, number: usize) -> Vec<u8> {
    let mut ends = [(1, flow), (2, 53)];
    ends.rotate_left(is_reply.into());
    let [(from, from_port), (to, to_port)] = ends;
    let ethernet = [2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 8, 0];
    let ip = [0x45, 0, 0, 46, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 0, from, 10, 0, 0, to];
    let udp = [from_port, to_port, 26, 0].map(u16::to_be_bytes);
    [&ethernet[..], &ip, udp.as_flattened(), &[0; 10], &number.to_be_bytes()].concat()
}

/// Flow N has 2^N frames, so a count of frames tells which flows they were.
fn flows(count: u16, is_reply: bool) -> Vec<Vec<u8>> {
    let mut flows: Vec<_> = (0..count).flat_map(|flow| vec![flow; 1 << flow]).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut flows);
    flows.into_iter().enumerate().map(|(number, flow)| datagram(flow, is_reply, number)).collect()
}

/// Sends `frames` in at `from`. All must come out at `to`, each flow's in order.
#[track_caller]
fn pass_flows(from: &Peer, to: &Peer, frames: &[Vec<u8>]) {
    let (mut unsent, mut room) = (frames.iter().peekable(), to.receivers[0].place.slots);
    let mut on_the_way = HashMap::<_, VecDeque<_>>::new();
    for _ in frames {
        let found = eventually("a frame to pass", || {
            while let Some(frame) = unsent.next_if(|frame| room > 0 && from.senders[0].try_send(frame)) {
                on_the_way.entry(frame[..38].to_vec()).or_default().push_back(frame);
                room -= 1;
            }
            to.receivers.iter().find_map(|ring| ring.try_receive())
        });
        assert_eq!(on_the_way.get_mut(&found[..38]).and_then(VecDeque::pop_front), Some(&found));
        room += 1;
    }
}

/// The packets that went through the stage `name` on each worker.
fn through(json: &Value, name: &str) -> [u64; 2] {
    [0, 1].map(|worker| {
        let stages = json["workers"][worker]["stages"].as_array().unwrap();
        stages
            .iter()
            .filter(|stage| stage["name"] == name)
            .map(|stage| stage["packets"].as_u64().unwrap())
            .sum()
    })
}

/// Two ports that both have `keys`, on a bridge.
fn bridged(wires: &[Wire; 2], keys: &str) -> String {
    let ports: String = wires.iter().map(|wire| port(wire.port().0, &wire.device) + keys + "\n").collect();
    ports + "[bridges.lan]\nports = ['a', 'b']\n"
}

#[test]
fn rss_spreads_flows_in_order_and_both_directions_meet_needs_two_cpus() {
    for role in ROLES {
        let folder = Folder::new();
        let wires = ["a", "b"].map(|name| Wire::new(&folder, name, role));
        let run = Run::start(&folder, &(two_workers() + &bridged(&wires, "rss = true")));
        let [a, b] = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
        pass_flows(&a, &b, &flows(12, false));
        pass_flows(&b, &a, &flows(12, true));
        let ended = run.stop();
        ended.assert_drops(&[]);
        ended.assert_logged(&["port a: RSS in software"]);
        // Each worker polls one port, and takes from the other just the flows that it keeps of its own.
        let ([_, second], [first, _]) = (through(&ended.json, "take a"), through(&ended.json, "take b"));
        assert!(
            first > 0 && second > 0 && first & second == 0 && first | second == 0xfff,
            "{first:x} {second:x}"
        );
        assert_eq!(through(&ended.json, "bridge lan"), [2 * first, 2 * second]);
    }
}

#[test]
fn rules_drop_flows_or_move_them_to_a_queues_worker_needs_two_cpus() {
    let rules = "\
        queue 0 udp from any port 2 to any
        queue 1 udp from 10.0.0.0/24 port 0-3 to any port 53 signature
        drop udp from any port 99 to 10.0.0.2
        drop tcp from any to any\n";
    // The first port's first queue is the first worker's, which keeps what matches no rule.
    for (queues, keys, last_rule) in [(2, "", ""), (1, "rss = true\n", "queue 0 ip from any to any")] {
        let folder = Folder::new();
        folder.write("rules.txt", format!("{rules}{last_rule}"));
        let wires =
            ["a", "b"].map(|name| Wire::new(&folder, name, Role::Server).with(&format!("queues={queues}")));
        let ports = bridged(&wires, &format!("{keys}flow_rule_files = ['rules.txt']"));
        let run = Run::start(&folder, &(two_workers() + &ports));
        let [a, b] = wires.each_ref().map(|wire| wire.link(&run, Terms { queues, ..PLAIN }));
        (0..5).for_each(|number| send(&a, &datagram(99, false, number)));
        pass_flows(&a, &b, &flows(8, false));
        let ended = run.stop();
        ended.assert_drops(&[("flow-rule", 5)]);
        ended.assert_logged(&["flow rules in software (the device takes none)"]);
        assert_eq!(through(&ended.json, "bridge lan"), [0b1111_0100, 0b1011]);
    }
}

#[test]
fn a_pipeline_polls_on_one_worker_and_forwards_on_the_other_needs_two_cpus() {
    for role in ROLES {
        let folder = Folder::new();
        let wires = ["a", "b"].map(|name| Wire::new(&folder, name, role));
        let run =
            Run::start(&folder, &format!("{}model = 'pipeline'\n{}", two_workers(), bridged(&wires, "")));
        let [a, b] = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
        pass_flows(&a, &b, &flows(11, false));
        pass_flows(&b, &a, &flows(10, true));
        let ended = run.stop();
        ended.assert_drops(&[]);
        let counts = ["receive a", "receive b", "bridge lan"].map(|stage| through(&ended.json, stage));
        assert_eq!(counts, [[2047, 0], [1023, 0], [0, 3070]]);
    }
}

/// `stop` checks the balance, and that every buffer came back.
#[test]
fn stopping_with_packets_in_the_rings_accounts_for_each_needs_two_cpus() {
    for (top, keys) in [("", "rss = true"), ("model = 'pipeline'\n", "")].repeat(3) {
        let folder = Folder::new();
        let wires = ["a", "b"].map(|name| Wire::new(&folder, name, Role::Server));
        let run = Run::start(&folder, &format!("{}{top}{}", two_workers(), bridged(&wires, keys)));
        let [a, _b] = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
        let frames = flows(8, false);
        frames.iter().for_each(|frame| send(&a, frame));
        run.wait_for_port("a", "rx_packets", frames.len());
        let ended = std::thread::scope(|scope| {
            let stopping = scope.spawn(|| run.stop());
            for frame in frames.iter().cycle().take_while(|_| !stopping.is_finished()) {
                a.senders[0].try_send(frame);
            }
            stopping.join().unwrap()
        });
        assert!(through(&ended.json, "take a")[1] > 0);
    }
}

#[test]
fn an_apply_that_renumbers_steered_ports_loses_and_reorders_nothing_needs_two_cpus() {
    for (top, keys) in [("", "rss = true"), ("model = 'pipeline'\n", "")] {
        let folder = Folder::new();
        let wires = ["a", "b"].map(|name| Wire::new(&folder, name, Role::Server));
        let config = |first: &str| format!("{}{top}{first}{}", two_workers(), bridged(&wires, keys));
        let run = Run::start(&folder, &config(""));
        let [a, b] = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
        let frames = flows(10, false);
        for first in [&*mirror("c", "memif:c.sock,role=server"), ""].repeat(3) {
            folder.write("new.toml", config(first));
            let mut apply = Process::spawn(run.command().arg("apply").arg(folder.path("new.toml")));
            while apply.status().is_none() {
                pass_flows(&a, &b, &frames);
            }
            assert_eq!(apply.wait().code(), Some(0));
        }
        run.stop().assert_drops(&[]);
    }
}

#[test]
fn an_apply_changes_the_rules_and_the_model_needs_two_cpus() {
    let folder = Folder::new();
    let wires = ["a", "b"].map(|name| Wire::new(&folder, name, Role::Server));
    let run = Run::start(&folder, &(two_workers() + &bridged(&wires, "")));
    let [a, b] = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
    for (top, keys) in [
        ("", "rss = true\nflow_rules = ['queue 0 ip from any to any']"),
        ("", "rss = true\nflow_rules = ['queue 1 ip from any to any']"),
        ("model = 'pipeline'\n", ""),
        ("", ""),
    ] {
        folder.write("new.toml", two_workers() + top + &bridged(&wires, keys));
        assert!(run.command().arg("apply").arg(folder.path("new.toml")).output().unwrap().status.success());
        pass_flows(&b, &a, &flows(4, false));
    }
    let ended = run.stop();
    ended.assert_drops(&[]);
    assert_eq!(through(&ended.json, "bridge lan"), [15, 45]);
    assert_eq!(through(&ended.json, "receive b")[1], 45, "in the pipeline the other worker polled it");
}
