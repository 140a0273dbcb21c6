use ipnet::IpNet;
use penstock_host::{CpuList, Topology};
use penstock_ports::DeviceSpec;

use super::veth::generator_interface;
use crate::{
    Cabling,
    job::{Entrance, Function, Job, Link, Route, Routing, Tunnel},
    site::Site,
};

/// The slots in each of the links' rings.
pub(super) const RING_SLOTS: usize = 1024;
/// The socket in a site that the generator listens on.
pub(super) const SOCKET: &str = "memif.sock";
const MOST_PORTS: usize = 16;
/// One less than a link may have rings, since OVS sends on one for each worker and one more.
const MOST_WORKERS: usize = 63;
const LONGEST_FRAME: usize = 16_384;

/// A job, and the means that a device is given for it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Order<'a> {
    pub job: &'a Job,
    pub ports: usize,
    pub cabling: Cabling,
    /// The CPUs that forward. They include `spare_cpu` if there are too few.
    pub workers: &'a [usize],
    /// Where control threads run, as [`spare_cpu`] chooses.
    pub spare_cpu: usize,
    /// In bytes, with the FCS but no tunnel's headers.
    pub longest_frame: usize,
    /// Which of the copies that run at once it is for, from 0.
    pub instance: usize,
    /// None if the lab cables it straight to the generator.
    pub wiring: Option<Wiring<'a>>,
}

/// The ports of a device that is on a node, or joined to other data planes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wiring<'a> {
    /// A device string for each.
    pub plugs: &'a [String],
    /// Whether its workers share their CPUs, and so must sleep when they are idle.
    pub shares_cpu: bool,
}

/// A CPU for control threads: on a core that nothing busy has, or else the generator's. It is on
/// the generator's memory node, since a peer takes memory on the node of each of its CPUs.
pub fn spare_cpu(topology: &Topology, allowed: &CpuList, workers: &[usize], generator: usize) -> usize {
    let is_free = |&cpu: &usize| {
        topology.node(cpu) == topology.node(generator)
            && workers
                .iter()
                .chain([&generator])
                .all(|&busy| busy != cpu && !topology.siblings(busy).contains(cpu))
    };
    allowed.iter().find(is_free).unwrap_or(generator)
}

impl Order<'_> {
    /// The queues of each port: one for each worker, so that no frame has to pass between workers.
    pub fn queues(&self) -> usize {
        self.workers.len()
    }

    /// Why no device could carry it out.
    pub(super) fn flaw(&self) -> Option<String> {
        let most_ports = if matches!(self.job, Job::Switch(_)) { self.ports } else { MOST_PORTS };
        if !(2..=most_ports).contains(&self.ports) || !self.ports.is_multiple_of(2) {
            Some(format!("it needs an even number of ports from 2 to {MOST_PORTS}, not {}", self.ports))
        } else if self.workers.is_empty() || self.worker_list().len() != self.workers.len() {
            Some("it needs at least one worker, and a different CPU for each".into())
        } else if self.workers.len() > MOST_WORKERS {
            Some(format!("it can have at most {MOST_WORKERS} workers"))
        } else if self.longest_frame + self.tunnel_room() > LONGEST_FRAME {
            Some(format!("frames may have at most {} bytes", LONGEST_FRAME - self.tunnel_room()))
        } else if self.cabling.is_veth() && self.queues() > 1 && self.routing().is_none() {
            Some(
                "a veth spreads frames over workers by IP address, and these flows differ only in MAC".into(),
            )
        } else {
            let Routing { links, routes, .. } = self.routing()?;
            let has_hop = |route: &Route| {
                links
                    .get(usize::from(route.port))
                    .is_some_and(|link| link.neighbors.len() > route.neighbor.into())
            };
            (links.len() != self.ports || !routes.iter().all(has_hop))
                .then(|| "a router needs a link for each port and a neighbour for each route".into())
        }
    }

    pub(super) fn routing(&self) -> Option<&Routing> {
        if let Job::Router(routing) | Job::Function(routing, _) = self.job { Some(routing) } else { None }
    }

    /// That of `port`, if it is routed. One that is patched to tunnels is not.
    pub(crate) fn link(&self, port: usize) -> Option<&Link> {
        let has_patches =
            self.job.tunnels().first().is_some_and(|tunnel| !matches!(tunnel.entrance, Entrance::Route(_)));
        self.routing().map(|routing| &routing.links[port]).filter(|_| !has_patches || port % 2 == 1)
    }

    pub(super) fn entries(&self) -> usize {
        self.job.entries()
    }

    /// What the links need beyond the plain frames.
    fn tunnel_room(&self) -> usize {
        let is_wrapped = matches!(self.job.function(), Some(Function::Tunnels(_) | Function::Ends(_)));
        if is_wrapped { Tunnel::MOST_OVERHEAD } else { 0 }
    }

    /// The nodes that the routes need in a trie that decides `root_bits`, and then a byte at a time.
    pub(super) fn trie_nodes(&self, root_bits: u8) -> usize {
        let left_aligned = |route: &Route| match route.prefix {
            IpNet::V4(prefix) => (u128::from(prefix.network().to_bits()) << 96, prefix.prefix_len()),
            IpNet::V6(prefix) => (prefix.network().to_bits(), prefix.prefix_len()),
        };
        let mut prefixes =
            Vec::from_iter(self.routing().iter().flat_map(|all| &all.routes).map(left_aligned));
        prefixes.sort_unstable();
        let nodes_at = |depth: u8| {
            let mut last = None;
            let paths =
                prefixes.iter().filter(|(_, len)| *len > depth).map(|(bits, _)| bits >> (128 - depth));
            paths.filter(|&path| last.replace(path) != Some(path)).count()
        };
        (root_bits..128).step_by(8).map(nodes_at).sum()
    }

    /// How a data plane reads its veth pairs, if it has those.
    pub(super) fn socket_family(&self) -> Option<&'static str> {
        match self.cabling {
            Cabling::VethPacket => Some("AF_PACKET"),
            Cabling::VethXdp => Some("AF_XDP"),
            Cabling::Memif | Cabling::Own => None,
        }
    }

    pub(super) fn shares_cpu(&self) -> bool {
        self.wiring.is_some_and(|wiring| wiring.shares_cpu)
    }

    pub(crate) fn mtu(&self) -> usize {
        (self.longest_frame.saturating_sub(18) + self.tunnel_room()).max(1500)
    }

    pub(super) fn worker_list(&self) -> CpuList {
        self.workers.iter().copied().collect()
    }

    pub(super) fn all_cpus(&self) -> CpuList {
        self.workers.iter().copied().chain([self.spare_cpu]).collect()
    }

    /// Each queue as its port, number and worker. They are dealt out in turn, as penstock does.
    pub(super) fn dealt_queues(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let (queues, workers) = (self.queues(), self.workers.len());
        (0..self.ports * queues).map(move |dealt| (dealt / queues, dealt % queues, dealt % workers))
    }

    /// Enough buffers to fill every ring and cache, where each port has `send_rings`.
    pub(super) fn buffers(&self, send_rings: usize) -> usize {
        (self.ports * (self.queues() + send_rings) + 2 * self.workers.len() + 2) * RING_SLOTS
    }

    /// The generator's ends of the links. It is the memif server, since only a client can be zero-copy.
    pub(super) fn generator_ports(&self, site: &Site, rings: usize) -> Result<Vec<DeviceSpec>, String> {
        let name = |port| match self.cabling.is_veth() {
            true => format!("packet:{}", generator_interface(port)),
            false => format!("{},role=server", link(site, port, rings)),
        };
        let specs = (0..self.ports).map(|port| name(port).parse());
        specs.collect::<Result<_, _>>().map_err(|error| format!("cannot name the links: {error}"))
    }
}

