use rustix::process::Signal;

use crate::{
    common::{frames, mirror, patch, process::Folder, run::Run},
    peer::{PLAIN, Terms},
    wire::{ROLES, Role, Wire, assert_reflects, pass, receive, send},
};

#[test]
fn a_link_comes_back_however_the_peer_left() {
    for role in ROLES {
        let folder = Folder::new();
        let wire = Wire::new(&folder, "a", role);
        let run = Run::start(&folder, &mirror("a", &wire.device));
        let peer = wire.link(&run, PLAIN);
        assert_reflects(&peer);
        peer.say_goodbye("set down");
        run.wait_for_log("port a: link down: the peer hung up: set down");
        // Enough to empty the pool, if a link that ended kept its buffers.
        for _ in 0..20 {
            assert_reflects(&wire.link(&run, Terms { log2_slots: 10, ..PLAIN }));
        }
        run.stop().assert_drops(&[]);
    }
}

#[test]
fn what_a_peer_sent_before_it_left_is_forwarded() {
    for role in ROLES {
        let folder = Folder::new();
        let (a, b) = (Wire::new(&folder, "a", role), Wire::new(&folder, "b", Role::Server));
        let run = Run::start(&folder, &patch([a.port(), b.port()]));
        let (a, b, sent) = (a.link(&run, PLAIN), b.link(&run, PLAIN), frames([60; 200]));
        sent.iter().for_each(|frame| send(&a, frame));
        drop(a);
        sent.iter().for_each(|wanted| assert_eq!(receive(&b), *wanted));
        run.stop().assert_drops(&[]);
    }
}

#[test]
fn either_side_may_be_killed_and_restarted() {
    for (near_role, far_role) in [
        (Role::Server, Role::Client),
        (Role::Server, Role::ZeroCopy),
        (Role::Client, Role::Server),
        (Role::ZeroCopy, Role::Server),
    ] {
        let (folder, device) = (Folder::new(), |role: Role| format!("memif:link.sock,{}", role.options()));
        let edge = Wire::new(&folder, "edge", Role::Server);
        let near = Run::start(&folder, &patch([edge.port(), ("link", &device(near_role))]));
        let peer = edge.link(&near, PLAIN);
        for _ in 0..3 {
            let far = Run::start(&folder, &mirror("link", &device(far_role)));
            near.wait_for_port("link", "up", true);
            far.wait_for_port("link", "up", true);
            pass(&peer, &peer, &frames([60, 8996]));
            drop(far);
            near.wait_for_port("link", "up", false);
            assert!(folder.path("link.sock").exists(), "a killed server leaves a dead file to replace");
        }
        near.stop().assert_drops(&[]);
    }
}

#[test]
fn a_live_socket_is_not_replaced() {
    for make in [Wire::new, Wire::abstract_named] {
        let folder = Folder::new();
        let wire = make(&folder, "a", Role::Server);
        let first = Run::start(&folder, &mirror("a", &wire.device));
        let peer = wire.link(&first, PLAIN);
        let second = Run::spawn(&folder, &mirror("a", &wire.device)).ends_with(1);
        second.assert_logged(&[folder.path("a").to_str().unwrap(), "another process is listening"]);
        assert_reflects(&peer);
        drop(peer);
        assert_reflects(&wire.link(&first, PLAIN));
        first.stop();
    }
}

#[test]
fn a_socket_that_cannot_be_is_refused_by_name() {
    let (folder, long) = (Folder::new(), "n".repeat(108));
    folder.write("notes.txt", "kept");
    let impossible = ["absent/a.sock", &long, &format!("@{long}")].map(String::from);
    let devices = impossible.iter().flat_map(|name| ROLES.map(|role| (name.as_str(), role)));
    for (name, role) in devices.chain([("notes.txt", Role::Server)]) {
        let device = format!("memif:{name},{}", role.options());
        let config = patch([("a", "memif:good.sock,role=server"), ("b", &device)]);
        Run::spawn(&folder, &config).ends_with(2).assert_logged(&[name]);
        assert!(!folder.path("good.sock").exists());
    }
    assert_eq!(folder.read("notes.txt"), b"kept");
}

#[test]
fn the_longest_path_works() {
    let folder = Folder::new();
    let name = "n".repeat(107 - folder.path("").as_os_str().len());
    let [server, client] = ["server", "client"].map(|role| format!("memif:{name},role={role}"));
    let run = Run::start(&folder, &patch([("a", &server), ("b", &client)]));
    run.wait_for_port("b", "up", true);
    run.stop();
}

#[test]
fn ring_sizes_that_memif_lacks_are_refused() {
    for slots in [0, 1000, 32_768] {
        let ended =
            Run::spawn(&Folder::new(), &mirror("a", &format!("memif:a.sock,ring={slots}"))).ends_with(2);
        ended.assert_logged(&[&format!("`ring` cannot be `{slots}`"), "a power of two"]);
    }
}

#[test]
fn ports_on_one_socket_are_told_apart_by_id_and_secret() {
    const LONGEST: &str = "twenty-four bytes long!!";
    let folder = Folder::new();
    let wire = Wire::new(&folder, "a", Role::Server);
    let [a, b] = ["id=7,secret=sesame", &format!("id=70000,secret={LONGEST}")]
        .map(|more| format!("{},{more}", wire.device));
    let run = Run::start(&folder, &patch([("a", &a), ("b", &b)]));
    let join = |id, secret| wire.shake_hands(Terms { id, secret, ..PLAIN });
    for (id, secret) in [(7, ""), (7, "sesam"), (7, "sesame!"), (7, LONGEST), (70_000, &LONGEST[..23])] {
        assert_eq!(join(id, secret).err(), Some(format!("wrong secret for id {id}")));
    }
    assert_eq!(join(8, "sesame").err().unwrap(), "no port has id 8");
    let (a, b) = (join(7, "sesame").unwrap(), join(70_000, LONGEST).unwrap());
    assert_eq!(join(7, "sesame").err().unwrap(), "id 7 is connected already");
    run.wait_for_port("b", "up", true);
    pass(&a, &b, &frames([60]));
    let ended = run.stop();
    assert_eq!(ended.json["ports"]["a"]["rx_packets"], 1);
    assert!(!ended.log.contains("sesam"));
}

#[test]
fn a_client_presents_its_id_and_secret() {
    let folder = Folder::new();
    let wire = Wire::new(&folder, "a", Role::Client).with("id=70000,secret=sesame");
    let run = Run::start(&folder, &mirror("a", &wire.device));
    assert_reflects(&wire.link(&run, Terms { id: 70_000, secret: "sesame", ..PLAIN }));
    run.stop();
}

#[test]
fn signals_end_links_and_leave_no_socket() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::new();
        let [a, b, c, d] =
            [("a", Role::Server), ("b", Role::ZeroCopy), ("c", Role::Server), ("d", Role::Client)]
                .map(|(name, role)| Wire::new(&folder, name, role));
        let run = Run::start(&folder, &(patch([a.port(), b.port()]) + &patch([c.port(), d.port()])));
        let peers = [a.link(&run, PLAIN), b.link(&run, PLAIN)];
        let _stuck_in_handshakes = [c.socket(), d.socket()];
        // These are on their way when the signal comes, and must be accounted for all the same.
        frames([60; 200]).iter().for_each(|frame| send(&peers[0], frame));
        run.stop_with(signal);
        assert_eq!(
            [a, b, c, d].map(|wire| wire.path.exists()),
            [false, true, false, true],
            "only its own go"
        );
        assert_eq!(peers.map(|peer| peer.reason_for_goodbye()), ["the port is closing"; 2]);
    }
}
