//! The Multus networks that a suite's ports name.

use std::collections::BTreeMap;

use penstock_lab::pods::Piece;

use super::api::{Api, Kind};
use crate::Error;

const RESOURCE_ANNOTATION: &str = "k8s.v1.cni.cncf.io/resourceName";

/// Each network, with the resource that a pod must ask for to join it, if any.
pub type Networks = BTreeMap<String, Option<String>>;

/// The network that a device string names, as `NAME` or `NAMESPACE/NAME`.
pub fn named_by(port: &str) -> Option<&str> {
    port.strip_prefix(penstock_control::pod::PREFIX)?.split(',').next().map(str::trim)
}

pub async fn of(api: &Api, pieces: &[Piece]) -> Result<Networks, Error> {
    let mut networks = Networks::new();
    let ports = pieces.iter().flat_map(|piece| piece.ports.iter().chain(&piece.generator_ports));
    for network in Vec::from_iter(ports.filter_map(|port| named_by(port))) {
        if !networks.contains_key(network) {
            let (namespace, name) = network.split_once('/').unwrap_or((&api.namespace, network));
            let found = api.get(Kind::Networks, namespace, name).await;
            let found =
                found.map_err(|refusal| refusal.of(&format!("find the network {namespace}/{name}")))?;
            let resource = found["metadata"]["annotations"][RESOURCE_ANNOTATION].as_str();
            networks.insert(network.into(), resource.map(Into::into));
        }
    }
    Ok(networks)
}
