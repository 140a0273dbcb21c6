//! Tunnels over the outside ports: what enters inside is wrapped, and what enters outside unwrapped.

mod esp;
mod headers;
mod oracle;
pub(super) mod paired;
mod plan;
#[cfg(test)]
mod tests;

pub(super) use headers::{SRV6_DEPTH, segment_routed};
use penstock_traffic::{BadRequest, Family, Way, Wrapping};
pub(super) use plan::sid;

use self::{
    Kind::{Esp, Geneve, Gre, Gtpu, Ipip, Srv6, Vxlan},
    plan::Plan,
};
use super::{
    FunctionWorkload, Pairing,
    network::{crafted, is_inside},
};
use crate::{
    job::{
        Cipher::{self, AesCbcSha256, AesGcm},
        Function, Job,
    },
    workloads::{Case, Scales, Shape},
};

/// A kind of tunnel, without any one tunnel's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Vxlan,
    Geneve,
    Gre,
    Ipip,
    Gtpu,
    Srv6,
    Esp(Cipher),
}

impl Kind {
    const fn carries_ethernet(self) -> bool {
        matches!(self, Vxlan | Geneve)
    }

    /// All the tunnels of a pair of ports then have the same two addresses, so they need a number.
    pub(super) fn can_be_paired(self, shape: &Shape) -> bool {
        match self {
            Srv6 => false,
            Gre | Ipip => shape.scale as usize == shape.ports / 2,
            Vxlan | Geneve | Gtpu | Esp(_) => true,
        }
    }

    /// Tunnels that carry Ethernet need a VLAN each.
    const fn scales(self) -> Scales {
        let usual = if matches!(self, Esp(_)) { 1_000 } else { 1 };
        Scales::by_pair(usual, if self.carries_ethernet() { 4_000 } else { 60_000 })
    }
}

/// Which ports send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Senders {
    Both,
    Inside,
    Outside,
}

/// A macro, since each of a workload's functions has to know its kind and cannot capture it.
macro_rules! workload {
    ($name:literal, $summary:literal, $kind:expr, $senders:ident) => {
        FunctionWorkload {
            scales: Some($kind.scales()),
            is_one_way: !matches!(Senders::$senders, Senders::Both),
            pairing: Pairing::Tunnels($kind, Senders::$senders),
            wrapped_len: |len| $kind.wrapped_len(len),
            ..FunctionWorkload::new($name, $summary, |shape| case($kind, Senders::$senders, shape))
        }
    };
}

pub const VXLAN: FunctionWorkload = workload!("vxlan", "Ethernet into and out of VXLAN", Vxlan, Both);
pub const GENEVE: FunctionWorkload = workload!("geneve", "Ethernet into and out of Geneve", Geneve, Both);
pub const GRE: FunctionWorkload = workload!("gre", "routing into and out of GRE", Gre, Both);
pub const IPIP: FunctionWorkload = workload!("ipip", "routing into and out of IP-in-IP", Ipip, Both);
pub const GTPU: FunctionWorkload = workload!("gtpu", "routing into and out of GTP-U", Gtpu, Both);
pub const SRV6: FunctionWorkload =
    workload!("srv6", "SRv6's H.Encaps one way, and End.DT4 the other", Srv6, Both);
pub const GCM_ENCRYPT: FunctionWorkload =
    workload!("ipsec-gcm-encrypt", "routing into ESP with AES-128-GCM", Esp(AesGcm), Inside);
pub const GCM_DECRYPT: FunctionWorkload =
    workload!("ipsec-gcm-decrypt", "routing out of the same", Esp(AesGcm), Outside);
pub const CBC_ENCRYPT: FunctionWorkload = workload!(
    "ipsec-cbc-encrypt",
    "routing into ESP with AES-128-CBC and HMAC-SHA-256",
    Esp(AesCbcSha256),
    Inside
);
pub const CBC_DECRYPT: FunctionWorkload =
    workload!("ipsec-cbc-decrypt", "routing out of the same", Esp(AesCbcSha256), Outside);
pub const GCM: FunctionWorkload = workload!("ipsec-gcm", "AES-128-GCM both ways", Esp(AesGcm), Both);
pub const CBC: FunctionWorkload = workload!("ipsec-cbc", "AES-128-CBC both ways", Esp(AesCbcSha256), Both);

fn case(kind: Kind, senders: Senders, shape: &Shape) -> Result<Case, BadRequest> {
    let plan = Plan::new(kind, shape, senders == Senders::Inside);
    let outside = Wrapping { depth: kind.depth(), is_sealed: matches!(kind, Esp(_)) };
    let inside = Wrapping { depth: plan.tag_len(), is_sealed: false };
    let way_of = |port| {
        let (sent, received, silent) = if is_inside(port) {
            (inside, outside, Senders::Outside)
        } else {
            (outside, inside, Senders::Inside)
        };
        (senders != silent).then(|| Way { flows: plan.flows(port), has_refusals: false, sent, received })
    };
    Ok(Case {
        traffic: crafted(shape, Family::Ipv4, way_of, |cue| plan.frame(cue))?,
        job: Job::Function(plan.routing(), Function::Tunnels(plan.tunnels.clone())),
        oracle: Box::new(plan),
    })
}
