//! What a device is configured with, what it is sent, and what must come out.

mod bridge;
mod difference;
mod full_table;
mod functions;
mod host_routes;
mod loaded;
mod network;
mod patch;
mod routed;
mod seen;
#[cfg(test)]
mod tests;

pub(crate) use functions::conversations;
use functions::{acl, bindings, density, nat, policer, srv6_end, stateful, tunnels};
pub(crate) use loaded::{Loaded, cast};
pub use network::{Arrangement, End, Member, Network, Role};
use penstock_traffic::{BadRequest, Endpoint, Family, Flows, Prebuilt, SizeSpec, Traffic};
pub(crate) use seen::Seen;

use crate::{
    hosts::Tool,
    job::{Job, JobKind},
};

/// Every workload that forwards frames.
pub const WORKLOADS: &[&dyn Workload] = &[
    &patch::Patch,
    &bridge::Bridge,
    &host_routes::IPV4,
    &host_routes::IPV6,
    &full_table::IPV4,
    &full_table::IPV6,
    &acl::IPV4,
    &acl::IPV6,
    &stateful::STATEFUL,
    &bindings::MAC_IP,
    &nat::DEPENDENT,
    &nat::INDEPENDENT,
    &nat::DETERMINISTIC,
    &policer::POLICER,
    &tunnels::VXLAN,
    &tunnels::GENEVE,
    &tunnels::GRE,
    &tunnels::IPIP,
    &tunnels::GTPU,
    &tunnels::SRV6,
    &srv6_end::END,
    &tunnels::GCM_ENCRYPT,
    &tunnels::GCM_DECRYPT,
    &tunnels::CBC_ENCRYPT,
    &tunnels::CBC_DECRYPT,
    &tunnels::GCM,
    &tunnels::CBC,
    &conversations::NAT_UDP_CPS,
    &conversations::UDP_CPS,
    &conversations::NAT_TCP_CPS,
    &conversations::TCP_CPS,
    &conversations::NAT_UDP_TPUT,
    &conversations::UDP_TPUT,
    &conversations::NAT_TCP_TPUT,
    &conversations::TCP_TPUT,
    &conversations::TCP_GOODPUT,
    &conversations::UDP_GOODPUT,
    &conversations::HTTP_CPS,
    &conversations::HTTP_RPS,
    &density::CHAIN,
    &density::PIPELINE,
    &density::VM_CHAIN,
];

/// A kind of work, at any size.
pub trait Workload: Sync {
    /// Its name in a suite and on the command line.
    fn name(&self) -> &'static str;

    /// What it is, in a few words.
    fn summary(&self) -> &'static str;

    /// What a device must be able to do for it.
    fn kind(&self) -> JobKind;

    /// What sort of load it is.
    fn genre(&self) -> Genre {
        Genre::Frames
    }

    /// The frames that it has unless a suite says otherwise.
    fn usual_size(&self) -> SizeSpec {
        SizeSpec::Least
    }

    /// The version of IP in its frames.
    fn family(&self) -> Family {
        Family::Ipv4
    }

    /// The sizes of its table, if it has one.
    fn scales(&self) -> Option<Scales>;

    /// Whether only one port of each pair sends.
    fn is_one_way(&self) -> bool {
        false
    }

    /// The length of a frame of `len` bytes on the link where it is longest.
    fn wrapped_len(&self, len: usize) -> usize {
        len
    }

    /// Builds its tables and traffic. The same shape always gives the same ones.
    fn case(&self, shape: &Shape) -> Result<Case, BadRequest>;

    /// Whether two devices back to back can do it.
    fn can_be_paired(&self, _shape: &Shape) -> bool {
        self.genre() == Genre::Frames
    }

    /// Like [`case`](Self::case), where the device is not alone.
    fn network(&self, shape: &Shape, _arrangement: Arrangement) -> Result<(Case, Network), BadRequest> {
        Ok(network::in_series(self.case(shape)?, shape.ports))
    }
}

