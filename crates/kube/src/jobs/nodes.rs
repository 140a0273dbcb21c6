//! The nodes that can take Jobs, and what a piece asks of one.

use kube::api::ListParams;
use penstock_lab::pods::{Piece, Tenant};
use serde_json::Value;

use super::{
    Settings,
    api::{Api, Kind, condition, items, text},
};
use crate::Error;

const SMT_LABEL: &str = "feature.node.kubernetes.io/cpu-hardware_multithreading";

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// What it can allocate, in thousandths of a CPU.
    millicpus: u32,
    /// The CPUs that make a core. The kubelet hands out siblings together.
    pub threads: u32,
}

impl Node {
    /// The thousandths of a CPU that `tenant` asks for. Only a whole number gets CPUs of its own.
    pub fn millicpus_of(&self, tenant: Tenant) -> u32 {
        match tenant {
            Tenant::Isolated(cores) => 1000 * self.threads * cores,
            // The half also keeps its quota from throttling it.
            Tenant::Shared(cores) => 1000 * self.threads * cores + 500,
            Tenant::Function => 1000 * self.threads,
            Tenant::CrowdedFunction => 10,
            Tenant::Neighbour => 500,
        }
    }

    /// The CPUs of the pod that measures `piece`, or why it is beyond this node.
    pub fn cpus_for(&self, piece: &Piece) -> Result<u32, String> {
        let beside: u32 = piece.tenants.iter().map(|&tenant| self.millicpus_of(tenant)).sum();
        let (wanted, room) = (piece.cores * self.threads, self.millicpus.saturating_sub(beside) / 1000);
        if room >= wanted || (piece.may_share && room > 0) {
            return Ok(wanted.min(room));
        }
        let [needed, there_are] = [1000 * wanted + beside, self.millicpus].map(|it| f64::from(it) / 1e3);
        Err(format!("its pods need {needed} CPUs, and the node can allocate {there_are}"))
    }
}

fn millicpus(quantity: &str) -> Option<u32> {
    match quantity.strip_suffix('m') {
        Some(thousandths) => thousandths.parse().ok(),
        None => quantity.parse().ok().map(|cpus: f64| (cpus * 1e3) as u32),
    }
}

/// Why no pod of ours would be put on `node`.
fn obstacle(node: &Value, settings: &Settings) -> Option<String> {
    let repels = |taint: &&Value| {
        taint["effect"] != "PreferNoSchedule" && !settings.tolerate.iter().any(|key| taint["key"] == *key)
    };
    if node["spec"]["unschedulable"] == true {
        Some("it is cordoned".into())
    } else if ["False", "Unknown"].iter().any(|state| condition(node, "Ready", state).is_some()) {
        Some("it is not ready".into())
    } else {
        let taint = items(&node["spec"]["taints"]).find(repels)?;
        Some(format!("it has the taint {}; see --tolerate", text(&taint["key"])))
    }
}

/// Those that match `selector` and can take a pod, by name.
pub async fn usable(api: &Api, selector: &str, settings: &Settings) -> Result<Vec<Node>, Error> {
    let listed = api.list(Kind::Nodes, &ListParams::default().labels(selector)).await;
    let (found, _) = listed.map_err(|refusal| refusal.of("list the nodes"))?;
    let mut nodes = Vec::new();
    for node in &found {
        let name = text(&node["metadata"]["name"]).to_owned();
        match obstacle(node, settings) {
            Some(why) => tracing::warn!("node {name} is left out, as {why}"),
            None => nodes.push(Node {
                name,
                millicpus: millicpus(text(&node["status"]["allocatable"]["cpu"])).unwrap_or(0),
                threads: if node["metadata"]["labels"][SMT_LABEL] == "true" { 2 } else { 1 },
            }),
        }
    }
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    let which = if selector.is_empty() { String::new() } else { format!(" with the labels `{selector}`") };
    match (found.len(), nodes.len()) {
        (0, _) => Err(Error::BadInput(format!(
            "the cluster has no node{which}\n  hint: `kubectl get nodes --show-labels` lists them"
        ))),
        (_, 0) => Err(Error::Failed(format!("no node{which} can take a pod"))),
        _ => Ok(nodes),
    }
}
