//! Tunnels in VPP's commands. It numbers each kind's interfaces in the order that they are made.

use std::net::Ipv6Addr;

use super::interface;
use crate::{
    devices::Order,
    job::{Cipher, Entrance, Sa, Tunnel, TunnelKind},
};

/// More ESP tunnels are IP-in-IP ones that transport mode protects, which is the same on the wire.
const MOST_IPSEC_INTERFACES: usize = 16_384;

/// For `tunnels`, which are the first of those in `order`.
pub fn commands(tunnels: &[Tunnel], order: &Order) -> Vec<String> {
    // A bypass takes a tunnel's packets off the usual way to a local address, which is slower.
    let bypass = |kind: &str| {
        (1..order.ports)
            .step_by(2)
            .map(|port| format!("set interface ip {kind}-bypass {}", interface(port)))
            .collect()
    };
    let mut lines = match tunnels.first().map(|tunnel| (&tunnel.kind, tunnel.local)) {
        Some((TunnelKind::Vxlan { .. }, _)) => bypass("vxlan"),
        Some((TunnelKind::Geneve { .. }, _)) => bypass("geneve"),
        Some((TunnelKind::Gtpu { .. }, _)) => bypass("gtpu"),
        Some((TunnelKind::Srv6 { .. }, local)) => vec![format!("set sr encaps source addr {local}")],
        _ => Vec::new(),
    };
    lines.extend(tunnels.iter().enumerate().flat_map(|(number, it)| tunnel(number, it, order.entries())));
    lines
}

pub fn tunnel(number: usize, tunnel: &Tunnel, in_all: usize) -> Vec<String> {
    let Tunnel { local, remote, .. } = tunnel;
    let ends = format!("src {local} dst {remote}");
    let (prefix, mut lines) = match &tunnel.kind {
        TunnelKind::Vxlan { vni } => ("vxlan_tunnel", vec![format!("create vxlan tunnel {ends} vni {vni}")]),
        TunnelKind::Geneve { vni } => {
            ("geneve_tunnel", vec![format!("create geneve tunnel local {local} remote {remote} vni {vni}")])
        }
        TunnelKind::Gre => ("gre", vec![format!("create gre tunnel {ends}")]),
        TunnelKind::Ipip => ("ipip", vec![format!("create ipip tunnel {ends}")]),
        TunnelKind::Gtpu { teids: [out, inward] } => (
            "gtpu_tunnel",
            vec![format!("create gtpu tunnel {ends} teid {inward} tteid {out} decap-next ip4")],
        ),
        TunnelKind::Srv6 { last_segment, sid } => return srv6(number, tunnel, *last_segment, *sid),
        TunnelKind::Esp([out, inward]) if in_all > MOST_IPSEC_INTERFACES => (
            "ipip",
            vec![
                format!("create ipip tunnel {ends}"),
                sa(out),
                format!("{} inbound", sa(inward)),
                format!("ipsec tunnel protect ipip{number} sa-out {} sa-in {}", out.spi, inward.spi),
            ],
        ),
        TunnelKind::Esp([out, inward]) => (
            "ipsec",
            vec![
                format!("ipsec itf create instance {number}"),
                format!("{} tunnel {ends}", sa(out)),
                format!("{} inbound tunnel src {remote} dst {local}", sa(inward)),
                format!("ipsec tunnel protect ipsec{number} sa-out {} sa-in {}", out.spi, inward.spi),
            ],
        ),
    };
    lines.extend(entrance(tunnel, &format!("{prefix}{number}")));
    lines
}

/// Its SPI is also its ID. Only extended numbers have anti-replay.
fn sa(Sa { spi, cipher, is_extended, key, second_key }: &Sa) -> String {
    let (key, second_key) = (key.hex(), second_key.hex());
    let keys = match cipher {
        Cipher::AesGcm => format!("aes-gcm-128 crypto-key {key} salt 0x{second_key}"),
        Cipher::AesCbcSha256 => {
            format!("aes-cbc-128 crypto-key {key} integ-alg sha-256-128 integ-key {second_key}")
        }
    };
    format!(
        "ipsec sa add {spi} spi {spi} esp crypto-alg {keys}{}",
        if *is_extended { " use-esn use-anti-replay" } else { "" }
    )
}

fn srv6(number: usize, tunnel: &Tunnel, last_segment: Ipv6Addr, sid: Ipv6Addr) -> Vec<String> {
    let binding = Ipv6Addr::new(0xfc02, 0, number as u16, 0, 0, 0, 0, 1);
    let mut lines = vec![
        format!("sr localsid address {sid} behavior end.dt4 0"),
        format!("sr policy add bsid {binding} next {} next {last_segment} encap", tunnel.remote),
    ];
    if let Entrance::Route(prefix) = tunnel.entrance {
        lines.push(format!("sr steer l3 {prefix} via bsid {binding}"));
    }
    lines
}

/// What leads into the tunnel's interface, `name`.
fn entrance(tunnel: &Tunnel, name: &str) -> Vec<String> {
    let [inside, outside] = [tunnel.inside, tunnel.inside + 1].map(interface);
    let patch = |port: &str| {
        [
            format!("set interface l2 xconnect {port} {name}"),
            format!("set interface l2 xconnect {name} {port}"),
        ]
    };
    match tunnel.entrance {
        Entrance::Port => patch(&inside).into(),
        Entrance::Vlan(id) => {
            let vlan = format!("{inside}.{id}");
            let made =
                [format!("create sub-interfaces {inside} {id}"), format!("set interface state {vlan} up")];
            [&made[..], &patch(&vlan), &[format!("set interface l2 tag-rewrite {vlan} pop 1")]].concat()
        }
        Entrance::Route(prefix) => vec![
            format!("set interface unnumbered {name} use {outside}"),
            format!("set interface state {name} up"),
            format!("ip route add {prefix} via {name}"),
        ],
    }
}
