//! NAT44 on established sessions. Only the inside sends, since the outside ports are the device's choice.

use std::net::{Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;
use penstock_packet::{ipv4, udp};
use penstock_traffic::{BadRequest, Cue, Family, Way};

use super::{
    FunctionWorkload, dealt,
    network::{AFTER_IPV4, IP_AT, crafted, flow_of, host, is_inside, routed, routing_to_hosts, udp_frame},
    stateful::{SESSIONS_A_HOST, session},
};
use crate::{
    job::{Function, Job, Nat, NatMode},
    workloads::{Case, Oracle, Scales, Seen, Shape, routed::bits_of},
};

const fn workload(
    name: &'static str,
    summary: &'static str,
    case: fn(&Shape) -> Result<Case, BadRequest>,
) -> FunctionWorkload {
    let scales = Some(Scales::by_pair(64_000, 16_000_000));
    FunctionWorkload { scales, is_one_way: true, ..FunctionWorkload::new(name, summary, case) }
}

pub const DEPENDENT: FunctionWorkload =
    workload("nat44-ed", "endpoint-dependent NAT44", |shape| case(NatMode::EndpointDependent, shape));
pub const INDEPENDENT: FunctionWorkload =
    workload("nat44-ei", "endpoint-independent NAT44", |shape| case(NatMode::EndpointIndependent, shape));
pub const DETERMINISTIC: FunctionWorkload =
    workload("nat44-det", "deterministic NAT44", |shape| case(NatMode::Deterministic, shape));

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 0);
const FIRST_PORT: u16 = 1024;
/// Their sessions take a quarter of its ports.
const HOSTS_AN_ADDRESS: u32 = 256;
const PORTS_A_HOST: u16 = ((65_536 - FIRST_PORT as u32) / HOSTS_AN_ADDRESS) as u16;

pub(super) fn settings(mode: NatMode, shape: &Shape) -> Nat {
    let pairs = shape.ports / 2;
    let hosts = (dealt(shape.scale, 0, pairs).div_ceil(SESSIONS_A_HOST) as u32)
        .next_power_of_two()
        .max(HOSTS_AN_ADDRESS);
    let prefix = |first: u32, count: u32| Ipv4Net::new_assert(first.into(), 32 - count.ilog2() as u8);
    let addresses = hosts / HOSTS_AN_ADDRESS;
    let share = |pair: usize| {
        let outside = FIRST_ADDRESS.to_bits() + pair as u32 * addresses;
        (prefix(bits_of(host(2 * pair, 0)) as u32, hosts), prefix(outside, addresses))
    };
    Nat { mode, sessions: shape.scale, shares: (0..pairs).map(share).collect() }
}

fn case(mode: NatMode, shape: &Shape) -> Result<Case, BadRequest> {
    let (nat, pairs) = (settings(mode, shape), shape.ports / 2);
    let way_of =
        |port| is_inside(port).then(|| Way { flows: dealt(shape.scale, port / 2, pairs), ..Way::default() });
    Ok(Case {
        traffic: crafted(shape, Family::Ipv4, way_of, |cue: Cue| {
            udp_frame(cue, session(cue.port, cue.flow))
        })?,
        job: Job::Function(routing_to_hosts(Family::Ipv4, shape.ports), Function::Nat(nat.clone())),
        oracle: Box::new(nat),
    })
}

fn set_source(frame: &mut [u8], source: SocketAddr) {
    let header = udp::header(source, flow_of(frame)[1], &frame[AFTER_IPV4 + udp::HEADER_LEN..]);
    frame[AFTER_IPV4..][..udp::HEADER_LEN].copy_from_slice(&header);
    frame[IP_AT + 12..][..4].copy_from_slice(&(bits_of(source.ip()) as u32).to_be_bytes());
    ipv4::set_checksum(&mut frame[IP_AT..AFTER_IPV4]);
}

fn number_of(end: SocketAddr) -> u64 {
    (bits_of(end.ip()) as u64) << 16 | u64::from(end.port())
}

impl Oracle for Nat {
    /// It translates as RFC 7422's sequential allocation may, which suits every mode.
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        let (mut frame, (subscribers, pool)) = (routed(port, frame), self.shares[port / 2]);
        let [source, _] = flow_of(&frame);
        let host = bits_of(source.ip()) as u32 - subscribers.network().to_bits();
        let address = Ipv4Addr::from(pool.network().to_bits() + host / HOSTS_AN_ADDRESS);
        let block = FIRST_PORT + (host % HOSTS_AN_ADDRESS) as u16 * PORTS_A_HOST;
        set_source(&mut frame, (address, block + source.port() % SESSIONS_A_HOST as u16).into());
        Some(frame)
    }

    fn adopt(&self, _port: usize, wanted: &mut [u8], got: &[u8], seen: &mut Seen) -> Result<(), String> {
        // Ours stands for the session, as no other has it.
        let ([ours, server], [theirs, _]) =
            (flow_of(wanted), flow_of(&[&wanted[..IP_AT], &got[IP_AT..]].concat()));
        let block =
            |end: SocketAddr| (end.ip(), end.port().checked_sub(FIRST_PORT).map(|port| port / PORTS_A_HOST));
        // Only an endpoint-dependent mapping may serve again, for another server.
        let scope = if self.mode == NatMode::EndpointIndependent { 0 } else { number_of(server) };
        let fault = if !self.pool().contains(&theirs.ip()) || theirs.port() == 0 {
            "is not from the pool"
        } else if self.mode == NatMode::Deterministic && block(theirs) != block(ours) {
            "is outside its host's block"
        } else if !seen.agrees("mapping", number_of(ours).into(), number_of(theirs)) {
            "is not the one that its session had"
        } else if !seen.agrees(
            "session",
            u128::from(scope) << 64 | u128::from(number_of(theirs)),
            number_of(ours),
        ) {
            "is another session's too"
        } else {
            set_source(wanted, theirs);
            return Ok(());
        };
        Err(format!("its source {theirs} {fault}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::tests::load;

    #[test]
    fn a_mapping_must_be_from_the_pool_lasting_and_unshared() {
        for workload in [DEPENDENT, INDEPENDENT, DETERMINISTIC] {
            let loaded = load(&workload, 2000);
            let inputs = loaded.inputs_for(1);
            let translated = |number, source: &str| {
                let mut frame =
                    routed(1, inputs.iter().find(|frame| flow_of(frame) == session(0, number)).unwrap());
                set_source(&mut frame, source.parse().unwrap());
                frame
            };
            let [first, moved] = ["198.19.0.0:1100", "198.19.0.0:1275"].map(|source| translated(0, source));
            assert_eq!(loaded.fault_in(1, &[&first, &first, &translated(1, "198.19.0.0:1275")]), None);
            loaded.refuses(1, &[translated(0, "198.19.0.1:1100")], "not from the pool");
            loaded.refuses(1, &[&first, &moved], "not the one that its session had");
            loaded.refuses(1, &[&first, &translated(1, "198.19.0.0:1100")], "another session's too");
            let passes = |frames: &[&Vec<u8>]| loaded.fault_in(1, frames).is_none();
            assert_eq!(passes(&[&translated(0, "198.19.0.0:1276")]), workload.name != "nat44-det");
            let of_another_host_and_server = translated(SESSIONS_A_HOST, "198.19.0.0:1100");
            assert_eq!(passes(&[&first, &of_another_host_and_server]), workload.name == "nat44-ed");
        }
    }
}
