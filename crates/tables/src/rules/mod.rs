//! Finds the first flow rule that a flow matches.
//!
//! Rules with the same masks share a hash table. A look-up tries each table in the order of their
//! first rules, until none is left that could hold an earlier match. So its cost grows with the
//! distinct masks, and not with the rules.

mod family;
#[cfg(test)]
mod tests;

use std::io;

use family::{Entry, Family, Query};
use penstock_packet::flow::{Addresses, Flow, FlowRule};
use penstock_runtime::cpu::Isa;

/// The answer for a flow that no rule matches.
pub const NO_RULE: u32 = u32::MAX;

/// A list of rules. It never changes.
pub struct RuleTable {
    ipv4: Family<2>,
    ipv6: Family<5>,
}

/// The flows of one batch.
#[derive(Default)]
pub struct Queries {
    ipv4: Vec<Query<2>>,
    ipv6: Vec<Query<5>>,
}

impl Queries {
    /// Asks about `flow`, whose answer belongs at `position`.
    #[inline(always)]
    pub fn push(&mut self, position: usize, flow: &Flow) {
        match flow.is_ipv6 {
            false => self.ipv4.push(Query { key: ipv4_key(flow), position }),
            true => self.ipv6.push(Query { key: ipv6_key(flow), position }),
        }
    }
}

impl RuleTable {
    /// A table of `rules`, which are numbered from 0.
    pub fn new(rules: &[FlowRule]) -> io::Result<Self> {
        // Random, so that no sender can work out a flow that has some rule's signature.
        Self::with_seed(rules, fastrand::u64(..))
    }

    fn with_seed(rules: &[FlowRule], seed: u64) -> io::Result<Self> {
        Ok(Self {
            ipv4: Family::new(|| entries(rules, false, ipv4_key), seed)?,
            ipv6: Family::new(|| entries(rules, true, ipv6_key), seed)?,
        })
    }

    /// Empties `queries`. Each one's place in `found` gets the number of its rule, and every other
    /// place [`NO_RULE`].
    pub fn look_up(&self, isa: Isa, queries: &mut Queries, found: &mut [u32]) {
        found.fill(NO_RULE);
        isa.run(
            #[inline(always)]
            |_| {
                self.ipv4.look_up(&mut queries.ipv4, found);
                self.ipv6.look_up(&mut queries.ipv6, found);
            },
        );
    }
}

/// The rules that apply to one family.
fn entries<const WORDS: usize>(
    rules: &[FlowRule],
    is_ipv6: bool,
    key: fn(&Flow) -> [u64; WORDS],
) -> impl Iterator<Item = Entry<WORDS>> {
    rules.iter().zip(0..).filter_map(move |(rule, number)| {
        let [from, to] = match (rule.addresses, is_ipv6) {
            (Addresses::Any, _) => [[0; 2]; 2],
            (Addresses::V4(ends), false) => ends.map(|end| [end.value.into(), end.mask.into()]),
            (Addresses::V6(ends), true) => ends.map(|end| [end.value, end.mask]),
            _ => return None,
        };
        let protocol = rule.protocol.map_or([0; 2], |protocol| [protocol, u8::MAX]);
        let [value, mask] = [0, 1].map(|part| {
            let ports = rule.needs_ports().then(|| rule.ports.map(|port| [port.value, port.mask][part]));
            key(&Flow { source: from[part], destination: to[part], ports, protocol: protocol[part], is_ipv6 })
        });
        Some(Entry { value, mask, by_signature: rule.by_signature, number })
    })
}

#[inline(always)]
fn ipv4_key(flow: &Flow) -> [u64; 2] {
    [(flow.source as u64) << 32 | flow.destination as u64, upper_layer(flow)]
}

#[inline(always)]
fn ipv6_key(flow: &Flow) -> [u64; 5] {
    let (from, to) = (flow.source, flow.destination);
    [(from >> 64) as u64, from as u64, (to >> 64) as u64, to as u64, upper_layer(flow)]
}

/// One bit says that there are ports, so that a fragment does not pass for port 0.
#[inline(always)]
fn upper_layer(flow: &Flow) -> u64 {
    let ports = flow.ports.map_or(0, |[from, to]| 1 << 32 | u64::from(to) << 16 | u64::from(from));
    u64::from(flow.protocol) << 40 | ports
}
