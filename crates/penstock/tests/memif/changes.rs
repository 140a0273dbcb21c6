//! Changes to a data plane that is forwarding.

use std::{net::Ipv4Addr, os::unix::net::UnixListener};

use crate::{
    common::{
        mirror,
        process::{Folder, Process},
        run::Run,
        two_workers,
    },
    peer::{PLAIN, Peer},
    routed::{address, datagram, router},
    wire::{Role, Wire, assert_reflects, receive, send},
};

/// A router from `a` to `b`, with a route to 172.16/12 that no change touches.
struct Rig {
    folder: Folder,
    config: String,
    run: Run,
    peers: [Peer; 2],
}

impl Rig {
    fn new(role: Role, top: &str) -> Self {
        let folder = Folder::new();
        let wires = ["a", "b"].map(|name| Wire::new(&folder, name, role));
        let config = format!("{top}{}routes = ['172.16.0.0/12 via 10.0.1.2']\n", router(wires.each_ref()));
        let run = Run::start(&folder, &config);
        let peers = wires.map(|wire| wire.link(&run, PLAIN));
        Self { folder, config, run, peers }
    }

    /// Keeps packets on their way through the router for as long as the command runs. Each must
    /// come out, and in order.
    #[track_caller]
    fn forward_during(&self, words: &[&str], status: i32) -> Process {
        const IN_FLIGHT: u32 = 64;
        let ends =
            |n: u32| [address(0, 2), Ipv4Addr::from_bits(0xac10_0000 + n.wrapping_mul(257) % (1 << 20))];
        let expect = |n| assert_eq!(receive(&self.peers[1]), datagram(1, [1, 2], ends(n), 63), "packet {n}");
        let mut command = Process::spawn(self.run.command().args(words).current_dir(self.folder.root()));
        let mut sent = 0;
        while sent < 2 * IN_FLIGHT || command.status().is_none() {
            send(&self.peers[0], &datagram(0, [2, 1], ends(sent), 64));
            sent += 1;
            sent.checked_sub(IN_FLIGHT + 1).into_iter().for_each(expect);
        }
        (sent - IN_FLIGHT..sent).for_each(expect);
        assert_eq!(command.wait().code(), Some(status));
        command
    }

    /// Applies the first configuration with `more` after it.
    #[track_caller]
    fn apply(&self, more: &str, status: i32) -> Process {
        self.folder.write("new.toml", format!("{}{more}", self.config));
        self.forward_during(&["apply", "new.toml"], status)
    }

    #[track_caller]
    fn assert_no_drop(&self) {
        assert_eq!(self.run.show("drops"), serde_json::json!({}));
    }
}

fn add_move_and_remove_a_port(role: Role, top: &str) {
    let rig = Rig::new(role, top);
    for _ in 0..3 {
        let wire = Wire::new(&rig.folder, "c", Role::Server);
        assert!(rig.apply(&mirror("c", &wire.device), 0).stdout().starts_with("ports: 1 added"));
        let first = wire.link(&rig.run, PLAIN);
        assert_reflects(&first);

        let moved = Wire::abstract_named(&rig.folder, "c", Role::Server);
        assert!(rig.apply(&mirror("c", &moved.device), 0).stdout().starts_with("ports: 1 changed"));
        first.reason_for_goodbye();
        assert!(!wire.path.exists());
        let second = moved.link(&rig.run, PLAIN);
        assert_reflects(&second);

        assert!(rig.apply("", 0).stdout().starts_with("ports: 1 removed"));
        second.reason_for_goodbye();
        assert!(rig.run.show("ports").get("c").is_none());
    }
    rig.assert_no_drop();
    rig.run.stop();
}

#[test]
fn ports_come_change_and_go_while_others_lose_nothing() {
    add_move_and_remove_a_port(Role::Server, "");
    add_move_and_remove_a_port(Role::ZeroCopy, "");
}

#[test]
fn needs_two_cpus_for_ports_to_change_under_two_workers() {
    add_move_and_remove_a_port(Role::Server, &two_workers());
}

#[test]
fn a_stream_of_route_changes_loses_no_packet_of_other_flows() {
    let rig = Rig::new(Role::Server, "");
    // These share the trie's nodes with the flows' route, and half of them lie within it.
    let prefix = |n: u32| Ipv4Addr::from_bits(0xac10_0000 + (n << 6));
    let changes =
        |verb: &'static str| (0..30_000).map(move |n| format!("{verb} {}/26 via 10.0.1.2\n", prefix(n)));
    rig.folder.write("changes.txt", changes("add").chain(changes("del")).collect::<String>());
    assert_eq!(rig.forward_during(&["route", "batch", "changes.txt"], 0).log(), "made 60000 changes\n");
    rig.run.stop().assert_drops(&[]);
}

