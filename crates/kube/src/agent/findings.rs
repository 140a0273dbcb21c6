//! What spoils a container's exclusive CPUs.

use std::path::Path;

use penstock_host::{CpuList, Topology};
use penstock_platform::words;

use super::grants::{Cgroups, Grant};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Finding {
    pub namespace: String,
    pub pod: String,
    /// Known once the container runs.
    pub uid: Option<String>,
    pub container: String,
    pub reason: &'static str,
    pub message: String,
}

/// At most one of each reason for a container.
pub fn find(root: &Path, grants: &[Grant]) -> Vec<Finding> {
    if grants.is_empty() {
        return Vec::new();
    }
    let (topology, cgroups, mut findings) = (Topology::under(root), Cgroups::read(root), Vec::new());
    for grant in grants {
        let (uid, quota) = cgroups.of(grant).unzip();
        let messages = [
            ("CpuQuota", quota.flatten().map(|quota| of_quota(grant, quota))),
            ("SplitSiblings", of_siblings(grant, &topology)),
            ("NumaMismatch", of_nodes(grant, &topology)),
        ];
        findings.extend(messages.into_iter().filter_map(|(reason, message)| {
            let Grant { namespace, pod, container, .. } = grant.clone();
            Some(Finding { namespace, pod, uid: uid.clone(), container, reason, message: message? })
        }));
    }
    findings
}

fn of_quota(grant: &Grant, quota: f64) -> String {
    format!(
        "It has {} to itself, but a quota of {quota} CPUs' time can still stall it. \
         Use a kubelet from 1.33 on, or set its cpuCFSQuota to false.",
        words::cpus(&grant.cpus)
    )
}

fn of_siblings(grant: &Grant, topology: &Topology) -> Option<String> {
    let cores = grant.cpus.iter().fold(CpuList::default(), |all, cpu| all.with(&topology.siblings(cpu)));
    let others = cores.among(&topology.online()).without(&grant.cpus);
    (!others.is_empty()).then(|| {
        format!(
            "It has {}, and others run on the same cores, on {}. \
             Ask for whole cores, and give the kubelet's CPU manager the option full-pcpus-only.",
            words::cpus(&grant.cpus),
            words::cpus(&others)
        )
    })
}

fn of_nodes(grant: &Grant, topology: &Topology) -> Option<String> {
    let nodes = CpuList::from_iter(grant.cpus.iter().filter_map(|cpu| topology.node(cpu)));
    let far = grant.holdings.iter().filter(|(_, theirs)| !nodes.without(theirs).is_empty());
    let far = String::from_iter(far.map(|(resource, theirs)| format!(", and {resource} on {theirs}")));
    (nodes.len() > 1 || !far.is_empty()).then(|| {
        format!(
            "Its CPUs are on NUMA {} {nodes}{far}. Set the kubelet's topologyManagerPolicy to single-numa-node.",
            if nodes.len() == 1 { "node" } else { "nodes" }
        )
    })
}
