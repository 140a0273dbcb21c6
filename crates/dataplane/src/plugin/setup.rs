use std::{error::Error, path::Path};

use penstock_ports::suggest;

use crate::PortSettings;

/// A port that a plugin has named, to send by. It is good only for that plugin's stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PortId(pub(super) usize);

/// The rest of the configuration, as far as a plugin's section may refer to it.
pub struct Setup<'a> {
    pub(super) ports: &'a [PortSettings],
    pub(super) folder: &'a Path,
    /// By [`PortId`].
    pub(super) named: Vec<String>,
}

impl Setup<'_> {
    /// The port called `name`, which must carry Ethernet frames.
    pub fn port(&mut self, name: &str) -> Result<PortId, Box<dyn Error>> {
        match self.ports.iter().find(|port| port.name == name) {
            Some(port) if port.carries_ethernet() => {}
            Some(_) => {
                return Err(
                    format!("tunnel `{name}` carries IP packets, so no frame can be sent by it").into()
                );
            }
            None => {
                let known = Vec::from_iter(self.ports.iter().map(|port| port.name.as_str()));
                return Err(format!("unknown port `{name}`; {}", suggest(name, &known)).into());
            }
        }
        let known = self.named.iter().position(|named| named == name);
        self.named.extend(known.is_none().then(|| name.into()));
        Ok(PortId(known.unwrap_or(self.named.len() - 1)))
    }

    /// The configuration file's folder, which its relative paths start from.
    pub fn folder(&self) -> &Path {
        self.folder
    }
}
