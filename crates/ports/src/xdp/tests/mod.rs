//! Over veth pairs, each test in network namespaces of its own.

mod lifetime;
mod rig;

use std::time::Duration;

use penstock_runtime::{Offload, Segment, SegmentKind, wait_readable};
use rig::{Host, Rig, Wire, isolate, quiet_veth, sh, until};

use crate::Sleep;

/// To everyone, with an experimental EtherType.
fn frame(len: usize) -> Vec<u8> {
    let header = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2, 0, 0, 0, 0, 1, 0x88, 0xb5];
    header.into_iter().chain(std::iter::repeat_with(|| fastrand::u8(..))).take(len).collect()
}

fn iperf3(client: &Host, server: &Host, address: &str, load: &str) {
    std::thread::scope(|scope| {
        scope.spawn(|| server.sh("timeout 60 iperf3 -s -1"));
        until("listening", || server.sh("ss -ltn").contains(":5201"));
        client.sh(&format!("timeout 60 iperf3 -c {address} {load}"));
    });
}

#[test]
fn needs_xdp_frames_of_every_size_pass_both_ways() {
    for device in [Some("xdp:v0"), Some("xdp:v0,mode=generic"), None] {
        isolate();
        quiet_veth("v0", "peer", "mtu 9000");
        let (mut rig, wire) = (Rig::new(), Wire::on("peer"));
        match device {
            Some(device) => rig.open(device).unwrap(),
            None => rig.open_staged("v0"),
        }
        let is_generic = sh("ip link show v0").contains("xdpgeneric");
        assert_eq!(is_generic, device.is_some_and(|device| device.ends_with("generic")));
        // Enough to go round every ring.
        for frame in (14..=9014).map(frame) {
            wire.send(&frame);
            assert!(rig.next_frame() == frame, "{device:?} received {} bytes wrongly", frame.len());
            assert!(rig.send(&frame));
            assert!(wire.receive() == frame, "{device:?} sent {} bytes wrongly", frame.len());
        }
        assert_eq!(rig.context.drops.total(), 0);
        assert!([9015, 65_000, 0, 13].into_iter().all(|len| rig.send(&frame(len))));
        assert_eq!((rig.dropped("frame-too-long"), rig.dropped("runt-frame")), (2, 2));
        rig.finish();
    }
}

#[test]
fn needs_xdp_hosts_with_default_offloads_talk_through_a_patch() {
    for mtu in [1450, 9000] {
        isolate();
        let (left, right, mut rig) = (Host::behind("v0", 1, mtu), Host::behind("v1", 2, mtu), Rig::new());
        rig.open("xdp:v0").unwrap();
        rig.open("xdp:v1").unwrap();
        rig.patch(|| {
            for address in ["10.0.0.2", "fd00::2"] {
                left.sh(&format!(
                    "for try in 1 2 3 4 5 6; do ping -c1 -W5 -s 20000 {address} && exit; done; false"
                ));
                for load in ["-n 4M", "-n 4M -R", "-u -n 64K -b 0"] {
                    iperf3(&left, &right, address, load);
                }
            }
        });
        for host in [left, right] {
            let errors = host.sh("nstat -asz '*InCsumErrors'");
            let counts: Vec<_> = errors.lines().skip(1).map(|line| line.split_whitespace().nth(1)).collect();
            assert!(counts.len() > 2 && counts.iter().all(|count| *count == Some("0")), "{errors}");
        }
        assert_eq!(rig.dropped("frame-too-long"), 0);
        rig.finish();
    }
}

#[test]
fn needs_xdp_generic_mode_marks_a_large_segment_to_be_cut() {
    isolate();
    let (left, right, mut rig) = (Host::behind("v0", 1, 1450), Host::behind("v1", 2, 1450), Rig::new());
    rig.open("xdp:v0,mode=generic").unwrap();
    rig.open("xdp:v1,mode=generic").unwrap();
    let offloads = rig.patch(|| iperf3(&left, &right, "10.0.0.2", "-n 1M"));
    let segment = Some(Segment { kind: SegmentKind::Tcp4, size: 1450 - 20 - 32, has_ecn: false });
    assert_eq!(offloads.first(), Some(&Offload { checksum_start: 34, checksum_offset: 16, segment }));
    assert_eq!(rig.dropped("frame-too-long"), 0);
    rig.finish();
}

#[test]
fn needs_xdp_vlan_tags_arrive_as_they_were_sent() {
    isolate();
    quiet_veth("v0", "peer", "mtu 9000");
    quiet_veth("near", "far", "mtu 9000");
    // A bridge takes the outer tag out of a frame, and a veth hands it on that way.
    sh("ip link add br0 type bridge mcast_snooping 0; ip link set br0 addrgenmode none; ip link set br0 up
        ip link set peer master br0; ip link set near master br0");
    let mut rig = Rig::new();
    rig.open("xdp:v0").unwrap();
    until("forwarding", || sh("bridge link").matches("forwarding").count() == 2);
    for wire in ["far", "peer"].map(Wire::on) {
        for tags in [&[][..], &[0x81, 0, 0xa0, 0], &[0x88, 0xa8, 0, 100, 0x81, 0, 0, 100]] {
            for mut frame in [60, 2046, 8000].map(frame) {
                frame.splice(12..12, tags.iter().copied());
                wire.send(&frame);
                assert_eq!(rig.next_frame(), frame);
            }
        }
    }
    rig.finish();
}

#[test]
fn needs_xdp_every_queue_is_read_and_every_loss_counted() {
    isolate();
    quiet_veth("v0", "peer", "numrxqueues 8 numtxqueues 8");
    sh("ethtool -L peer rx 5 tx 5; ethtool -L v0 rx 5 tx 5
        ip addr add 10.0.0.1/24 dev peer; ip neigh add 10.0.0.2 lladdr 2:0:0:0:0:2 dev peer");
    // Each socket is a flow of its own, which goes to any queue.
    let send_flows = |count| {
        for _ in 0..count {
            std::net::UdpSocket::bind("10.0.0.1:0").unwrap().send_to(b"x", "10.0.0.2:9").unwrap();
        }
    };
    let mut rig = Rig::new();
    rig.open("xdp:v0,queues=2").unwrap();
    let mut received = rig.receive().len() as u64;
    let mut account_for = |rig: &mut Rig, total| {
        until("accounted for", || {
            received += rig.receive().len() as u64;
            received + rig.context.drops.total() == total
        });
    };
    send_flows(200);
    for queue in &mut rig.devices[0].queues {
        let Sleep::Until(descriptor) = queue.sleep() else { panic!("nothing to wait on") };
        assert!(wait_readable(&[descriptor], Some(Duration::from_secs(60))).is_some());
    }
    account_for(&mut rig, 200);
    assert_eq!(rig.context.drops.total(), 0);

    send_flows(10_000);
    account_for(&mut rig, 10_200);
    assert!(rig.dropped("kernel-overrun") > 0);

    sh("ethtool -L v0 rx 8; ethtool -L peer tx 8");
    send_flows(200);
    account_for(&mut rig, 10_400);
    assert!(rig.dropped("xdp-unbound-queue") > 0);
    rig.finish();
}
