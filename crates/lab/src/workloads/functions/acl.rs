//! A router with a stateless ACL on every input.

use std::{
    net::{IpAddr, SocketAddr},
    ops::RangeInclusive,
};

use fastrand::Rng;
use ipnet::IpNet;
use penstock_traffic::{BadRequest, Cue, Family, Prebuilt, Way};

use super::{
    FunctionWorkload, Pairing,
    network::{Flow, crafted, flow_of, hosts, nth, routed, routing_to_hosts, udp_frame},
    refusals,
};
use crate::{
    job::{Action, Function, Job, Rule},
    workloads::{Case, ExpectedDrop, Oracle, Scales, Shape, routed::bits_of},
};

const SCALES: Option<Scales> = Some(Scales::by_port(1_000, 10_000));
pub const IPV4: FunctionWorkload = FunctionWorkload {
    scales: SCALES,
    pairing: Pairing::InSeries,
    ..FunctionWorkload::new("acl4", "routing IPv4 behind a stateless ACL", |shape| case(Family::Ipv4, shape))
};
pub const IPV6: FunctionWorkload = FunctionWorkload {
    family: Family::Ipv6,
    scales: SCALES,
    pairing: Pairing::InSeries,
    ..FunctionWorkload::new("acl6", "routing IPv6 behind a stateless ACL", |shape| case(Family::Ipv6, shape))
};

/// What penstock counts a denied frame as.
pub(super) const DENIED: &str = "acl-denied";
pub(super) const ANY_PORT: RangeInclusive<u16> = 0..=u16::MAX;
/// Over all ports: too many for a small cache of verdicts.
const FLOWS: usize = 1 << 16;

/// The lengths that a rule's source and destination are drawn from.
fn lengths(family: Family) -> [&'static [u8]; 2] {
    match family {
        Family::Ipv4 => [&[8, 12, 16, 18, 24, 24, 27, 32], &[17, 20, 24, 24, 26, 29, 32, 32]],
        Family::Ipv6 => [&[32, 36, 48, 48, 56, 64, 64, 128], &[44, 48, 56, 64, 64, 112, 128, 128]],
    }
}

fn within(prefix: IpNet, random: &mut Rng) -> IpAddr {
    nth(prefix, random.u128(..=bits_of(prefix.hostmask())))
}

/// A rule for what enters `port`. Most name a service, and few their clients' ports.
fn draw_rule(family: Family, port: usize, action: Action, random: &mut Rng) -> Rule {
    let prefixes = [0, 1].map(|end| {
        let length = lengths(family)[end][random.usize(..8)];
        IpNet::new_assert(within(hosts(family, port ^ end), random), length).trunc()
    });
    let (low, width) = (random.u16(1..49_152), random.u16(1..2_000));
    let source_ports = match random.u8(..8) {
        0 => 1024..=u16::MAX,
        1 => low..=low + 8 * width,
        _ => ANY_PORT,
    };
    let low = random.u16(1..49_152);
    let destination_ports = match random.u8(..8) {
        0 => ANY_PORT,
        1..4 => low..=low + width,
        _ => low..=low,
    };
    Rule { action, prefixes, ports: [source_ports, destination_ports] }
}

/// Whether the first of `rules` that matches `flow` lets it through.
pub(super) fn permits<'a>(rules: impl IntoIterator<Item = &'a Rule>, flow: Flow) -> bool {
    let matches = |rule: &&Rule| {
        let in_ports = |end: usize| rule.ports[end].contains(&flow[end].port());
        let in_prefix = |end: usize| rule.prefixes[end].contains(&flow[end].ip());
        in_ports(1) && in_ports(0) && in_prefix(1) && in_prefix(0)
    };
    rules.into_iter().find(matches).is_some_and(|rule| rule.action != Action::Deny)
}

/// A flow within one of `rules`. If it is to be denied and the rule permits, it just misses instead.
fn draw_flow(rules: &[Rule], is_permitted: bool, random: &mut Rng) -> Flow {
    loop {
        let Rule { action, prefixes, ports } = &rules[random.usize(..rules.len())];
        let mut flow = [0, 1]
            .map(|end| SocketAddr::new(within(prefixes[end], random), random.u16(ports[end].clone()).max(1)));
        if !is_permitted && *action == Action::Permit {
            match ports[1].end().checked_add(1) {
                Some(beyond) => flow[1].set_port(beyond),
                None => flow[1].set_ip(within(prefixes[1].supernet().unwrap_or(prefixes[1]), random)),
            }
        }
        if permits(rules, flow) == is_permitted {
            return flow;
        }
    }
}

fn case(family: Family, shape: &Shape) -> Result<Case, BadRequest> {
    let (ports, mut random) = (shape.ports, Rng::with_seed(1));
    let rule = |number: usize| {
        // Each port's first rule permits, so that it has flows however few the rules.
        let action = if number >= ports && random.u8(..10) == 0 { Action::Deny } else { Action::Permit };
        draw_rule(family, number % ports, action, &mut random)
    };
    let rules = Vec::from_iter((0..shape.scale as usize).map(rule));
    // No rule for one port matches what enters another.
    let by_port =
        Vec::from_iter((0..ports).map(|port| Vec::from_iter(rules[port..].iter().step_by(ports).cloned())));
    let craft = |cue: Cue| {
        let mut random = Rng::with_seed((cue.flow * ports + cue.port) as u64);
        udp_frame(cue, draw_flow(&by_port[cue.port], !cue.is_refused, &mut random))
    };
    let way = Way { flows: FLOWS / ports, has_refusals: true, ..Way::default() };
    Ok(Case {
        traffic: crafted(shape, family, |_| Some(way), craft)?,
        job: Job::Function(routing_to_hosts(family, ports), Function::Acl(rules.clone())),
        oracle: Box::new(Firewall(rules)),
    })
}

struct Firewall(Vec<Rule>);

impl Oracle for Firewall {
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        permits(&self.0, flow_of(frame)).then(|| routed(port, frame))
    }

    fn plant_drops(&self, _: &mut Prebuilt) -> Option<ExpectedDrop> {
        refusals(DENIED)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::workloads::tests::load;

    #[test]
    fn flows_reach_the_whole_list_and_both_denials_and_near_misses_are_refused() {
        for workload in [IPV4, IPV6] {
            let loaded = load(&workload, 200);
            let Job::Function(_, Function::Acl(rules)) = &loaded.case.job else { panic!() };
            let permitting =
                Vec::from_iter(rules.iter().map(|rule| Rule { action: Action::Permit, ..rule.clone() }));
            let (mut hit, mut refused) = (HashSet::new(), [0, 0]);
            for (port, frame) in
                (0..2).flat_map(|port| loaded.inputs_for(port).into_iter().map(move |it| (port, it)))
            {
                let first = permitting.iter().position(|rule| permits([rule], flow_of(&frame)));
                hit.extend(first);
                if first.is_none_or(|first| rules[first].action == Action::Deny) {
                    refused[usize::from(first.is_some())] += 1;
                    loaded.refuses(port, &[routed(port, &frame)], "should have been filtered");
                }
            }
            assert!(hit.len() > 190 && refused.iter().all(|&count| count > 30), "{} {refused:?}", hit.len());
        }
    }
}
