//! The network functions, and the network that they share.

pub mod acl;
pub mod bindings;
pub mod conversations;
pub mod density;
pub mod nat;
mod network;
pub mod policer;
pub mod srv6_end;
pub mod stateful;
pub mod tunnels;

#[cfg(test)]
pub(super) use network::routed;
use penstock_traffic::{BadRequest, Family, REFUSAL_GAP};

use super::{Arrangement, Case, ExpectedDrop, Network, Scales, Shape, Workload, network::in_series};
use crate::job::JobKind;

/// A network function as a workload. Its fields answer for [`Workload`]'s methods.
pub struct FunctionWorkload {
    name: &'static str,
    summary: &'static str,
    family: Family,
    scales: Option<Scales>,
    is_one_way: bool,
    wrapped_len: fn(usize) -> usize,
    case: fn(&Shape) -> Result<Case, BadRequest>,
    pairing: Pairing,
}

/// How two devices back to back do a function.
#[derive(Clone, Copy)]
enum Pairing {
    None,
    /// Each does all of it.
    InSeries,
    /// They are the ends of its tunnels.
    Tunnels(tunnels::Kind, tunnels::Senders),
}

impl FunctionWorkload {
    /// One without a table, on IPv4 that goes both ways and keeps its length.
    const fn new(
        name: &'static str,
        summary: &'static str,
        case: fn(&Shape) -> Result<Case, BadRequest>,
    ) -> Self {
        Self {
            name,
            summary,
            family: Family::Ipv4,
            scales: None,
            is_one_way: false,
            wrapped_len: |len| len,
            case,
            pairing: Pairing::None,
        }
    }
}

impl Workload for FunctionWorkload {
    fn name(&self) -> &'static str {
        self.name
    }

    fn summary(&self) -> &'static str {
        self.summary
    }

    fn kind(&self) -> JobKind {
        JobKind::Function
    }

    fn family(&self) -> Family {
        self.family
    }

    fn scales(&self) -> Option<Scales> {
        self.scales
    }

    fn is_one_way(&self) -> bool {
        self.is_one_way
    }

    fn wrapped_len(&self, len: usize) -> usize {
        (self.wrapped_len)(len)
    }

    fn case(&self, shape: &Shape) -> Result<Case, BadRequest> {
        (self.case)(shape)
    }

    fn can_be_paired(&self, shape: &Shape) -> bool {
        match self.pairing {
            Pairing::None => false,
            Pairing::InSeries => true,
            Pairing::Tunnels(kind, _) => kind.can_be_paired(shape),
        }
    }

    fn network(&self, shape: &Shape, _: Arrangement) -> Result<(Case, Network), BadRequest> {
        match self.pairing {
            Pairing::Tunnels(kind, senders) => tunnels::paired::network(kind, senders, shape),
            Pairing::None | Pairing::InSeries => Ok(in_series(self.case(shape)?, shape.ports)),
        }
    }
}

/// The refusals in a flood of crafted frames, which penstock counts as `reason`.
fn refusals(reason: &'static str) -> Option<ExpectedDrop> {
    Some(ExpectedDrop { reason, share: 1.0 / REFUSAL_GAP as f64 })
}

/// How many of `entries` the one numbered `owner` gets, when they are dealt out among `owners`.
fn dealt(entries: u32, owner: usize, owners: usize) -> usize {
    (entries as usize + owners - 1 - owner) / owners
}
