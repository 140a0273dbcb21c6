//! What the runtime says in the environment.

use std::env;

use penstock_packet::Mac;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    error::{Code, Error},
};

/// Which attachment a call is about.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub id: String,
    /// The interface as the runtime knows it.
    pub ifname: String,
    /// The interface as the pod and IPAM know it.
    pub interface: String,
}

pub fn variable(name: &str) -> Result<String, Error> {
    let value = env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| Error::new(Code::Environment, format!("{name} is not set, or is not text")))
}

/// A value in `CNI_ARGS`.
pub fn argument(key: &str) -> Option<String> {
    let all = variable("CNI_ARGS").ok()?;
    let value = all.split(';').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    value.filter(|value| !value.is_empty()).map(Into::into)
}

/// The specification's rule for a container's id and a network's name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

pub fn is_interface(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_graphic() && !b"/:%".contains(&byte));
    is_plain && (1..=15).contains(&name.len()) && !matches!(name, "." | "..")
}

impl Container {
    pub fn called(config: &Config) -> Result<Self, Error> {
        let checked = |name: &str, is_fit: fn(&str) -> bool| match variable(name)? {
            value if is_fit(&value) => Ok(value),
            value => Err(Error::new(Code::Environment, format!("{name} cannot be {value:?}"))),
        };
        let (id, ifname) = (checked("CNI_CONTAINERID", is_name)?, checked("CNI_IFNAME", is_interface)?);
        Ok(Self { id, interface: config.interface.clone().unwrap_or(ifname.clone()), ifname })
    }

    /// FNV-1a. It may never change, as a later release must find what this one made.
    fn hash(&self) -> u64 {
        let bytes = self.id.bytes().chain([0]).chain(self.interface.bytes());
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        (hash ^ hash >> 48) & 0xffff_ffff_ffff
    }

    /// The name of its port, its record and the node's end of its veth. It is as long as an interface's may be.
    pub fn port(&self) -> String {
        format!("pod{:012x}", self.hash())
    }

    /// A locally administered address, for the pod's end.
    pub fn default_mac(&self) -> Mac {
        Mac::from_number(0x0a << 40 | self.hash() & 0xff_ffff_ffff)
    }
}
