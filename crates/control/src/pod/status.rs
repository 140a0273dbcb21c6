//! Multus's `network-status` annotation, from a file of the downward API.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use penstock_ports::SpecError;
use serde::{Deserialize, Serialize};

use super::fault;

/// Names the file.
pub const VARIABLE: &str = "PENSTOCK_NETWORK_STATUS";
/// Where Kubernetes's manual puts a pod's annotations, and where the SR-IOV resources injector does.
const USUAL_FILES: [&str; 2] = ["/etc/podinfo/annotations", "/etc/podnetinfo/annotations"];
const STATUS_KEY: &str = "k8s.v1.cni.cncf.io/network-status";
const REQUEST_KEY: &str = "k8s.v1.cni.cncf.io/networks";
/// A pod's annotations have at most 256 KiB, and quoting may make four bytes of one.
const MOST_BYTES: u64 = 1 << 20;

/// One attachment of the pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[allow(missing_docs)]
pub struct Network {
    pub name: String,
    pub interface: String,
    /// Multus writes them without their subnets' lengths.
    pub ips: Vec<String>,
    pub mac: Option<String>,
    pub mtu: Option<u32>,
    pub gateway: Vec<String>,
    /// As the Device Information Specification has it.
    pub device_info: serde_json::Value,
}

/// What the file says.
pub(super) enum Status {
    Known(Vec<Network>),
    /// The kubelet has yet to pass on what Multus wrote.
    Awaited(PathBuf),
}

pub(super) fn read() -> Result<Status, SpecError> {
    let usual = || USUAL_FILES.iter().map(PathBuf::from).find(|path| path.exists());
    let Some(path) = penstock_host::folders::variable(VARIABLE).or_else(usual) else {
        return Ok(Status::Known(Vec::new()));
    };
    let hint = format!("have {VARIABLE} name a downward-API file of the annotations, or of {STATUS_KEY}");
    let unfit = |why| fault(format!("cannot read the network status in {}: {why}", path.display()), &*hint);
    let networks = small_file(&path).and_then(|text| parse(&text)).map_err(unfit)?;
    Ok(networks.map_or(Status::Awaited(path), Status::Known))
}

pub(super) fn small_file(path: &Path) -> Result<String, String> {
    // A pipe would keep it waiting.
    if !path.metadata().map_err(|error| error.to_string())?.is_file() {
        return Err("it is not a regular file".into());
    }
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|error| error.to_string())? as u64 > MOST_BYTES {
        return Err("it is over 1 MiB".into());
    }
    Ok(text)
}

/// `text` is the annotation alone, or has a line `key="value"` for each annotation.
fn parse(text: &str) -> Result<Option<Vec<Network>>, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let value_of = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    let json = match value_of(STATUS_KEY) {
        // Go quotes plain text as JSON does.
        Some(quoted) => serde_json::from_str::<String>(quoted).map_err(|error| error.to_string())?,
        None if text.is_empty() || value_of(REQUEST_KEY).is_some() => return Ok(None),
        None if text.lines().all(|line| line.contains("=\"")) && !text.starts_with('[') => "[]".into(),
        None => text.into(),
    };
    serde_json::from_str(&json).map(Some).map_err(|error| error.to_string())
}
