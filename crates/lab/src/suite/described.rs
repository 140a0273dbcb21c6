use std::path::{self, PathBuf};

use penstock_control::config::{Mistake, Value};
use penstock_ports::{DeviceSpec, SpecError};

use super::{Flaw, test::INSTANCES, values};

pub(super) const KEYS: &[&str] = &["command", "ready", "ports", "version", "folder"];

/// A data plane that a suite describes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Described {
    /// A shell command that starts it. None if it is simply cabled.
    pub command: Option<String>,
    /// Text that it prints when it is ready.
    pub ready: Option<String>,
    /// The generator's devices, with absolute paths. Empty for the lab's own memif links.
    pub ports: Vec<DeviceSpec>,
    /// `ports` as they were written, from `folder`. This is what [`Suite::to_toml`](super::Suite::to_toml) writes.
    pub written_ports: Vec<String>,
    /// A label for its results.
    pub version: Option<String>,
    /// Where the command runs, as an absolute path.
    pub folder: PathBuf,
}

impl Described {
    pub(super) fn read(table: Value) -> Result<Self, Mistake> {
        table.allow_keys(KEYS)?;
        let text = |key, example| table.get(key).map(|value| values::words(value, example)).transpose();
        let folder = table.folder().join(text("folder", "/opt/router")?.as_deref().unwrap_or("."));
        let folder = path::absolute(folder).ok().filter(|folder| folder.to_str().is_some());
        let folder = folder.ok_or_else(|| {
            table.mistake("its folder has no absolute path in UTF-8", "add folder = \"/a/path\"")
        })?;
        let mut described = Self {
            command: text("command", "./router")?,
            ready: text("ready", "ready")?,
            version: text("version", "1.0")?,
            folder: folder.components().collect(),
            ..Self::default()
        };
        for port in table.get("ports").map(Value::one_or_more).unwrap_or_default() {
            let added = described.add_port(port.text("memif:/run/a.sock")?);
            added.map_err(|error| port.mistake(error.message, error.hint))?;
        }
        Ok(described)
    }

    /// Adds a device string to both `ports` and `written_ports`.
    pub fn add_port(&mut self, written: &str) -> Result<(), SpecError> {
        self.ports.push(written.parse::<DeviceSpec>()?.relative_to(&self.folder));
        self.written_ports.push(written.into());
        Ok(())
    }

    pub(super) fn check(&self, name: &str) -> Result<(), Flaw> {
        let (count, most) = (self.ports.len(), 2 * *INSTANCES.end() as usize);
        let (key, message, hint) = if self.command.is_none() && count == 0 {
            (
                "",
                "has neither `command` nor `ports`",
                "add a command that starts it, or the ports cabled to it",
            )
        } else if self.command.is_none() && self.ready.is_some() {
            ("ready", "has `ready` but no `command`", "add the command that prints it, or leave it out")
        } else if count % 2 == 1 || count > most {
            ("ports", &*format!("has {count} `ports`"), &*format!("list an even number, up to {most}"))
        } else if self.ports.iter().any(DeviceSpec::is_file) {
            ("ports", "has a file among its `ports`", "a generator needs links, such as memif:/run/a.sock")
        } else if (1..count).any(|index| self.ports[..index].contains(&self.ports[index])) {
            ("ports", "has one of its `ports` twice", "give each its own socket or id")
        } else if self.written_ports.len() != count {
            ("ports", "has `ports` that cannot be saved", "add them with `add_port`")
        } else {
            return Ok(());
        };
        Err(Flaw::new(key, format!("device `{name}` {message}"), hint))
    }

    /// Each key that has a value, and that as TOML.
    pub(super) fn entries(&self) -> Vec<(&'static str, String)> {
        let texts = [("command", &self.command), ("ready", &self.ready), ("version", &self.version)];
        let texts = texts.into_iter().filter_map(|(key, text)| Some((key, values::quoted(text.as_ref()?))));
        let ports = values::list(self.written_ports.iter().map(values::quoted));
        texts.chain([("folder", values::quoted(self.folder.display())), ("ports", ports)]).collect()
    }
}
