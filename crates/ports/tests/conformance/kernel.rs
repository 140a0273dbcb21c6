//! Rigs for Linux's interfaces, and what only those must do.

use std::net::{Ipv4Addr, SocketAddr};

use penstock_packet::{ipv4, protocol, udp};
use penstock_ports::{DeviceSpec, PortError};
use penstock_runtime::{Batch, Offload, Segment, SegmentKind};

use crate::{
    namespace::{shell, within, within_as_root},
    rig::{End, Frames, Rig, Twin, eventually, frame},
};

const VETH: &str = "ip link add near mtu 9000 up type veth peer name far";

pub fn packet(options: &str) -> Rig {
    shell(VETH);
    Rig::new(&format!("packet:near{options}"), Twin::new("packet:far", Some("far")))
}

pub fn xdp(options: &str) -> Rig {
    shell(VETH);
    Rig::new(&format!("xdp:near{options}"), Twin::new("packet:far", Some("far")))
}

pub fn tap(options: &str) -> Rig {
    Rig::new(&format!("tap:far{options}"), Twin::new("packet:far", Some("far")))
}

fn with_both(options: &'static str, test: impl Fn(&mut Rig)) {
    within(|| {
        test(&mut tap(options));
        test(&mut packet(options));
    });
}

fn tagged(frame: &[u8], tags: &[u8]) -> Vec<u8> {
    [&frame[..12], tags, &frame[12..]].concat()
}

pub fn datagram(source_port: u16, len: usize) -> Vec<u8> {
    let ([from, to], payload) = ([1, 2].map(|host| Ipv4Addr::new(10, 0, 0, host)), frame(0, len));
    let ip = ipv4::Header::new(from, to, protocol::UDP).to_bytes(8 + len);
    let udp = udp::header(SocketAddr::new(from.into(), source_port), SocketAddr::new(to.into(), 9), &payload);
    [&payload[..12], &[8, 0], &ip, &udp, &payload].concat()
}

#[test]
fn vlan_tags_arrive_as_they_were_sent_needs_namespaces() {
    with_both("", |rig| {
        for tags in [&[0x81, 0, 0xa0, 0][..], &[0x81, 0, 0, 0], &[0x88, 0xa8, 0, 100, 0x81, 0, 0, 100]] {
            rig.exchange(&[60, 1514, 2044, 2045, 8000].map(|len| tagged(&frame(len, len), tags)));
        }
    });
}

#[test]
fn offloads_arrive_with_their_frames_needs_namespaces() {
    with_both("", |rig| {
        let mut far = End::open("packet:far").unwrap();
        let large = Some(Segment { kind: SegmentKind::Tcp4, size: 1400, has_ecn: false });
        for (len, segment, tags) in [
            (100, None, &[][..]),
            (100, None, &[0x81, 0, 0, 7]),
            (60_000, large, &[]),
            (60_000, large, &[0x81, 0, 0, 7]),
        ] {
            let mut frame = datagram(1, len);
            (frame[23], frame[46]) = (protocol::TCP, 0x50);
            ipv4::set_checksum(&mut frame[14..34]);
            let frame = tagged(&frame, tags);
            let offload = Offload { checksum_start: 34 + tags.len() as u16, checksum_offset: 16, segment };
            pass_offloaded(&mut rig.port, &mut far, &frame, offload);
            pass_offloaded(&mut far, &mut rig.port, &frame, offload);
        }
    });
}

fn pass_offloaded(from: &mut End, to: &mut End, frame: &[u8], offload: Offload) {
    let mut batch: Batch = from.context.buffers.packet_from(&[frame]).into_iter().collect();
    from.context.buffers.pool().set_offload(&mut batch[0], offload);
    assert_eq!(from.device.queues[0].send(&mut from.context, &mut batch).packets, 1);
    eventually("the frame", || {
        to.device.queues[0].receive(&mut to.context, &mut batch, 1);
        !batch.is_empty()
    });
    let pool = to.context.buffers.pool();
    assert_eq!(pool.offload(&batch[0]), Some(offload));
    assert!(pool.contiguous(&batch[0], &mut Vec::new()) == frame);
    to.context.buffers.free_all(batch);
}

#[test]
fn queues_share_the_flows_needs_namespaces() {
    with_both(",queues=2", |rig| {
        let mut frames: Frames = (0..128).map(|n| datagram(1000 + n % 64, 30)).collect();
        assert_eq!(rig.peer.send(&frames), 128);
        let mut queues = [Frames::new(), Frames::new()];
        eventually("the frames", || {
            (0..2).for_each(|queue| queues[queue].extend(rig.port.receive_on(queue, 256)));
            queues[0].len() + queues[1].len() >= 128
        });
        assert!(queues.iter().all(|queue| !queue.is_empty()));
        assert!(queues[0].iter().all(|frame| !queues[1].contains(frame)), "a flow was split");
        let mut arrived = queues.concat();
        arrived.sort();
        frames.sort();
        assert_eq!(arrived, frames);
    });
}