impl dyn Workload {
    /// Why it cannot be done in that shape and arrangement.
    pub(crate) fn refusal(&self, shape: &Shape, arrangement: Arrangement) -> Option<String> {
        let has_one_size =
            shape.sizes == SizeSpec::Least || matches!(&shape.sizes, SizeSpec::Mix(mix) if mix.len() == 1);
        match self.genre() {
            _ if arrangement == Arrangement::Paired && !self.can_be_paired(shape) => Some(format!(
                "two devices back to back cannot do {} in this shape; use the topology two-node",
                self.name()
            )),
            Genre::Transactions(_) | Genre::Hosts(_) if shape.ports != 2 || !has_one_size => {
                Some("clients and servers have two ports, and one size".into())
            }
            Genre::Hosts(tool) => tool.refusal(shape.sizes.resolve(self.family()).ok()?.mean() as usize),
            Genre::Transactions(_) => {
                let size = shape.sizes.resolve(self.family()).ok()?.mean() as usize;
                loaded::scenario(self, shape, size)?.check().err().map(|error| error.to_string())
            }
            _ => None,
        }
    }
}

/// What a device is sent, and by what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Genre {
    /// Frames that do not depend on what comes back.
    Frames,
    /// The same, through the device and network functions in that role.
    Services(Role),
    /// The generator's clients and servers.
    Transactions(penstock_stateful::Kind),
    /// Linux's.
    Hosts(Tool),
}

/// Entries in a workload's table, over all ports.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Scales {
    pub usual: u32,
    pub most: u32,
    /// Whether the least is one for each pair of ports, or else for each port.
    pub is_by_pair: bool,
}

impl Scales {
    const fn by_port(usual: u32, most: u32) -> Self {
        Self { usual, most, is_by_pair: false }
    }

    const fn by_pair(usual: u32, most: u32) -> Self {
        Self { usual, most, is_by_pair: true }
    }

    /// The scale on so many `ports`, if the one `asked` for is possible. The usual one is raised to the least.
    pub(crate) fn on(self, ports: u32, asked: Option<u32>) -> Result<u32, String> {
        let (least, owner) = if self.is_by_pair { (ports / 2, "pair of ports") } else { (ports, "port") };
        let (scale, most) = (asked.unwrap_or(self.usual.max(least)), self.most);
        let refusal =
            || format!("the scale must be from {least} (one for each {owner}) to {most}, not {scale}");
        (least..=most).contains(&scale).then_some(scale).ok_or_else(refusal)
    }
}

/// The sizes that a suite chooses.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Shape {
    pub ports: usize,
    /// Zero for a workload without a table.
    pub scale: u32,
    pub sizes: SizeSpec,
}

/// A workload in one shape.
#[allow(missing_docs)]
pub struct Case {
    pub job: Job,
    pub traffic: Traffic,
    pub oracle: Box<dyn Oracle>,
}

/// Knows what a correct device does, without any of the data plane's code.
pub trait Oracle: Send + Sync {
    /// What it may send from `port` when that port's partner receives `frame`, if anything.
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>>;

    /// A `frame` that left `port`, with what is encrypted in it made plain. An error says why it cannot be.
    fn deciphered(&self, _port: usize, frame: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(frame)
    }

    /// Puts into `wanted` what the device was free to choose in `got`, which is as long. An error is
    /// a choice that it may not make.
    fn adopt(&self, _port: usize, _wanted: &mut [u8], _got: &[u8], _seen: &mut Seen) -> Result<(), String> {
        Ok(())
    }

    /// Says which of a flood's frames must be dropped, and first makes them so unless they are crafted.
    fn plant_drops(&self, _frames: &mut Prebuilt) -> Option<ExpectedDrop> {
        None
    }
}

/// Frames that a device is meant to drop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpectedDrop {
    /// The name that penstock counts them under.
    pub reason: &'static str,
    /// Their share of the frames sent, from 0 to 1.
    pub share: f64,
}

/// Frames between hosts that share a link.
fn local_traffic(shape: &Shape, flows: Flows) -> Result<Traffic, BadRequest> {
    let endpoints = (0..shape.ports).map(|port| Endpoint::for_port(port, Family::Ipv4));
    Traffic::new(shape.ports, endpoints.collect(), &shape.sizes, flows)
}
