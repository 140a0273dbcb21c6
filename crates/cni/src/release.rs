//! `DEL` and `GC`.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    call::Container,
    config::Config,
    error::{Code, Error},
    folder::Folder,
    ipam::{Ipam, Lease},
    node::{Node, Owner},
    veth,
};

/// The second is what the first runtimes with `GC` sent.
const VALID_KEYS: [&str; 2] = ["cni.dev/valid-attachments", "cni.dev/attachments"];

#[derive(Serialize, Deserialize)]
struct Valid {
    #[serde(rename = "containerID")]
    id: String,
    ifname: String,
}

/// Undoes all but the addresses. The record stays, so that a failure can be tried again, but no
/// longer has anything for a data plane that starts.
pub fn take_down(config: &Config, node: &Node, owner: &Owner) -> Result<(), Error> {
    let port = owner.container.port();
    if node.write(owner, None).is_err() {
        // A full disk must not keep a pod from ending.
        node.records.remove(&port)?;
    }
    node.data_plane.detach(&port)?;
    veth::remove(&port).map_err(Error::failed_to(format!("remove {port}")))?;
    Folder::of(config, owner).map_or(Ok(()), |folder| folder.clear())
}

/// The addresses go last, so that none is given out while it is still in use.
fn release(config: &Config, node: &Node, owner: &Owner, ipam: Option<&Ipam>) -> Result<(), Error> {
    take_down(config, node, owner)?;
    ipam.map(|ipam| ipam.run("DEL", Some(&owner.container))).transpose()?;
    Ok(node.records.remove(&owner.container.port())?)
}

pub fn delete(config: &Config, container: &Container) -> Result<(), Error> {
    let (node, ipam) = (Node::lock(config)?, Ipam::of(config));
    match node.record(&container.port())?.map(|record| record.owner) {
        Some(owner) if owner.network == config.name && owner.container.id == container.id => {
            release(config, &node, &owner, ipam?.as_ref())
        }
        // This follows an ADD that was refused since the interface is another network's.
        Some(_) => Ok(()),
        // The record may be lost, as by a reboot, while the addresses are still held. An IPAM
        // plugin that is missing has failed the ADD.
        None => {
            let (network, folder) = (config.name.clone(), Some(container.port()));
            let owner = Owner { network, container: container.clone(), folder, lease: Lease::default() };
            release(config, &node, &owner, ipam.ok().flatten().as_ref())
        }
    }
}

/// Goes on after a failure, and reports them all.
pub fn collect(config: &Config) -> Result<(), Error> {
    let listed = VALID_KEYS.into_iter().find_map(|key| Some((key, config.tree.get(key)?)));
    let (key, list) = listed.ok_or_else(|| Error::configuration(format!("GC needs `{}`", VALID_KEYS[0])))?;
    let valid = Option::<Vec<Valid>>::deserialize(list)
        .map_err(|error| Error::configuration(format!("`{key}` cannot be read: {error}")))?;
    let (mut valid, node, ipam) = (valid.unwrap_or_default(), Node::lock(config)?, Ipam::of(config)?);

    let (mut failures, mut kept) = (Vec::new(), Vec::new());
    for owner in node.owners()?.iter().filter(|owner| owner.network == config.name) {
        let Container { id, ifname, interface } = &owner.container;
        // A chain may have this plugin twice, and each entry its own IPAM.
        let is_stale = interface == config.interface.as_ref().unwrap_or(ifname)
            && !valid.iter().any(|it| it.id == *id && it.ifname == *ifname);
        match is_stale.then(|| release(config, &node, owner, ipam.as_ref())) {
            Some(Ok(())) => continue,
            Some(Err(error)) => failures.push(format!("{interface} of container {id}: {}", error.msg)),
            None => {}
        }
        kept.push(Valid { id: id.clone(), ifname: interface.clone() });
    }
    if let Some(ipam) = ipam.filter(|ipam| ipam.is_current) {
        // IPAM knows them by the pod's name for the interface.
        valid.extend(kept);
        failures.extend(ipam.collect(key, json!(valid)).err().map(|error| error.msg));
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::new(Code::Other, failures.join("; "))) }
}
