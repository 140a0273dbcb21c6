//! VLANs, and the routed interface of a bridge, which is the other kind of virtual port.

use penstock_packet::{Mac, ipv4};

use super::*;
use crate::{
    BridgeSettings, Neighbor, PatchSettings, Settings, VrfSettings,
    testing::{Rig, port, port_mac},
};

const Q7: &[u8] = &[0x81, 0, 0, 7];
const AD100: &[u8] = &[0x88, 0xa8, 0, 100];
const HOST: Mac = Mac([6, 0, 0, 0, 0, 2]);
const FAR: Mac = Mac([6, 0, 0, 0, 0, 3]);

/// Port 0 is a trunk. Its VLAN 7 (4) is bridged with port 1 and a routed interface (7), its
/// 100.7 (6) is routed, and its own frames are patched to port 2. Port 3 is in the bridge too.
fn settings() -> Settings {
    let vlan = |index, parent, id, protocol, addresses| PortSettings {
        kind: PortKind::Vlan(VlanSettings { parent, id, protocol }),
        ..port(index, 9000, addresses)
    };
    let mut ports: Vec<_> = (0..4).map(|index| port(index, 9000, &[])).collect();
    ports.extend([
        vlan(4, 0, 7, VlanProtocol::Customer, &[]),
        vlan(5, 0, 100, VlanProtocol::Service, &[]),
        vlan(6, 5, 7, VlanProtocol::Customer, &["10.0.6.1/24"]),
        PortSettings { kind: PortKind::Bridge(0), ..port(7, 9000, &["10.0.7.1/24"]) },
    ]);
    let neighbors = [(7, "10.0.7.2", HOST), (6, "10.0.6.2", FAR)];
    let neighbors =
        neighbors.map(|(port, address, mac)| Neighbor { address: address.parse().unwrap(), mac, port });
    let (max_macs, ageing) = (100, BridgeSettings::DEFAULT_AGEING);
    Settings {
        ports,
        patches: vec![PatchSettings { name: "rest".into(), ports: [0, 2] }],
        bridges: vec![BridgeSettings { name: "lan".into(), ports: vec![1, 3, 4], max_macs, ageing }],
        vrfs: vec![VrfSettings {
            ports: vec![5, 6, 7],
            neighbors: neighbors.into(),
            ..VrfSettings::default()
        }],
        ..Settings::default()
    }
}

/// From station 2 on one subnet to station 2 on another.
fn frame(to: Mac, from: Mac, tags: &[&[u8]], subnets: [u8; 2], ttl: u8, len: usize) -> Vec<u8> {
    let [source, destination] = subnets.map(|subnet| [10, 0, subnet, 2].into());
    let header = ipv4::Header { ttl, ..ipv4::Header::new(source, destination, 253) }.to_bytes(len);
    [&to.0[..], &from.0, &tags.concat(), &[8, 0], &header, &Vec::from_iter((0..len).map(|n| n as u8))]
        .concat()
}

#[test]
fn a_sub_interface_has_its_tag_and_the_parent_has_the_rest_untouched() {
    let mut rig = Rig::new(&settings());
    let tagged = |tags: &[&[u8]]| frame(FAR, HOST, tags, [7, 7], 9, 40);
    assert_eq!(rig.receive(0, &tagged(&[&[0x81, 0, 0xa0, 7]])), [(1, tagged(&[])), (3, tagged(&[]))]);
    assert_eq!(rig.receive(1, &tagged(&[])), [(0, tagged(&[Q7])), (3, tagged(&[]))]);
    let cut_short = tagged(&[Q7])[..17].to_vec();
    for other in [tagged(&[]), tagged(&[&[0x81, 0, 0, 100]]), tagged(&[&[0x88, 0xa8, 0, 7], Q7]), cut_short] {
        assert_eq!(rig.receive(0, &other), [(2, other)]);
    }
}

#[test]
fn frames_of_any_length_are_routed_between_a_bridge_and_two_tags() {
    let mut rig = Rig::new(&settings());
    for len in [0, 40, 2006, 2010, 2014, 2015, 8000] {
        let there = frame(port_mac(7), HOST, &[Q7], [7, 6], 9, len);
        assert_eq!(
            rig.receive_all(0, &vec![there; 20]),
            vec![(0, frame(FAR, port_mac(6), &[AD100, Q7], [7, 6], 8, len)); 20]
        );
        let back = frame(port_mac(6), FAR, &[AD100, Q7], [6, 7], 9, len);
        assert_eq!(rig.receive(0, &back), [(0, frame(HOST, port_mac(7), &[Q7], [6, 7], 8, len))]);
    }
    assert_eq!(rig.drops(), "");
}

#[test]
fn a_routed_interface_hears_broadcasts_and_nobody_can_take_its_address() {
    let mut rig = Rig::new(&settings());
    let party = |mac: Mac, n| [&mac.0[..], &[10, 0, 7, n]].concat();
    let arp = |to: Mac, from: Mac, operation, parties: [Vec<u8>; 2]| {
        [&to.0[..], &from.0, &[8, 6, 0, 1, 8, 0, 6, 4, 0, operation], &parties.concat()].concat()
    };
    let output = rig.receive(1, &arp(Mac::BROADCAST, FAR, 1, [party(FAR, 9), party(Mac([0; 6]), 1)]));
    assert_eq!(output.iter().map(|(port, _)| *port).collect::<Vec<_>>(), [0, 1, 3]);
    assert_eq!(output[1].1, arp(FAR, port_mac(7), 2, [party(port_mac(7), 1), party(FAR, 9)]));
    let forged = frame(FAR, port_mac(7), &[], [7, 7], 9, 40);
    assert_eq!((rig.receive(3, &forged), rig.drops()), (vec![], "bridge-bad-source=1".into()));
}

#[test]
fn a_bridge_keeps_its_stations_through_a_change_and_forgets_those_of_a_lost_link() {
    let (mut rig, mut smaller) = (Rig::new(&settings()), settings());
    let stations = |rig: &Rig| {
        let mut found: Vec<_> =
            rig.features.bridges[0].entries().iter().map(|entry| (entry.mac.0[5], entry.port)).collect();
        found.sort_unstable();
        found
    };
    rig.receive(1, &frame(FAR, HOST, &[], [7, 7], 9, 40));
    rig.receive(0, &frame(HOST, FAR, &[Q7], [7, 7], 9, 40));
    rig.apply(&settings());
    assert_eq!(stations(&rig), [(2, 1), (3, 4)]);
    smaller.bridges[0].ports = vec![4, 3];
    rig.apply(&smaller);
    assert_eq!(stations(&rig), [(3, 4)]);
    rig.down = vec![0];
    rig.wait(std::time::Duration::ZERO);
    assert_eq!(stations(&rig), []);
}
