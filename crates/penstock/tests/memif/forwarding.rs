use crate::{
    common::{
        assert_same_frames,
        capture::{PCAP, frames_of, timed},
        eventually, frame, frames, mirror, patch,
        process::Folder,
        run::Run,
        two_workers,
    },
    peer::{PLAIN, Terms},
    wire::{ROLES, Role, Wire, assert_reflects, pass, receive, send},
};

#[test]
fn frames_pass_between_ports_in_any_two_roles() {
    let sent = frames((14..=140).chain([1514, 2047, 2048]));
    let bytes: usize = sent.iter().map(Vec::len).sum();
    for (first, second) in ROLES.into_iter().flat_map(|first| ROLES.map(|second| (first, second))) {
        let folder = Folder::new();
        let (a, b) = (Wire::new(&folder, "a", first), Wire::abstract_named(&folder, "b", second));
        let run = Run::start(&folder, &patch([a.port(), b.port()]));
        let (a, b) = (a.link(&run, PLAIN), b.link(&run, PLAIN));
        pass(&a, &b, &sent);
        pass(&b, &a, &sent);
        let ended = run.stop();
        ended.assert_drops(&[]);
        for port in ["a", "b"].map(|name| &ended.json["ports"][name]) {
            assert_eq!([&port["rx_packets"], &port["tx_packets"]], [sent.len(); 2]);
            assert_eq!([&port["rx_bytes"], &port["tx_bytes"]], [bytes; 2]);
        }
    }
}

#[test]
fn indexes_wrap_on_rings_of_any_size() {
    let sent = frames(vec![60; 70_000]);
    for role in ROLES {
        for (log2_slots, count) in [(1, 200), (8, 70_000), (10, 70_000), (14, 70_000)] {
            let folder = Folder::new();
            let wire = Wire::new(&folder, "a", role).with(&format!("ring={}", 1 << log2_slots));
            let run = Run::start(&folder, &mirror("a", &wire.device));
            let peer = wire.link(&run, Terms { log2_slots, buffer_len: 128, ..PLAIN });
            assert_eq!(peer.receivers[0].place.slots, 1 << log2_slots);
            pass(&peer, &peer, &sent[..count]);
            run.stop().assert_drops(&[]);
        }
    }
}

#[test]
fn jumbo_frames_are_intact_whatever_the_peers_buffers() {
    let sent = frames([2048, 2049, 60, 8996, 4096, 4097, 65_535, 61].repeat(20));
    for role in ROLES {
        // A server cannot choose its buffers, only how far it fills them.
        for buffer_len in
            [500, 2048, 2049, 10_000].into_iter().filter(|&len| role == Role::Server || len <= 2048)
        {
            let folder = Folder::new();
            let (a, b) = (Wire::new(&folder, "a", role), Wire::new(&folder, "b", Role::ZeroCopy));
            let run = Run::start(&folder, &patch([a.port(), b.port()]));
            let (a, b) = (a.link(&run, Terms { buffer_len, ..PLAIN }), b.link(&run, PLAIN));
            pass(&a, &b, &sent);
            pass(&b, &a, &sent);
            run.stop().assert_drops(&[]);
        }
    }
}

#[test]
fn a_frame_that_can_never_fit_is_dropped_whole() {
    for role in ROLES {
        let folder = Folder::new();
        let (a, b) = (Wire::new(&folder, "a", role), Wire::new(&folder, "b", role));
        let run = Run::start(&folder, &patch([a.port(), b.port()]));
        let (a, b) = (a.link(&run, PLAIN), b.link(&run, Terms { log2_slots: 2, ..PLAIN }));
        // The first is too long for penstock, and the second for the four slots beyond it.
        send(&a, &frame(0, 70_000));
        send(&a, &frame(1, 8996));
        pass(&a, &b, &frames([60, 8192]));
        run.stop().assert_drops(&[("frame-too-long", 2)]);
    }
}

#[test]
fn frames_for_a_full_or_absent_peer_are_counted() {
    for role in ROLES {
        let folder = Folder::new();
        let (a, b) = (Wire::new(&folder, "a", Role::Server), Wire::new(&folder, "b", role));
        let run = Run::start(&folder, &patch([a.port(), b.port()]));
        let a = a.link(&run, PLAIN);
        send(&a, &frame(0, 60));
        run.wait_for_drops("link-down", 1);
        let (b, sent) = (b.link(&run, Terms { log2_slots: 4, ..PLAIN }), frames([60; 100]));
        sent.iter().for_each(|frame| send(&a, frame));
        run.wait_for_port("a", "rx_packets", 101);
        run.stop().assert_drops(&[("link-down", 1), ("tx-full", 84)]);
        assert_same_frames(
            &std::iter::from_fn(|| b.receivers[0].try_receive()).collect::<Vec<_>>(),
            &sent[..16],
        );
    }
}

