//! Chooses each packet's worker, by rule or by hash.

use std::sync::Arc;

use penstock_packet::{
    be16,
    ethernet::{self, ether_type},
    flow::{Action, Flow, has_ports},
    ipv4, ipv6,
};
use penstock_runtime::{BATCH, DropReason, Lookahead, Packet, cpu::Isa, publish::Reader};
use penstock_tables::{
    rss::Indirection,
    rules::{NO_RULE, Queries},
};

use super::rules::Rules;
use crate::{
    Settings,
    stage::{Edge, Scope, Stage},
};

const BY_RULE: DropReason = DropReason("flow-rule");
const IPV4_PORTS_END: usize = ethernet::HEADER_LEN + ipv4::HEADER_LEN + 4;
const IPV6_PORTS_END: usize = ethernet::HEADER_LEN + ipv6::HEADER_LEN + 4;

pub struct Steer {
    /// The way to each queue's worker.
    queues: Vec<Edge>,
    /// Chooses among them where no rule does. Without it, such a packet stays.
    spread: Option<Indirection>,
    /// For a packet that neither rule nor hash has moved.
    otherwise: Edge,
    rules: Option<Arc<Rules>>,
    queries: Queries,
}

impl Steer {
    /// `stay` is for packets that no rule matches. With none, they are spread over `queues`.
    pub fn new(queues: Vec<Edge>, stay: Option<Edge>, rules: Option<Arc<Rules>>) -> Self {
        let spread = (stay.is_none() && queues.len() > 1).then(|| Indirection::new(queues.len()));
        Self { otherwise: stay.unwrap_or(queues[0]), queues, spread, rules, queries: Queries::default() }
    }

    /// The only edge that it would ever choose, if it is not worth running.
    pub fn sole_edge(&self) -> Option<Edge> {
        (self.spread.is_none() && self.rules.is_none()).then_some(self.otherwise)
    }
}

impl Stage for Steer {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let Self { queues, spread, otherwise, rules, queries } = self;
        edges.fill(*otherwise);
        scope.isa.run(
            #[inline(always)]
            |_| {
                // RSS alone has a loop with no more in it than that needs.
                match (&*spread, &*rules) {
                    (Some(spread), None) => each_flow(
                        packets,
                        #[inline(always)]
                        |position, flow| edges[position] = queues[usize::from(spread.queue(flow))],
                    ),
                    (spread, _) => each_flow(
                        packets,
                        #[inline(always)]
                        |position, flow| {
                            if let Some(spread) = spread {
                                edges[position] = queues[usize::from(spread.queue(flow))];
                            }
                            queries.push(position, flow);
                        },
                    ),
                }
            },
        );
        let Some(rules) = rules else { return };
        let found = &mut [0; BATCH][..edges.len()];
        rules.table.look_up(scope.isa, queries, found);
        for (edge, &mut rule) in edges.iter_mut().zip(found) {
            match rules.actions.get(rule as usize) {
                None => {}
                Some(Action::Drop) => *edge = scope.drop(BY_RULE),
                // A recording has one worker, however many were asked for.
                Some(&Action::Queue(queue)) => *edge = *queues.get(usize::from(queue)).unwrap_or(&queues[0]),
            }
        }
    }

    fn explain(&self, packet: &Packet, _: &Reader, _: &Settings) -> Option<String> {
        let (rules, mut queries, mut found) = (self.rules.as_ref()?, Queries::default(), [0]);
        queries.push(0, &Flow::of_frame(packet.head())?);
        rules.table.look_up(Isa::Baseline, &mut queries, &mut found);
        (found[0] != NO_RULE).then(|| format!("flow rule {} of {}", found[0] + 1, rules.actions.len()))
    }
}

/// Shows `visit` the position and flow of each IP packet.
#[inline(always)]
fn each_flow(packets: &[Packet], mut visit: impl FnMut(usize, &Flow)) {
    let lookahead = Lookahead::start(packets);
    for (position, packet) in packets.iter().enumerate() {
        lookahead.reach::<1>(packets, position);
        let head = packet.head();
        // Given just an ordinary packet's headers, the compiler drops the other cases and keeps the
        // flow in registers.
        if let Some(headers) = head.first_chunk::<IPV4_PORTS_END>()
            && be16(headers, 12) == ether_type::IPV4
            && headers[14] == 0x45
        {
            visit_flow(position, headers, &mut visit);
        } else if let Some(headers) = head.first_chunk::<IPV6_PORTS_END>()
            && be16(headers, 12) == ether_type::IPV6
            && has_ports(headers[20])
        {
            visit_flow(position, headers, &mut visit);
        } else {
            visit_flow(position, head, &mut visit);
        }
    }
}

#[inline(always)]
fn visit_flow(position: usize, frame: &[u8], visit: &mut impl FnMut(usize, &Flow)) {
    if let Some(flow) = Flow::of_frame(frame) {
        visit(position, &flow);
    }
}
