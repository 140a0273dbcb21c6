//! Which ports the kubelet has granted a pod.

use std::{fs, io::ErrorKind, path::Path};

use penstock_control::pod::{PORT_RESOURCE, is_device_id};
use serde_json::Value;

use crate::{
    call::argument,
    config::{Kind, Link},
    error::{Code, Error},
};

/// The kubelet writes it as it admits a pod, and so before the pod has a network.
const CHECKPOINT: &str = "kubelet_internal_checkpoint";

/// The devices that a socket may be put in, unless the call names neither a device nor a pod.
pub fn devices(link: &Link) -> Result<Option<Vec<String>>, Error> {
    let Some(uid) = argument("K8S_POD_UID").filter(|_| link.kind != Kind::Veth) else {
        return Ok(link.device_id.clone().map(|id| vec![id]));
    };
    let granted = ports_of(&uid, &link.kubelet_folder)?;
    match &link.device_id {
        None => Ok(Some(granted)),
        Some(id) if granted.contains(id) => Ok(Some(vec![id.clone()])),
        // Multus takes it from the annotation of a pod that requests none.
        Some(id) => Err(Error::configuration(format!(
            "`deviceID` is {id}, which the kubelet has not granted pod {uid}; have it request {PORT_RESOURCE}"
        ))),
    }
}

/// Their ids, in order. `uid` is only compared.
fn ports_of(uid: &str, kubelet_folder: &Path) -> Result<Vec<String>, Error> {
    let folder = kubelet_folder.join("device-plugins");
    if !folder.is_dir() {
        let message =
            format!("there is no folder {}; set `kubeletDir` to the one that has it", folder.display());
        return Err(Error::configuration(message));
    }
    let path = folder.join(CHECKPOINT);
    let tree: Value = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => {
            serde_json::from_slice(&bytes.map_err(Error::failed_to(format!("read {}", path.display())))?)
                .map_err(|error| Error::new(Code::Io, format!("{} is damaged: {error}", path.display())))?
        }
    };
    let entries = tree["Data"]["PodDeviceEntries"].as_array().into_iter().flatten();
    let own = entries.filter(|entry| entry["PodUID"] == uid && entry["ResourceName"] == PORT_RESOURCE);
    let by_node = own.filter_map(|entry| entry["DeviceIDs"].as_object()).flat_map(|nodes| nodes.values());
    let ids = by_node.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    let mut ids: Vec<_> = ids.filter(|id| is_device_id(id)).map(String::from).collect();
    ids.sort();
    ids.dedup();
    Ok(ids)
}