#[test]
fn a_packet_port_sees_no_output_and_counts_what_is_too_long_needs_namespaces() {
    within(|| {
        let mut rig = packet("");
        assert!(shell("ip -d link show near").contains("promiscuity 1"));
        let mut neighbour = End::open("packet:near,queues=2").unwrap();
        rig.port.send(&[frame(0, 9100)]);
        assert_eq!(rig.port.context.drops.counts().iter().collect::<Vec<_>>(), [("frame-too-long", 1)]);
        assert_eq!(rig.port.send(&[frame(1, 60), frame(2, 5000)]), 2);
        assert_eq!(
            [rig.port.receive(), neighbour.receive_on(0, 9), neighbour.receive_on(1, 9)].concat().len(),
            0
        );
    });
}

#[test]
fn an_interface_that_vanishes_is_used_again_when_it_returns_needs_namespaces() {
    within(|| {
        for (device, make) in [
            ("packet:near", VETH),
            ("packet:near,queues=2", VETH),
            ("tap:far", "ip tuntap add far mode tap multi_queue"),
        ] {
            shell(make);
            let mut rig = Rig::new(device, Twin::new("packet:far", Some("far")));
            shell("ip link del far");
            eventually("the link to go down", || !rig.port.is_up());
            shell(make);
            rig.connect();
            assert_eq!(rig.peer.send(&[frame(0, 60)]), 1);
            let queues = rig.port.device.queues.len();
            eventually("the frame", || {
                (0..queues).any(|queue| rig.port.receive_on(queue, 1) == [frame(0, 60)])
            });
            shell("ip link del far");
        }
        let _own = End::open("tap:own").unwrap();
        shell("ip link del own");
        eventually("a new TAP", || shell("ip link show up").contains("own"));
    });
}

#[test]
fn an_interface_that_vanishes_is_bound_again_when_it_returns_needs_xdp() {
    within_as_root(|| {
        let mut rig = xdp("");
        for number in 0..2 {
            shell("ip link del far");
            eventually("the link to go down", || !rig.port.is_up());
            shell(VETH);
            rig.connect();
            rig.exchange(&[frame(number, 60)]);
        }
    });
}

#[test]
fn what_cannot_open_is_named_with_its_remedy_needs_namespaces() {
    within(|| {
        shell(&format!("{VETH}; ip tuntap add ip-only mode tun; ip tuntap add single mode tap"));
        let _taken = End::open("tap:taken").unwrap();
        for (device, is_bad_input, wanted) in [
            ("packet:absent", true, "there is no interface `absent`; `ip link` lists"),
            ("packet:ip-only", true, "does not carry Ethernet frames"),
            ("tap:near", true, "use packet:near"),
            ("tap:single,queues=2", true, "made with multi_queue"),
            ("tap:taken", false, "stop the process that has it open"),
        ] {
            let error = End::open(device).err().unwrap();
            assert!(error.to_string().contains(wanted), "{error}");
            assert_eq!(matches!(error, PortError::BadInput(_)), is_bad_input, "{error}");
        }
        let mut capabilities = rustix::thread::capabilities(None).unwrap();
        capabilities.effective = rustix::thread::CapabilitySet::empty();
        rustix::thread::set_capabilities(None, capabilities).unwrap();
        for (device, wanted) in [("packet:near", "CAP_NET_RAW"), ("tap:new", "CAP_NET_ADMIN")] {
            assert!(End::open(device).err().unwrap().to_string().contains(wanted));
        }
    });
}

#[test]
fn a_device_tells_its_own_mac_mtu_and_node_needs_namespaces() {
    within(|| {
        shell(&format!("{VETH}; ip link set near address 02:00:00:00:00:07; ip tuntap add own mode tap"));
        let own = |device: &str| device.parse::<DeviceSpec>().unwrap().own_mac_and_mtu();
        assert_eq!(own("packet:near"), (Some("02:00:00:00:00:07".parse().unwrap()), Some(9000)));
        shell("mount -t tmpfs tmpfs /sys/class/net; cd /sys/class/net; mkdir -p a/device b/device");
        shell("cd /sys/class/net; echo 1 > a/device/numa_node; echo -1 > b/device/numa_node");
        let node = |device: &str| device.parse::<DeviceSpec>().unwrap().numa_node();
        assert_eq!(["xdp:a", "packet:a", "packet:b", "packet:c"].map(node), [Some(1), Some(1), None, None]);
        assert_eq!([own("tap:own"), own("packet:absent")], [(None, Some(1500)), (None, None)]);
    });
}
