//! Publishing the node's labels.

use std::{collections::BTreeMap, fs, path::Path};

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;

const FEATURES: &str = "etc/kubernetes/node-feature-discovery/features.d";
/// NFD puts this on each Node that it labels. Its folder shows nothing, as the agent's mount makes it.
const SIGN_OF_NFD: &str = "nfd.node.kubernetes.io/feature-labels";

pub type Labels = BTreeMap<String, String>;

/// Leaves them for Node Feature Discovery, if its folder is there.
pub fn write_features(root: &Path, labels: &Labels) -> Result<(), String> {
    let folder = root.join(FEATURES);
    // NFD passes over a name that begins with a dot, so it never reads half a file.
    let (draft, file) = (folder.join(".penstock"), folder.join("penstock"));
    let lines = String::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}\n")));
    if !folder.is_dir() || fs::read_to_string(&file).is_ok_and(|old| old == lines) {
        return Ok(());
    }
    let written = fs::write(&draft, lines).and_then(|()| fs::rename(&draft, &file));
    written.map_err(|error| format!("cannot write {}: {error}", file.display()))
}

/// Puts them on the Node, unless NFD looks after it. `applied` is what this process last put there.
/// The API server knows which labels are the agent's, and removes those that no longer hold.
pub async fn label_node(
    nodes: &Api<Node>,
    name: &str,
    labels: &Labels,
    applied: &mut Labels,
) -> kube::Result<()> {
    let found = nodes.get_metadata(name).await?.metadata;
    let present = found.labels.unwrap_or_default();
    let is_so = applied == labels && labels.iter().all(|(name, value)| present.get(name) == Some(value));
    if is_so || found.annotations.is_some_and(|annotations| annotations.contains_key(SIGN_OF_NFD)) {
        return Ok(());
    }
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
    nodes.patch_metadata(name, &PatchParams::apply("penstock-agent").force(), &Patch::Apply(node)).await?;
    tracing::info!("gave the Node {name} {} labels", labels.len());
    applied.clone_from(labels);
    Ok(())
}