/// The memif link of `port`, for a role to be added to.
pub(super) fn link(site: &Site, port: usize, queues: usize) -> String {
    format!("memif:{},id={port},queues={queues}", site.path(SOCKET).display())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn order(ports: usize, workers: &[usize]) -> Order<'_> {
        Order {
            job: &Job::Patch,
            ports,
            cabling: Cabling::Memif,
            workers,
            spare_cpu: 0,
            longest_frame: 64,
            instance: 0,
            wiring: None,
        }
    }

    #[test]
    fn every_worker_gets_a_queue_of_every_port() {
        let dealt = Vec::from_iter(order(2, &[4, 5]).dealt_queues());
        assert_eq!(dealt, [(0, 0, 0), (0, 1, 1), (1, 0, 0), (1, 1, 1)]);
    }

    #[test]
    fn control_threads_get_a_free_core_if_there_is_one() {
        // Four cores of two threads, with core 0 on a node of its own.
        let root = tempfile::tempdir().unwrap();
        for (cpu, core) in (0..8).map(|cpu| (cpu, cpu % 4)) {
            let folder = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}"));
            for part in ["topology", if core == 0 { "node0" } else { "node1" }] {
                std::fs::create_dir_all(folder.join(part)).unwrap();
            }
            std::fs::write(folder.join("topology/thread_siblings_list"), format!("{core},{}", core + 4))
                .unwrap();
        }
        let spare =
            |allowed: &str| spare_cpu(&Topology::under(root.path()), &allowed.parse().unwrap(), &[1], 2);
        assert_eq!(["0-7", "1-2", "0-2,4-6", "1-2,7"].map(spare), [3, 2, 2, 7]);
    }

    #[test]
    fn impossible_orders_are_refused() {
        assert_eq!(order(16, &[1]).flaw(), None);
        let many = Vec::from_iter(0..64);
        let long = Order { longest_frame: 16_385, ..order(2, &[1]) };
        for bad in [order(0, &[1]), order(3, &[1]), order(18, &[1]), order(2, &[]), order(2, &[1, 1])] {
            assert!(bad.flaw().is_some(), "{bad:?}");
        }
        assert!(order(2, &many).flaw().is_some() && long.flaw().is_some());
        let by_veth = |workers| Order { cabling: Cabling::VethPacket, ..order(2, workers) }.flaw();
        assert!(by_veth(&[1]).is_none() && by_veth(&[1, 2]).is_some());
    }
}
