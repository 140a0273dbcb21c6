//! Bridging and routing between ports that different workers poll.

use serde_json::Value;

use crate::{
    common::{frames, port, process::Folder, run::Run, two_workers},
    peer::PLAIN,
    routed::{NEIGHBORS, address, datagram, router},
    wire::{ROLES, Wire, pass, receive, send},
};

#[track_caller]
fn assert_both_ran(json: &Value, feature: &str) {
    for worker in [&json["workers"][0], &json["workers"][1]] {
        let has_run =
            |stage: &Value| stage["name"].as_str().unwrap().contains(feature) && stage["packets"] != 0;
        assert!(worker["stages"].as_array().unwrap().iter().any(has_run), "{worker}");
    }
}

#[test]
fn what_one_worker_learns_the_other_knows_needs_two_cpus() {
    let there = frames([60, 1514].repeat(1000));
    let back: Vec<_> =
        there.iter().map(|frame| [&frame[6..12], &frame[..6], &frame[12..]].concat()).collect();
    for role in ROLES {
        let folder = Folder::new();
        let wires = ["a", "b", "c"].map(|name| Wire::new(&folder, name, role));
        let ports: String = wires.iter().map(|wire| port(wire.port().0, &wire.device)).collect();
        let run =
            Run::start(&folder, &format!("{}{ports}[bridges.lan]\nports = ['a', 'b', 'c']", two_workers()));
        let [a, b, c] = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
        send(&a, &there[0]);
        assert!(receive(&b) == there[0] && receive(&c) == there[0]);
        pass(&b, &a, &back);
        pass(&a, &b, &there);
        let ended = run.stop();
        ended.assert_drops(&[]);
        assert_eq!(ended.json["ports"]["c"]["tx_packets"], 1, "only the first frame is flooded");
        assert_both_ran(&ended.json, "bridge");
    }
}

#[test]
fn each_worker_routes_to_the_other_and_sends_errors_needs_two_cpus() {
    for role in ROLES {
        let folder = Folder::new();
        let wires = ["a", "b"].map(|name| Wire::new(&folder, name, role));
        let run = Run::start(&folder, &(two_workers() + &router(wires.each_ref())));
        let peers = wires.each_ref().map(|wire| wire.link(&run, PLAIN));
        for (near, far) in [(0, 1), (1, 0)].repeat(10) {
            let [from, to] = [near, far].map(|link| &peers[usize::from(link)]);
            let ends = |station| [address(near, 2), address(far, station)];
            NEIGHBORS.for_each(|station| send(from, &datagram(near, [2, 1], ends(station), 64)));
            NEIGHBORS
                .for_each(|station| assert_eq!(receive(to), datagram(far, [1, station], ends(station), 63)));

            let expiring = datagram(near, [2, 1], ends(2), 1);
            send(from, &expiring);
            let error = receive(from);
            assert_eq!((error[23], &error[34..36], &error[42..]), (1, &[11, 0][..], &expiring[14..]));
        }
        let ended = run.stop();
        ended.assert_drops(&[("ttl-expired", 20)]);
        assert_both_ran(&ended.json, "4");
    }
}
