//! The network functions in VPP's commands.

use super::{interface, tunnels};
use crate::{
    devices::Order,
    job::{Action, Function, Nat, NatMode, Policer, Rule, TunnelKind},
};

/// The plug-in that it needs, unless it is built in.
pub fn plugin(function: &Function) -> Option<&'static str> {
    Some(match function {
        Function::Acl(_) | Function::StatefulAcl { .. } | Function::Bindings(_) => "acl",
        Function::Nat(nat) => match nat.mode {
            NatMode::EndpointDependent => "nat",
            NatMode::EndpointIndependent => "nat44_ei",
            NatMode::Deterministic => "det44",
        },
        Function::Policers(_) => "policer",
        Function::Tunnels(tunnels) => match tunnels.first()?.kind {
            TunnelKind::Vxlan { .. } => "vxlan",
            TunnelKind::Geneve { .. } => "geneve",
            TunnelKind::Gre => "gre",
            TunnelKind::Gtpu { .. } => "gtpu",
            TunnelKind::Ipip | TunnelKind::Srv6 { .. } | TunnelKind::Esp(_) => return None,
        },
        Function::Ends(_) => return None,
    })
}

/// The bytes of heap, and of counters, that it needs. Every thread has a table for all the sessions.
pub fn sizes(function: &Function, threads: usize) -> [usize; 2] {
    let (entries, room) = (function.entries(), function.session_room());
    match function {
        Function::StatefulAcl { .. } | Function::Nat(_) => [room * (128 + 320 * threads), 0],
        Function::Tunnels(_) => [entries * 32_768, entries * threads * 4096],
        _ => [entries * 8192, entries * threads * 256],
    }
}

/// Its part of the start-up file.
pub fn startup(function: &Function) -> String {
    let room = function.session_room();
    match function {
        Function::StatefulAcl { .. } => {
            format!(
                "acl-plugin {{ connection count max {room} connection hash buckets {} }}\n",
                room.next_power_of_two() / 2
            )
        }
        _ => String::new(),
    }
}

pub fn commands(function: &Function, order: &Order) -> Vec<String> {
    let all = || (0..order.ports).map(interface);
    match function {
        Function::Acl(rules) => {
            let applied = all().map(|name| format!("set acl-plugin interface {name} input acl 0"));
            [acl(None, rules)].into_iter().chain(applied).collect()
        }
        Function::StatefulAcl { rules, .. } => {
            let applied = all().skip(1).step_by(2).flat_map(|name| {
                ["output acl 0", "input acl 1"].map(|list| format!("set acl-plugin interface {name} {list}"))
            });
            [acl(None, rules), "set acl-plugin acl deny src 0.0.0.0/0 dst 0.0.0.0/0".into()]
                .into_iter()
                .chain(applied)
                .collect()
        }
        Function::Bindings(by_port) => {
            Vec::from_iter(by_port.iter().enumerate().flat_map(|(port, bindings)| {
                let rules =
                    Vec::from_iter(bindings.iter().map(|(ip, mac)| format!("permit ip {ip}/32 mac {mac}")));
                [
                    format!("set acl-plugin macip acl {}", rules.join(" , ")),
                    format!("set acl-plugin macip interface {} acl {port}", interface(port)),
                ]
            }))
        }
        Function::Nat(settings) => nat(settings, function.session_room()),
        Function::Policers(policers) => policers.iter().enumerate().flat_map(policer).collect(),
        Function::Tunnels(all) => tunnels::commands(all, order),
        Function::Ends(sids) => {
            sids.iter().map(|sid| format!("sr localsid address {sid} behavior end")).collect()
        }
    }
}

/// A new list, or one in the place of that with `index`.
pub fn acl(index: Option<usize>, rules: &[Rule]) -> String {
    let text = |Rule { action, prefixes: [from, to], ports }: &Rule| {
        let action = match action {
            Action::Permit => "permit",
            Action::Deny => "deny",
            Action::Reflect => "permit+reflect",
        };
        let [from_ports, to_ports] =
            ports.each_ref().map(|range| format!("{}-{}", range.start(), range.end()));
        format!("{action} src {from} dst {to} proto 17 sport {from_ports} dport {to_ports}")
    };
    let index = index.map(|index| format!("index {index} ")).unwrap_or_default();
    format!("set acl-plugin acl {index}{}", Vec::from_iter(rules.iter().map(text)).join(" , "))
}

fn nat(nat: &Nat, room: usize) -> Vec<String> {
    let (first, last) = nat.pool().into_inner();
    let mut lines = match nat.mode {
        NatMode::EndpointDependent => {
            vec![
                format!("nat44 plugin enable sessions {room}"),
                format!("nat44 add address {first} - {last}"),
            ]
        }
        NatMode::EndpointIndependent => vec![
            format!("nat44 ei plugin enable sessions {room} users {}", room / 32),
            format!("nat44 ei add address {first} - {last}"),
        ],
        NatMode::Deterministic => {
            let mappings = nat.shares.iter().map(|(hosts, pool)| format!("det44 add in {hosts} out {pool}"));
            ["det44 plugin enable".into()].into_iter().chain(mappings).collect()
        }
    };
    lines.extend((0..nat.shares.len()).map(|pair| {
        let [inside, outside] = [2 * pair, 2 * pair + 1].map(interface);
        match nat.mode {
            NatMode::EndpointDependent => format!("set interface nat44 in {inside} out {outside}"),
            NatMode::EndpointIndependent => format!("set interface nat44 ei in {inside} out {outside}"),
            NatMode::Deterministic => format!("set interface det44 inside {inside} outside {outside}"),
        }
    }));
    lines
}

fn policer((port, &Policer { kbps, burst }): (usize, &Policer)) -> [String; 2] {
    [
        format!(
            "policer add name p{port} type 2r3c-2698 cir {kbps} cb {burst} eir {} eb {burst} rate kbps \
             conform-action mark-and-transmit AF11 exceed-action mark-and-transmit AF12 \
             violate-action mark-and-transmit AF13",
            2 * kbps
        ),
        format!("policer input name p{port} {}", interface(port)),
    ]
}