/// Every queue of a peer that has `queues` of them must get its frames through, in order.
fn pass_on_all_queues(settings: &str, role: Role, ours: usize, queues: usize) -> serde_json::Value {
    let folder = Folder::new();
    let [a, b] = ["a", "b"].map(|name| Wire::new(&folder, name, role).with(&format!("queues={ours}")));
    let run = Run::start(&folder, &format!("{settings}\n{}", patch([a.port(), b.port()])));
    let (a, b) = (a.link(&run, Terms { queues, ..PLAIN }), b.link(&run, Terms { queues, ..PLAIN }));
    assert_eq!((a.senders.len(), a.receivers.len()), (queues, queues));
    for (from, to) in [(&a, &b), (&b, &a)].repeat(10) {
        let sent = frames(vec![60; 50 * queues]);
        for (ring, share) in from.senders.iter().zip(sent.chunks(50)) {
            share.iter().for_each(|frame| eventually("room to send", || ring.try_send(frame).then_some(())));
        }
        let found: Vec<_> = sent.iter().map(|_| receive(to)).collect();
        for share in sent.chunks(50) {
            assert!(found.iter().filter(|frame| share.contains(frame)).eq(share));
        }
    }
    let ended = run.stop();
    ended.assert_drops(&[]);
    ended.json
}

#[test]
fn one_worker_serves_several_queues() {
    for role in ROLES {
        pass_on_all_queues("", role, 4, 4);
        pass_on_all_queues("", role, 4, 2);
    }
}

#[test]
fn workers_share_the_queues_needs_two_cpus() {
    let settings = two_workers();
    for role in ROLES {
        for (ours, theirs) in [(1, 1), (2, 1), (3, 3)] {
            pass_on_all_queues(&settings, role, ours, theirs);
        }
        let workers = pass_on_all_queues(&settings, role, 2, 2)["workers"].take();
        for worker in [&workers[0], &workers[1]] {
            assert!(
                worker["stages"].as_array().unwrap().iter().any(|stage| stage["packets"] != 0),
                "{worker}"
            );
        }
    }
}

#[test]
fn interrupts_are_asked_for_when_idle_and_sent_when_asked_for() {
    for role in ROLES {
        let folder = Folder::new();
        let wire = Wire::new(&folder, "a", role);
        let run = Run::start(&folder, &mirror("a", &wire.device));
        let peer = wire.link(&run, PLAIN);
        assert_reflects(&peer);
        eventually("the worker to sleep", || peer.senders[0].other_end_sleeps().then_some(()));
        assert!(!peer.receivers[0].was_interrupted());
        peer.receivers[0].ask_for_interrupts(true);
        assert_reflects(&peer);
        eventually("an interrupt", || peer.receivers[0].was_interrupted().then_some(()));
        run.stop();
    }
}

#[test]
fn a_capture_waits_for_the_link_and_for_room() {
    let sent = frames([60, 1514, 8996].repeat(300));
    for role in ROLES {
        let folder = Folder::new();
        folder.write("in.pcap", PCAP.file(&timed(&sent)));
        let wire = Wire::new(&folder, "a", role);
        let run = Run::start(&folder, &patch([wire.port(), ("file", "pcap:rx=in.pcap,tx=out.pcap")]));
        let peer = wire.link(&run, Terms { log2_slots: 4, ..PLAIN });
        for wanted in &sent {
            assert!(receive(&peer) == *wanted);
            send(&peer, wanted);
        }
        run.wait_for_port("file", "tx_packets", sent.len());
        run.stop().assert_drops(&[]);
        assert_same_frames(&frames_of(&folder.read("out.pcap")), &sent);
    }
}

#[test]
fn a_capture_that_never_gets_a_link_does_not_keep_a_run_from_stopping() {
    let folder = Folder::new();
    folder.write("in.pcap", PCAP.file(&timed(&frames([60; 3]))));
    let run = Run::start(&folder, &patch([("a", "memif:a.sock"), ("file", "pcap:rx=in.pcap")]));
    run.wait_for_port("file", "rx_packets", 1);
    run.stop().assert_drops(&[("shutdown", 1)]);
}

#[test]
fn a_capture_without_a_link_holds_up_no_other() {
    let (folder, sent) = (Folder::new(), frames([60; 1000]));
    folder.write("in.pcap", PCAP.file(&timed(&sent)));
    let [a, b] = ["a", "b"].map(|name| Wire::new(&folder, name, Role::Server));
    let config =
        patch([("first", "pcap:rx=in.pcap"), a.port()]) + &patch([("second", "pcap:rx=in.pcap"), b.port()]);
    let run = Run::start(&folder, &config);
    for wire in [b, a] {
        let peer = wire.link(&run, PLAIN);
        sent.iter().for_each(|wanted| assert!(receive(&peer) == *wanted));
    }
    let ended = run.stop();
    ended.assert_drops(&[]);
    assert_eq!(ended.log.matches("port a: a recording waits for its link").count(), 1, "{}", ended.log);
}
