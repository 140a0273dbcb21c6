//! Which ports the kubelet has granted a pod, for when no Multus says.

use std::{fs, io::ErrorKind, path::Path};

use penstock_control::pod::is_device_id;
use serde_json::Value;

use crate::error::{Code, Error};

const RESOURCE: &str = "penstock/port";
/// The kubelet writes it as it admits a pod, and so before the pod has a network.
const CHECKPOINT: &str = "device-plugins/kubelet_internal_checkpoint";

/// Their ids, in order. `uid` is only compared.
pub fn ports_of(uid: &str, kubelet_folder: &Path) -> Result<Vec<String>, Error> {
    let path = kubelet_folder.join(CHECKPOINT);
    let tree: Value = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => {
            serde_json::from_slice(&bytes.map_err(Error::failed_to(format!("read {}", path.display())))?)
                .map_err(|error| Error::new(Code::Io, format!("{} is damaged: {error}", path.display())))?
        }
    };
    let entries = tree["Data"]["PodDeviceEntries"].as_array().into_iter().flatten();
    let own = entries.filter(|entry| entry["PodUID"] == uid && entry["ResourceName"] == RESOURCE);
    let by_node = own.filter_map(|entry| entry["DeviceIDs"].as_object()).flat_map(|nodes| nodes.values());
    let ids = by_node.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    let mut ids: Vec<_> = ids.filter(|id| is_device_id(id)).map(String::from).collect();
    ids.sort();
    ids.dedup();
    Ok(ids)
}
