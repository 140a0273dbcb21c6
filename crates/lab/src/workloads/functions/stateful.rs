//! A router that lets in only the replies to what has gone out.

use penstock_traffic::{BadRequest, Cue, Family, Prebuilt, Way};

use super::{
    FunctionWorkload, Pairing,
    acl::{ANY_PORT, DENIED, permits},
    dealt,
    network::{Flow, crafted, flow_of, host, hosts, is_inside, routed, routing_to_hosts, udp_frame},
    refusals,
};
use crate::{
    job::{Action, Function, Job, Rule},
    workloads::{Case, ExpectedDrop, Oracle, Scales, Shape},
};

pub const STATEFUL: FunctionWorkload = FunctionWorkload {
    scales: Some(Scales::by_pair(64_000, 4_000_000)),
    pairing: Pairing::InSeries,
    ..FunctionWorkload::new("acl-stateful", "routing behind an ACL that lets replies in", case)
};

pub(super) const SESSIONS_A_HOST: usize = 64;
const SERVERS: usize = 16;
const SERVICE: u16 = 443;

/// The session of that `number` that a host behind `inside` opens.
pub(super) fn session(inside: usize, number: usize) -> Flow {
    let (client, client_port) = (number / SESSIONS_A_HOST, 40_000 + (number % SESSIONS_A_HOST) as u16);
    [(host(inside, client), client_port).into(), (host(inside + 1, 1 + client % SERVERS), SERVICE).into()]
}

fn case(shape: &Shape) -> Result<Case, BadRequest> {
    let (family, pairs) = (Family::Ipv4, shape.ports / 2);
    let rule = |pair: usize| Rule {
        action: Action::Reflect,
        prefixes: [2 * pair, 2 * pair + 1].map(|port| hosts(family, port)),
        ports: [ANY_PORT, SERVICE..=SERVICE],
    };
    let rules = Vec::from_iter((0..pairs).map(rule));
    let way_of =
        |port| Some(Way { flows: dealt(shape.scale, port / 2, pairs), has_refusals: true, ..Way::default() });
    let craft = |cue: Cue| {
        let [client, mut server] = session(cue.port & !1, cue.flow);
        // Outward that is a service that no rule allows, and so inward a reply that nobody asked for.
        server.set_port(SERVICE + u16::from(cue.is_refused));
        udp_frame(cue, if is_inside(cue.port) { [client, server] } else { [server, client] })
    };
    let function = Function::StatefulAcl { rules: rules.clone(), sessions: shape.scale };
    Ok(Case {
        traffic: crafted(shape, family, way_of, craft)?,
        job: Job::Function(routing_to_hosts(family, shape.ports), function),
        oracle: Box::new(Reflector(rules)),
    })
}

/// Every session has been opened by the time that frames are checked.
struct Reflector(Vec<Rule>);

impl Oracle for Reflector {
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        let [from, to] = flow_of(frame);
        permits(&self.0, if is_inside(port) { [to, from] } else { [from, to] }).then(|| routed(port, frame))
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
    fn just_the_replies_to_what_went_out_may_come_in() {
        let loaded = load(&STATEFUL, 500);
        let passes = |port, frame: &[u8]| loaded.fault_in(port, &[routed(port, frame)]).is_none();
        let opened: HashSet<_> = loaded
            .inputs_for(1)
            .iter()
            .filter(|frame| passes(1, frame))
            .map(|frame| flow_of(frame))
            .collect();
        assert_eq!(opened.len(), 500);
        for frame in loaded.inputs_for(0) {
            let [from, to] = flow_of(&frame);
            assert_eq!(passes(0, &frame), opened.contains(&[to, from]));
        }
    }
}
