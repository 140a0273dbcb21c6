//! A switch that feeds services, each a row of small routers.

use penstock_packet::{Mac, ipv4};
use penstock_traffic::{BadRequest, Cue, Family, Way};

use super::network::{AFTER_IPV4, IP_AT, crafted, host, routing_to_hosts, udp_frame};
use crate::{
    job::{Job, JobKind},
    workloads::{
        Arrangement, Case, End, Genre, Member, Network, Oracle, Role, Scales, Shape, Workload, routed,
    },
};

pub const CHAIN: Density = Density {
    name: "chain",
    summary: "switching to and from each of a row of routers in containers",
    role: Role::Container,
    is_pipeline: false,
};
pub const PIPELINE: Density = Density {
    name: "pipeline",
    summary: "the same, with the routers joined directly",
    is_pipeline: true,
    ..CHAIN
};
pub const VM_CHAIN: Density = Density {
    name: "vm-chain",
    summary: "a chain of virtual machines on vhost-user",
    role: Role::VirtualMachine,
    ..CHAIN
};

const FLOWS_A_SERVICE: usize = 254;

pub struct Density {
    name: &'static str,
    summary: &'static str,
    role: Role,
    is_pipeline: bool,
}

/// The services between each pair of the generator's ports.
#[derive(Clone, Copy)]
struct Matrix {
    services: usize,
    functions: usize,
}

impl Matrix {
    /// That of a function's port which faces the generator's `port`.
    fn mac(port: usize, service: usize, function: usize) -> Mac {
        Mac([2, 0x4e, 0, service as u8, function as u8, port as u8])
    }

    /// That of the function nearest to the generator's `port`.
    fn gateway(self, port: usize, service: usize) -> Mac {
        Self::mac(port, service, port % 2 * (self.functions - 1))
    }

    fn job(self, pair: usize, service: usize, function: usize) -> Job {
        let mut routing = routing_to_hosts(Family::Ipv4, 2 * pair + 2);
        routing.links.drain(..2 * pair);
        routing.routes.drain(..2 * pair);
        routing.routes.iter_mut().for_each(|route| route.port %= 2);
        let neighbors = [function.checked_sub(1), Some(function + 1).filter(|&next| next < self.functions)];
        for ((link, port), neighbor) in routing.links.iter_mut().zip(2 * pair..).zip(neighbors) {
            link.mac = Self::mac(port, service, function);
            link.neighbors.truncate(1);
            neighbor.inspect(|&other| link.neighbors[0].1 = Self::mac(port ^ 1, service, other));
        }
        Job::Router(routing)
    }

    fn frame(self, cue: Cue) -> Vec<u8> {
        let (service, number) = (cue.flow % self.services, 1 + cue.flow / self.services);
        let flow = [cue.port, cue.port ^ 1].map(|side| (host(side, service << 16 | number), 1024).into());
        let mut frame = udp_frame(cue, flow);
        frame[..6].copy_from_slice(&self.gateway(cue.port, service).0);
        frame
    }
}

impl Oracle for Matrix {
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        let (mut frame, service) = (frame.to_vec(), frame[IP_AT + 13].into());
        frame[..6].copy_from_slice(&routed::mac_of(port, 1).0);
        frame[6..12].copy_from_slice(&self.gateway(port, service).0);
        frame[IP_AT + 8] -= self.functions as u8;
        ipv4::set_checksum(&mut frame[IP_AT..AFTER_IPV4]);
        Some(frame)
    }
}

impl Density {
    /// The ports of each of the switch's bridges, and what they are joined to.
    fn wire(&self, matrix: Matrix, ports: usize) -> (Vec<Vec<usize>>, Network) {
        let mut network = Network { ends: (0..ports).map(End::Generator).collect(), others: Vec::new() };
        let mut bridges = Vec::from_iter((0..ports).map(|port| vec![port]));
        for (pair, service) in (0..ports / 2).flat_map(|pair| (0..matrix.services).map(move |it| (pair, it)))
        {
            for function in 0..matrix.functions {
                let (near, far) = (2 * network.others.len(), 2 * network.others.len() + 1);
                let mut ends = vec![End::Joins(near), End::Joins(far)];
                let mut attach = |bridge: &mut Vec<usize>, link| {
                    bridge.push(network.ends.len());
                    network.ends.push(End::Serves(link));
                };
                match bridges.last_mut() {
                    _ if function == 0 => attach(&mut bridges[2 * pair], near),
                    Some(from_the_last) if !self.is_pipeline => attach(from_the_last, near),
                    _ => ends[0] = End::Serves(near - 1),
                }
                if function + 1 == matrix.functions {
                    attach(&mut bridges[2 * pair + 1], far);
                } else if !self.is_pipeline {
                    attach(bridges.push_mut(Vec::new()), far);
                }
                network.others.push(Member {
                    role: self.role,
                    job: matrix.job(pair, service, function),
                    ends,
                });
            }
        }
        (bridges, network)
    }
}

impl Workload for Density {
    fn name(&self) -> &'static str {
        self.name
    }

    fn summary(&self) -> &'static str {
        self.summary
    }

    fn kind(&self) -> JobKind {
        JobKind::Bridge
    }

    fn genre(&self) -> Genre {
        Genre::Services(self.role)
    }

    fn scales(&self) -> Option<Scales> {
        None
    }

    fn case(&self, shape: &Shape) -> Result<Case, BadRequest> {
        self.network(shape, Arrangement::Alone).map(|(case, _)| case)
    }

    fn network(&self, shape: &Shape, arrangement: Arrangement) -> Result<(Case, Network), BadRequest> {
        let matrix = match arrangement {
            Arrangement::Services { services, functions } => Matrix { services, functions },
            Arrangement::Alone | Arrangement::Paired => Matrix { services: 1, functions: 1 },
        };
        let way_of = |_| Some(Way { flows: matrix.services * FLOWS_A_SERVICE, ..Way::default() });
        let traffic = crafted(shape, Family::Ipv4, way_of, |cue| matrix.frame(cue))?;
        let (bridges, network) = self.wire(matrix, shape.ports);
        Ok((Case { job: Job::Switch(bridges), traffic, oracle: Box::new(matrix) }, network))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_crosses_the_switch_between_functions_and_a_pipeline_does_not() {
        let matrix = Matrix { services: 2, functions: 3 };
        let (chain, _) = CHAIN.wire(matrix, 2);
        assert_eq!(chain, [vec![0, 2, 8], vec![1, 7, 13], vec![3, 4], vec![5, 6], vec![9, 10], vec![11, 12]]);
        let (pipeline, network) = PIPELINE.wire(matrix, 2);
        assert_eq!(pipeline, [[0, 2, 4], [1, 3, 5]]);
        assert_eq!(network.others[0].ends, [End::Joins(0), End::Joins(1)]);
        assert_eq!(network.others[1].ends, [End::Serves(1), End::Joins(3)]);
    }
}
