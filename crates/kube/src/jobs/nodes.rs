//! The nodes that can take Jobs, and what a piece asks of one.

use std::collections::HashMap;

use kube::api::ListParams;
use penstock_lab::pods::{Piece, Tenant};
use serde_json::Value;

use super::{
    Settings,
    api::{Api, Kind, condition, items, text},
    manifest::COMPONENT_LABEL,
};
use crate::Error;

const SMT_LABEL: &str = "feature.node.kubernetes.io/cpu-hardware_multithreading";

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// What it can allocate beyond its other pods' requests, in thousandths of a CPU.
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
        // A kubelet may grant only whole cores.
        let room = if room > self.threads { room - room % self.threads } else { room };
        if room >= wanted || (piece.may_share && room > 0) {
            return Ok(wanted.min(room));
        }
        let [needed, there_are] = [1000 * wanted + beside, self.millicpus].map(|it| f64::from(it) / 1e3);
        Err(format!("its pods need {needed} CPUs, and the node has {there_are} free"))
    }
}

fn millicpus(quantity: &str) -> Option<u32> {
    match quantity.strip_suffix('m') {
        Some(thousandths) => thousandths.parse().ok(),
        None => quantity.parse().ok().map(|cpus: f64| (cpus * 1e3) as u32),
    }
}

/// A quantity of memory, if it is written in one of the usual ways.
fn bytes(quantity: &str) -> Option<f64> {
    let (number, unit) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let (unit, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |unit| (unit, 1024.0));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| *known == unit || (*known, unit) == ("K", "k"))?;
    Some(number.parse::<f64>().ok()? * base.powi(power as i32))
}

/// What a single pod asks for, and `node` could not give even if it were empty.
fn shortage(node: &Value, settings: &Settings) -> Option<String> {
    let has = |resource: &str| node["status"]["allocatable"][resource].as_str();
    let pages = (settings.huge_pages.as_ref(), has("hugepages-2Mi").or(Some("0")), "huge-pages");
    [(Some(&settings.memory), has("memory"), "memory"), pages].into_iter().find_map(|(asked, has, option)| {
        let (asked, has) = asked.zip(has)?;
        (bytes(asked)? > bytes(has)?).then(|| format!("--{option} is {asked}, and it can allocate {has}"))
    })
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

/// The thousandths of a CPU that the scheduler counts for `pod`.
fn requested(pod: &Value) -> u32 {
    let of = |container: &Value| millicpus(text(&container["resources"]["requests"]["cpu"])).unwrap_or(0);
    let (sidecars, first): (Vec<_>, Vec<_>) =
        items(&pod["spec"]["initContainers"]).partition(|container| container["restartPolicy"] == "Always");
    let lasting = items(&pod["spec"]["containers"]).chain(sidecars).map(of).fold(0, u32::saturating_add);
    first.into_iter().map(of).fold(lasting.max(of(&pod["spec"])), u32::max)
}

/// What is taken on each node by pods that are not a benchmark's.
async fn taken(api: &Api) -> Result<HashMap<String, u32>, Error> {
    let others = ListParams::default().labels(&format!("{COMPONENT_LABEL}!=bench"));
    let listed =
        api.list(Kind::AllPods, &others.fields("status.phase!=Succeeded,status.phase!=Failed")).await;
    let mut taken = HashMap::<_, u32>::new();
    for pod in listed.map_err(|refusal| refusal.of("list the cluster's pods, to find the free CPUs"))?.0 {
        let sum = taken.entry(text(&pod["spec"]["nodeName"]).to_owned()).or_default();
        *sum = sum.saturating_add(requested(&pod));
    }
    Ok(taken)
}

/// Those that match `selector` and can take a pod, by name.
pub async fn usable(api: &Api, selector: &str, settings: &Settings) -> Result<Vec<Node>, Error> {
    let listed = api.list(Kind::Nodes, &ListParams::default().labels(selector)).await;
    let (found, _) = listed.map_err(|refusal| refusal.of("list the nodes"))?;
    let (mut nodes, taken) = (Vec::new(), taken(api).await?);
    for node in &found {
        let name = text(&node["metadata"]["name"]).to_owned();
        match obstacle(node, settings).or_else(|| shortage(node, settings)) {
            Some(why) => tracing::warn!("node {name} is left out, as {why}"),
            None => nodes.push(Node {
                millicpus: (millicpus(text(&node["status"]["allocatable"]["cpu"])).unwrap_or(0))
                    .saturating_sub(taken.get(&name).copied().unwrap_or(0)),
                name,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_decimal_or_binary() {
        let read = ["512", "2k", "1.5Gi", "16318412Ki", "lots"].map(bytes);
        assert_eq!(read, [Some(512.0), Some(2e3), Some(1610612736.0), Some(16710053888.0), None]);
    }

    #[test]
    fn a_pod_takes_the_more_of_its_lasting_containers_and_its_largest_first_one() {
        let asks = |cpu: &str, policy: &str| json!({"resources": {"requests": {"cpu": cpu}}, "restartPolicy": policy});
        let pod = |first| {
            let (lasting, init) = ([asks("1", ""), json!({})], [asks("20m", "Always"), asks(first, "")]);
            requested(&json!({"spec": {"containers": lasting, "initContainers": init}}))
        };
        assert_eq!([pod("500m"), pod("2")], [1020, 2000]);
    }
}
