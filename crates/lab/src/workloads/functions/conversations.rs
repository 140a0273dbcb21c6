//! Clients and servers that talk through a router or a NAT: the generator's own, or Linux's.
//!
//! A few UDP flows show beforehand that the device forwards rightly.

use std::net::Ipv4Addr;

use penstock_stateful::{Kind, NextHop, Scenario, Side};
use penstock_traffic::{BadRequest, Cue, Family, SizeSpec, Way};

use super::{
    nat,
    network::{crafted, host, is_inside, routing_to_hosts, udp_frame},
    stateful::session,
};
use crate::{
    hosts::Tool,
    job::{Function, Job, JobKind, NatMode},
    workloads::{
        Case, Genre, Scales, Shape, Workload,
        routed::{Router, bits_of, mac_of},
    },
};

const TRIAL_FLOWS: usize = 1024;

pub struct Conversations {
    name: &'static str,
    summary: &'static str,
    genre: Genre,
    translates: bool,
}

const fn translated(name: &'static str, summary: &'static str, kind: Kind) -> Conversations {
    Conversations { name, summary, genre: Genre::Transactions(kind), translates: true }
}

const fn routed(name: &'static str, kind: Kind) -> Conversations {
    Conversations { translates: false, ..translated(name, "the same through a plain router", kind) }
}

const fn hosted(name: &'static str, summary: &'static str, tool: Tool) -> Conversations {
    Conversations { name, summary, genre: Genre::Hosts(tool), translates: false }
}

pub const NAT_UDP_CPS: Conversations = translated("nat44-udp-cps", "new UDP sessions in NAT44", Kind::UdpCps);
pub const UDP_CPS: Conversations = routed("ip4-udp-cps", Kind::UdpCps);
pub const NAT_TCP_CPS: Conversations =
    translated("nat44-tcp-cps", "new TCP connections in NAT44", Kind::TcpCps);
pub const TCP_CPS: Conversations = routed("ip4-tcp-cps", Kind::TcpCps);
pub const NAT_UDP_TPUT: Conversations =
    translated("nat44-udp-tput", "UDP requests and replies on sessions that NAT44 has", Kind::UdpTput);
pub const UDP_TPUT: Conversations = routed("ip4-udp-tput", Kind::UdpTput);
pub const NAT_TCP_TPUT: Conversations =
    translated("nat44-tcp-tput", "TCP requests and replies on sessions that NAT44 has", Kind::TcpTput);
pub const TCP_TPUT: Conversations = routed("ip4-tcp-tput", Kind::TcpTput);
pub const TCP_GOODPUT: Conversations =
    hosted("tcp-goodput", "Linux's TCP through a router, by iperf3", Tool::TcpGoodput);
pub const UDP_GOODPUT: Conversations = hosted("udp-goodput", "Linux's UDP, likewise", Tool::UdpGoodput);
pub const HTTP_CPS: Conversations =
    hosted("http-cps", "HTTP connections through a router, from wrk to nginx", Tool::Connections);
pub const HTTP_RPS: Conversations =
    hosted("http-rps", "HTTP requests on lasting connections", Tool::Requests);

/// The first host behind `port`, which is also its router's first neighbour.
pub fn side(port: usize) -> Side {
    Side { mac: mac_of(port, 1), ip: Ipv4Addr::from(bits_of(host(port, 1)) as u32) }
}

/// Transactions of `kind` on so many `sessions`, with data frames of `size`.
pub fn scenario(kind: Kind, sessions: u32, size: usize) -> Scenario {
    let next_hop = NextHop::Mac(mac_of(0, 0));
    Scenario { size, client: side(0), server: side(1), next_hop, ..Scenario::new(kind, sessions) }
}

impl Workload for Conversations {
    fn name(&self) -> &'static str {
        self.name
    }

    fn summary(&self) -> &'static str {
        self.summary
    }

    fn kind(&self) -> JobKind {
        if self.translates { JobKind::Function } else { JobKind::Router }
    }

    fn genre(&self) -> Genre {
        self.genre
    }

    fn scales(&self) -> Option<Scales> {
        Some(match self.genre {
            Genre::Hosts(tool) if tool.is_http() => Scales::by_pair(100, 20_000),
            Genre::Hosts(_) => Scales::by_pair(1, 128),
            _ => Scales::by_pair(1024 * Scenario::SESSIONS_A_HOST, Scenario::MOST_SESSIONS),
        })
    }

    fn usual_size(&self) -> SizeSpec {
        match self.genre {
            Genre::Hosts(tool) if !tool.is_http() => SizeSpec::Mix(vec![(1518, 1)]),
            Genre::Transactions(kind) => SizeSpec::Mix(vec![(kind.usual_size() as _, 1)]),
            _ => SizeSpec::Least,
        }
    }

    fn is_one_way(&self) -> bool {
        true
    }

    fn case(&self, shape: &Shape) -> Result<Case, BadRequest> {
        let way_of = |port| is_inside(port).then(|| Way { flows: TRIAL_FLOWS, ..Way::default() });
        let craft = |cue: Cue| udp_frame(cue, session(cue.port, cue.flow));
        let (traffic, routing) =
            (crafted(shape, Family::Ipv4, way_of, craft)?, routing_to_hosts(Family::Ipv4, shape.ports));
        Ok(if self.translates {
            let nat = nat::settings(NatMode::EndpointDependent, shape);
            Case { job: Job::Function(routing, Function::Nat(nat.clone())), traffic, oracle: Box::new(nat) }
        } else {
            let oracle = Box::new(Router { family: Family::Ipv4, neighbor_for: |_| Some(0) });
            Case { job: Job::Router(routing), traffic, oracle }
        })
    }
}
