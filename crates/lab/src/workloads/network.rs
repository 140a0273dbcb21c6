//! Several data planes that forward in turn, and the links between them.

use super::{Case, ExpectedDrop, Oracle};
use crate::job::Job;

/// How many data planes a frame passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// One.
    Alone,
    /// Two of a kind, back to back.
    Paired,
    /// The device feeds so many services, each of so many network functions.
    #[allow(missing_docs)]
    Services { services: usize, functions: usize },
}

/// What a port is joined to. A link between two members has a number, and one end of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Generator(usize),
    Serves(usize),
    Joins(usize),
}

/// What a member is run as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Another of the device under test.
    Device,
    Container,
    VirtualMachine,
}

/// A data plane beside the device under test.
pub struct Member {
    pub role: Role,
    pub job: Job,
    /// One for each port.
    pub ends: Vec<End>,
}

/// What surrounds the device under test, whose job is its case's.
pub struct Network {
    pub ends: Vec<End>,
    pub others: Vec<Member>,
}

impl Network {
    /// A second device with `job`, behind the odd ports of the first. Its own ports face the generator if
    /// their number is even or odd as `outward` is. The link of each pair of ports has that pair's number.
    pub(super) fn pair(ports: usize, job: Job, outward: usize) -> Self {
        let near =
            |port: usize| if port.is_multiple_of(2) { End::Generator(port) } else { End::Serves(port / 2) };
        let far =
            |port: usize| if port % 2 == outward { End::Generator(port | 1) } else { End::Joins(port / 2) };
        let second = Member { role: Role::Device, job, ends: (0..ports).map(far).collect() };
        Self { ends: (0..ports).map(near).collect(), others: vec![second] }
    }
}

struct Twice(Box<dyn Oracle>);

impl Oracle for Twice {
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        self.0.forwarded(port, &self.0.forwarded(port, frame)?)
    }

    fn plant_drops(&self, frames: &mut penstock_traffic::Prebuilt) -> Option<ExpectedDrop> {
        self.0.plant_drops(frames)
    }
}

/// Two devices that both do the job of `case`. A router's next hops on the inner link are all the other.
pub(super) fn in_series(case: Case, ports: usize) -> (Case, Network) {
    let facing = |inward: usize| {
        let mut job = case.job.clone();
        if let Job::Router(routing) | Job::Function(routing, _) = &mut job {
            for port in (inward..ports).step_by(2) {
                let other = routing.links[port ^ 1].mac;
                routing.links[port].neighbors.iter_mut().for_each(|(_, mac)| *mac = other);
            }
        }
        job
    };
    let (job, network) = (facing(1), Network::pair(ports, facing(0), 1));
    (Case { job, traffic: case.traffic, oracle: Box::new(Twice(case.oracle)) }, network)
}
