//! Generators and devices that are cabled to each other, wherever they are.

use std::path::{self, PathBuf};

use penstock_control::{
    client::Place,
    config::{Mistake, Value},
    pod,
};
use penstock_ports::DeviceSpec;

use super::{test::PORTS, values};

/// The generator and one device, on this machine.
pub const TWO_NODE: &str = "two-node";
/// The generator and two devices back to back, on this machine.
pub const THREE_NODE: &str = "three-node";

const NODE_KEYS: &[&str] = &["url", "token_file", "prefix", "program", "ports"];

/// A generator, and one device or two back to back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Topology {
    pub generator: Node,
    pub devices: Vec<Node>,
}

/// A machine. With neither `url` nor `prefix` it is this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Where `penstock node --listen` serves.
    pub url: Option<String>,
    /// An absolute path on this machine.
    pub token_file: Option<PathBuf>,
    /// The start of a shell command that runs the rest there.
    pub prefix: Option<String>,
    /// What penstock is called there.
    pub program: Option<String>,
    /// Device strings, as the node would write them.
    pub ports: Vec<String>,
}

impl Node {
    fn read(table: Value) -> Result<Self, Mistake> {
        table.allow_keys(NODE_KEYS)?;
        let text = |key, example| table.get(key).map(|value| values::words(value, example)).transpose();
        let absolute = |file: String| {
            let path = path::absolute(table.folder().join(file)).ok().filter(|path| path.to_str().is_some());
            path.ok_or_else(|| table.mistake("`token_file` has no absolute path in UTF-8", "write one"))
        };
        let list = table.require("ports", "[\"dpdk:0000:3b:00.0\", \"dpdk:0000:3b:00.1\"]")?;
        let node = Self {
            url: text("url", "https://lab2:9400")?,
            token_file: text("token_file", "lab.token")?.map(absolute).transpose()?,
            prefix: text("prefix", "ssh lab2")?,
            program: text("program", "/opt/bin/penstock")?,
            ports: list.one_or_more().into_iter().map(port).collect::<Result<_, _>>()?,
        };
        let (count, at) = (node.ports.len(), |key| table.get(key).unwrap_or(table));
        match node.url.as_ref().map(|url| Place::parse(url.as_ref())) {
            Some(Err(hint)) => Err(at("url").mistake("`url` cannot be used", hint)),
            Some(Ok(Place::Socket(_))) => {
                Err(at("url").mistake("`url` is no URL", "write https://HOST:PORT"))
            }
            Some(_) if node.prefix.is_some() || node.program.is_some() => {
                Err(at("url")
                    .mistake("a node with a `url` has no `prefix` or `program`", "keep one way to it"))
            }
            None if node.token_file.is_some() => {
                Err(at("token_file").mistake("only a node with a `url` has a token", "leave it out"))
            }
            _ if count % 2 == 1 || !PORTS.contains(&(count.min(99) as u32)) => {
                Err(list
                    .mistake(format!("the node has {count} `ports`"), "list an even number, from 2 to 16"))
            }
            _ => match values::repeated(&node.ports) {
                Some(twice) => {
                    Err(list.mistake(format!("`ports` has `{twice}` twice"), "give each its own device"))
                }
                None => Ok(node),
            },
        }
    }

    /// Each key that has a value, and that as TOML.
    pub(super) fn entries(&self) -> Vec<(&'static str, String)> {
        let token_file = self.token_file.as_ref().map(|path| path.display().to_string());
        let texts = NODE_KEYS.iter().zip([&self.url, &token_file, &self.prefix, &self.program]);
        let texts = texts.filter_map(|(key, text)| Some((*key, values::quoted(text.as_ref()?))));
        texts.chain([("ports", values::list(self.ports.iter().map(values::quoted)))]).collect()
    }
}

fn port(value: Value) -> Result<String, Mistake> {
    let text = value.text("xdp:eth1")?;
    match text.parse::<DeviceSpec>() {
        // Only the pod that is on it can tell which device that is.
        _ if text.starts_with(pod::PREFIX) => Ok(text.into()),
        Err(error) => Err(value.mistake(error.message, error.hint)),
        Ok(spec) if spec.is_file() => Err(value.mistake("a node's port cannot be a file", "name a link")),
        Ok(spec) if spec.clone().relative_to("/".as_ref()) != spec => {
            Err(value
                .mistake("a node's port has a relative path", "write the whole path, as it is on that node"))
        }
        Ok(_) => Ok(text.into()),
    }
}

impl Topology {
    pub(super) fn read(table: Value) -> Result<Self, Mistake> {
        if [TWO_NODE, THREE_NODE].contains(&table.key) {
            return Err(
                table.mistake(format!("topology `{}` is built in", table.key), "give yours another name")
            );
        }
        table.allow_keys(&["generator", "devices"])?;
        let generator = Node::read(table.require("generator", "{ prefix = \"ssh lab1\", ports = [...] }")?)?;
        let list = table.require("devices", "[{ prefix = \"ssh lab2\", ports = [...] }]")?;
        let devices = list.one_or_more().into_iter().map(Node::read).collect::<Result<Vec<_>, _>>()?;
        if !(1..=2).contains(&devices.len()) {
            return Err(
                list.mistake(format!("a topology has {} `devices`", devices.len()), "list one or two")
            );
        }
        Ok(Self { generator, devices })
    }

    /// The generator and then the devices, each with how messages speak of it.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (String, &Node)> {
        let roles = if self.devices.len() > 1 {
            ["the first device", "the second device"]
        } else {
            ["the device"; 2]
        };
        let nodes =
            [("the generator", &self.generator)].into_iter().chain(roles.into_iter().zip(&self.devices));
        nodes.map(|(role, node)| match node.url.as_ref().or(node.prefix.as_ref()) {
            Some(way) => (format!("{role}'s node ({way})"), node),
            None => (format!("{role}'s node"), node),
        })
    }
}
