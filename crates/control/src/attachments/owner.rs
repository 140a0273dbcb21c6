//! Whose an attachment is, as the CNI plugin's record has it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attachment, records::Records};

/// An attachment, and whose it is.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OwnedAttachment {
    /// As it was attached.
    #[serde(flatten)]
    pub attachment: Attachment,
    /// None unless the CNI plugin has a record of it.
    pub owner: Option<AttachmentOwner>,
}

/// The container that the CNI plugin made an attachment for.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AttachmentOwner {
    /// The `name` in the plugin's configuration.
    pub network: String,
    /// The runtime's id of it, which in Kubernetes is that of the pod's sandbox.
    pub container: String,
    /// The attachment's name in there.
    pub interface: String,
    /// Those that IPAM gave, with their subnets' lengths.
    pub addresses: Vec<String>,
}

impl OwnedAttachment {
    pub(crate) fn new(attachment: Attachment, records: Option<&Records>) -> Self {
        Self { owner: records.and_then(|records| owner_of(&attachment.name, records)), attachment }
    }
}

fn owner_of(name: &str, records: &Records) -> Option<AttachmentOwner> {
    let owner = records.read::<Value>(name).ok()??.owner;
    let text = |value: &Value| value.as_str().map(String::from);
    Some(AttachmentOwner {
        network: text(&owner["network"])?,
        container: text(&owner["container"]["id"])?,
        interface: text(&owner["container"]["interface"])?,
        addresses: owner["lease"]["ips"].as_array()?.iter().filter_map(|ip| text(&ip["address"])).collect(),
    })
}
