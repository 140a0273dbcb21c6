//! The network functions in penstock's configuration.

use std::ops::RangeInclusive;

use crate::job::{Action, Cipher, Entrance, Function, Nat, NatMode, Policer, Rule, Sa, Tunnel, TunnelKind};

/// Ends every ACL.
const DENY_THE_REST: &str = "deny ip from any to any";

fn list(key: &str, items: impl IntoIterator<Item = String>) -> String {
    format!("{key} = {:#?}\n", Vec::from_iter(items))
}

/// What goes into the table of `port`.
pub fn port_keys(function: &Function, port: usize) -> String {
    match function {
        Function::Acl(_) => "acl_in = \"edge\"\n".into(),
        Function::StatefulAcl { .. } if port % 2 == 1 => "acl_in = \"closed\"\nacl_out = \"edge\"\n".into(),
        Function::Bindings(by_port) => {
            list("bindings", by_port[port].iter().map(|(ip, mac)| format!("{ip} lladdr {mac}")))
        }
        Function::Policers(_) => format!("policer_in = \"p{port}\"\n"),
        _ => String::new(),
    }
}

/// What goes under `[routing]`.
pub fn routing_keys(function: &Function) -> String {
    let way_back = |tunnel: &Tunnel| match tunnel.kind {
        TunnelKind::Srv6 { sid, .. } => Some(format!("{sid} End.DT4 vrf default")),
        _ => None,
    };
    let sids: Vec<_> = match function {
        Function::Ends(sids) => sids.iter().map(|sid| format!("{sid} End")).collect(),
        _ => function.tunnels().iter().filter_map(way_back).collect(),
    };
    if sids.is_empty() { String::new() } else { list("sids", sids) }
}

/// Lines for the route file.
pub fn routes(function: &Function) -> impl Iterator<Item = String> {
    function.tunnels().iter().enumerate().filter_map(|(number, tunnel)| match tunnel.entrance {
        Entrance::Route(prefix) => Some(format!("{prefix} dev t{number}")),
        Entrance::Port | Entrance::Vlan(_) => None,
    })
}

/// The function's own tables.
pub fn tables(function: &Function) -> String {
    let room = function.session_room();
    match function {
        Function::Acl(rules) => acl("edge", rules),
        Function::StatefulAcl { rules, .. } => {
            format!("{}max_sessions = {room}\n{}", acl("edge", rules), acl("closed", &[]))
        }
        Function::Nat(settings) => nat(settings, room),
        Function::Policers(policers) => policers.iter().enumerate().map(policer).collect(),
        Function::Tunnels(tunnels) => tunnels.iter().enumerate().map(tunnel).collect(),
        Function::Bindings(_) | Function::Ends(_) => String::new(),
    }
}

fn acl(name: &str, rules: &[Rule]) -> String {
    let ports = |range: &RangeInclusive<u16>| match range.clone().into_inner() {
        (0, u16::MAX) => String::new(),
        (low, high) => format!(" port {low}-{high}"),
    };
    let line = |Rule { action, prefixes: [from, to], ports: ranges }: &Rule| {
        let action = match action {
            Action::Permit => "permit",
            Action::Deny => "deny",
            Action::Reflect => "reflect",
        };
        format!("{action} udp from {from}{} to {to}{}", ports(&ranges[0]), ports(&ranges[1]))
    };
    format!("\n[acls.{name}]\n{}", list("rules", rules.iter().map(line).chain([DENY_THE_REST.into()])))
}

fn nat(nat: &Nat, room: usize) -> String {
    let (mode, subscribers) = match nat.mode {
        NatMode::EndpointDependent => ("endpoint-dependent", String::new()),
        NatMode::EndpointIndependent => ("endpoint-independent", String::new()),
        NatMode::Deterministic => {
            ("deterministic", list("subscribers", nat.shares.iter().map(|(hosts, _)| hosts.to_string())))
        }
    };
    let side = |key, odd| list(key, (0..nat.shares.len()).map(|pair| format!("p{}", 2 * pair + odd)));
    let ((first, last), inside, outside) = (nat.pool().into_inner(), side("inside", 0), side("outside", 1));
    format!(
        "\n[nat44]\nmode = \"{mode}\"\n{subscribers}{inside}{outside}pool = [\"{first}-{last}\"]\nmax_sessions = {room}\n"
    )
}

fn policer((port, &Policer { kbps, burst }): (usize, &Policer)) -> String {
    let ([green, yellow, red], peak) = (Policer::DSCPS, 2 * kbps);
    format!(
        "\n[policers.p{port}]\nrate = \"{kbps}kbps\"\nburst = {burst}\npeak_rate = \"{peak}kbps\"\npeak_burst = {burst}\n\
         green = \"dscp {green}\"\nyellow = \"dscp {yellow}\"\nred = \"dscp {red}\"\n"
    )
}

fn esp(sas: &[Sa; 2]) -> String {
    let [out, inward] = sas.each_ref().map(|Sa { spi, cipher, key, second_key, .. }| {
        let between = if *cipher == Cipher::AesGcm { "" } else { "\", auth_key = \"" };
        format!("{{ spi = {spi}, key = \"{}{between}{}\" }}", key.hex(), second_key.hex())
    });
    let cipher = match sas[0].cipher {
        Cipher::AesGcm => "\"aes-gcm\"",
        Cipher::AesCbcSha256 => "\"aes-cbc\"\nintegrity = \"hmac-sha256\"",
    };
    // Extended numbers need a window, and are not for tunnels that receive the same frames over and over.
    let numbering = if sas[0].is_extended { "esn = true" } else { "replay_window = 0" };
    format!("cipher = {cipher}\n{numbering}\nout = {out}\nin = {inward}\n")
}

fn tunnel((number, Tunnel { inside, entrance, local, remote, kind }): (usize, &Tunnel)) -> String {
    let to = format!("remote = \"{remote}\"\n");
    let (kind, keys) = match kind {
        TunnelKind::Vxlan { vni } => ("vxlan", format!("{to}vni = {vni}\n")),
        TunnelKind::Geneve { vni } => ("geneve", format!("{to}vni = {vni}\n")),
        TunnelKind::Gre => ("gre", to),
        TunnelKind::Ipip => ("ipip", to),
        TunnelKind::Gtpu { teids: [out, inward] } => {
            ("gtpu", format!("{to}teid_out = {out}\nteid_in = {inward}\n"))
        }
        TunnelKind::Srv6 { last_segment, .. } => {
            ("srv6", format!("segments = [\"{remote}\", \"{last_segment}\"]\n"))
        }
        TunnelKind::Esp(sas) => ("esp", to + &esp(sas)),
    };
    let patch = |port: String| format!("\n[patches.into-t{number}]\nports = [\"{port}\", \"t{number}\"]\n");
    let entrance = match entrance {
        Entrance::Port => patch(format!("p{inside}")),
        Entrance::Vlan(id) => {
            format!(
                "\n[ports.v{number}]\nparent = \"p{inside}\"\nvlan = {id}\n{}",
                patch(format!("v{number}"))
            )
        }
        Entrance::Route(_) => String::new(),
    };
    format!("\n[tunnels.t{number}]\ntype = \"{kind}\"\nlocal = \"{local}\"\n{keys}{entrance}")
}
