use std::collections::HashMap;

use fastrand::Rng;
use penstock_packet::flow::{Action, Masked};

use super::*;

fn look_up(table: &RuleTable, isa: Isa, flows: &[Flow]) -> Vec<u32> {
    let (mut queries, mut found) = (Queries::default(), vec![0; flows.len()]);
    for (flows, found) in flows.chunks(256).zip(found.chunks_mut(256)) {
        flows.iter().enumerate().for_each(|(position, flow)| queries.push(position, flow));
        table.look_up(isa, &mut queries, found);
    }
    found
}

/// Few values in each field, so that rules overlap and flows nearly match.
fn random_flow(random: &mut Rng) -> Flow {
    let is_ipv6 = random.bool();
    let bits = if is_ipv6 { 1 << 127 | 1 << 70 | 0x8001_0003 } else { 0x8001_0003 };
    let ports = (random.u8(..5) != 0).then(|| [random.u16(..) & 0x8003, random.u16(..) & 0x8003]);
    let protocol = random.choice([0, 6, 17]).unwrap();
    Flow { source: random.u128(..) & bits, destination: random.u128(..) & bits, ports, protocol, is_ipv6 }
}

fn random_rule(random: &mut Rng) -> FlowRule {
    let flow = random_flow(random);
    let ends = [flow.source, flow.destination];
    let ends =
        ends.map(|end| Masked::new(end, random.choice([!0, !0, !0, !1, !0xffff, 1 << 70 | 1]).unwrap()));
    let addresses = match flow.is_ipv6 {
        _ if random.u8(..) == 0 => Addresses::Any,
        true => Addresses::V6(ends),
        false => Addresses::V4(ends.map(|end| Masked::new(end.value as u32, end.mask as u32))),
    };
    let ports = flow.ports.unwrap_or_default();
    let ports = ports.map(|port| Masked::new(port, random.choice([!0, !0, 0x8000, 0]).unwrap()));
    let protocol = (random.u8(..4) != 0).then_some(flow.protocol);
    FlowRule { addresses, protocol, ports, by_signature: random.bool(), action: Action::Drop }
}

fn to_host(host: u32, by_signature: bool) -> FlowRule {
    let addresses = Addresses::V4([Masked::default(), Masked::new(host, !0)]);
    FlowRule { addresses, protocol: None, ports: Default::default(), by_signature, action: Action::Drop }
}

fn flow_to(host: u32) -> Flow {
    Flow { destination: host.into(), ..Flow::default() }
}

#[test]
fn it_equals_a_linear_scan() {
    let (mut matched, mut unmatched) = (0, 0);
    for (seed, count) in [0, 1, 2, 9, 40, 300, 1000, 5000].into_iter().enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        let rules: Vec<_> = (0..count).map(|_| random_rule(&mut random)).collect();
        let flows: Vec<_> = (0..3000).map(|_| random_flow(&mut random)).collect();
        let scan = |flow| rules.iter().position(|rule| rule.matches(flow)).map_or(NO_RULE, |n| n as u32);
        let wanted: Vec<_> = flows.iter().map(scan).collect();
        let table = RuleTable::with_seed(&rules, random.u64(..)).unwrap();
        for isa in [Isa::Baseline, Isa::best()] {
            assert_eq!(look_up(&table, isa, &flows), wanted, "{count} rules");
        }
        matched += wanted.iter().filter(|&&rule| rule != NO_RULE).count();
        unmatched += wanted.iter().filter(|&&rule| rule == NO_RULE).count();
    }
    assert!(matched > 3000 && unmatched > 3000, "{matched} and {unmatched}");
}

#[test]
fn it_holds_a_million_rules() {
    const RULES: u32 = 1 << 20;
    let rules: Vec<_> = (0..RULES).map(|n| to_host(2 * n, n % 2 == 0)).collect();
    let flows: Vec<_> = (0..2 * RULES).map(flow_to).collect();
    let found = look_up(&RuleTable::with_seed(&rules, 1).unwrap(), Isa::best(), &flows);
    assert!(found.into_iter().eq((0..RULES).flat_map(|n| [n, NO_RULE])));
}

#[test]
fn only_a_signature_can_match_another_flow() {
    let (mut seen, mut random) = (HashMap::new(), Rng::with_seed(1));
    let twins = std::iter::repeat_with(|| random.u32(..)).find_map(|host| {
        let signature = family::signature(family::hash(1, ipv4_key(&flow_to(host))));
        seen.insert(signature, host).filter(|&twin| twin != host).map(|twin| [twin, host])
    });
    let (twins, flows) = (twins.unwrap(), twins.unwrap().map(flow_to));
    let found = |rules: &[_]| look_up(&RuleTable::with_seed(rules, 1).unwrap(), Isa::best(), &flows);
    assert_eq!(found(&[to_host(twins[0], true)]), [0, 0]);
    assert_eq!(found(&[to_host(twins[0], false)]), [0, NO_RULE]);
    assert_eq!(found(&twins.map(|host| to_host(host, false))), [0, 1]);
}