#[test]
fn a_route_change_is_in_force_when_its_command_ends() {
    let rig = Rig::new(Role::Server, "");
    let ends = [address(0, 2), Ipv4Addr::new(172, 16, 0, 1)];
    for (change, station) in [
        ("add 172.16.0.0/24 via 10.0.1.3", 3),
        ("replace 172.16.0.0/24 via 10.0.1.4", 4),
        ("del 172.16.0.0/24", 2),
    ] {
        assert!(rig.run.command().arg("route").args(change.split(' ')).status().unwrap().success());
        send(&rig.peers[0], &datagram(0, [2, 1], ends, 64));
        assert_eq!(receive(&rig.peers[1]), datagram(1, [1, station], ends, 63));
    }
}

#[test]
fn a_failed_apply_changes_nothing() {
    let rig = Rig::new(Role::Server, "");
    let _taken = UnixListener::bind(rig.folder.path("taken.sock")).unwrap();
    rig.folder.write("kept.pcap", "precious");
    let before = rig.run.show("config");
    let sound = mirror("c", "memif:c.sock,role=server") + &mirror("d", "pcap:tx=kept.pcap");
    for (device, status, wanted) in [
        ("memif:taken.sock,role=server", 1, "taken.sock"),
        ("memif:missing/e.sock,role=server", 2, "missing"),
        ("memif:a.sock,role=server", 2, "a.sock"),
        ("floppy:a", 2, "floppy"),
    ] {
        let log = rig.apply(&(sound.clone() + &mirror("e", device)), status).log();
        assert!(log.contains(wanted), "{log}");
        assert_eq!(rig.run.show("config"), before);
        assert!(!rig.folder.path("c.sock").exists() && rig.folder.read("kept.pcap") == b"precious");
    }
    rig.run.stop().assert_drops(&[]);
}

#[test]
fn a_device_that_would_be_replaced_keeps_its_link_if_another_fails_to_open() {
    let rig = Rig::new(Role::Server, "");
    let _taken = UnixListener::bind(rig.folder.path("taken.sock")).unwrap();
    let replaced = rig.config.replacen("role=server", "role=server,queues=2", 1);
    assert_ne!(replaced, rig.config);
    rig.folder.write("new.toml", replaced + &mirror("e", "memif:taken.sock,role=server"));
    assert!(rig.forward_during(&["apply", "new.toml"], 1).log().contains("taken.sock"));
    rig.run.stop().assert_drops(&[]);
}

#[test]
fn a_file_that_could_block_or_be_lost_is_refused() {
    let rig = Rig::new(Role::Server, "");
    let fifo = rustix::fs::FileType::Fifo;
    rustix::fs::mknodat(rustix::fs::CWD, rig.folder.path("pipe"), fifo, 0o600.into(), 0).unwrap();
    assert!(rig.apply(&mirror("c", "pcap:tx=pipe"), 2).log().contains("is a pipe"));
    rig.apply(&mirror("c", "pcap:tx=out.pcap"), 0);
    assert!(rig.apply(&mirror("c", "pcap:rx=out.pcap"), 2).log().contains("shares a file"));
    rig.run.stop().assert_drops(&[]);
}

#[test]
fn needs_two_cpus_for_the_control_threads_to_make_way_for_a_worker() {
    let cpus: Vec<_> = penstock_host::allowed_cpus().unwrap().iter().collect();
    let on = |cpu: usize| format!("workers = '{cpu}'\n");
    let rig = Rig::new(Role::Server, &on(cpus[0]));
    rig.folder.write("new.toml", rig.config.replace(&on(cpus[0]), &on(cpus[1])));
    rig.forward_during(&["apply", "new.toml"], 0);
    for task in std::fs::read_dir(format!("/proc/{}/task", rig.run.id())).unwrap().flatten() {
        let status = std::fs::read_to_string(task.path().join("status")).unwrap_or_default();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
        if ["upkeep", &format!("worker-{}", cpus[1])].contains(&field("Name:")) {
            let allowed: penstock_host::CpuList = field("Cpus_allowed_list:").parse().unwrap();
            assert_eq!(allowed.iter().any(|cpu| cpu == cpus[1]), field("Name:") != "upkeep", "{status}");
        }
    }
    rig.run.stop().assert_drops(&[]);
}
