//! Any other device: one that a shell command starts, or one that is only cabled.

use std::{path::PathBuf, process::Command};

use penstock_ports::DeviceSpec;

use super::{
    Device, Order, Prepared,
    order::SOCKET,
    penstock::configure,
    prepared::{Launch, site_for},
    veth::interface,
};
use crate::{Cabling, job::JobKind};

struct Described {
    name: String,
    command: Option<String>,
    ready: Option<String>,
    ports: Vec<DeviceSpec>,
    version: Option<String>,
    folder: PathBuf,
}

/// A device that `command` starts in `folder`, and that prints `ready` once it is. The generator
/// reaches it through `ports`, or by the lab's own cabling if there are none.
pub fn described(
    name: impl Into<String>,
    command: Option<String>,
    ready: Option<String>,
    ports: Vec<DeviceSpec>,
    version: Option<String>,
    folder: PathBuf,
) -> Box<dyn Device> {
    // The parent of a bare file name is empty.
    let folder = if folder.as_os_str().is_empty() { ".".into() } else { folder };
    Box::new(Described { name: name.into(), command, ready, ports, version, folder })
}

impl Described {
    fn by_command(&self, line: &str, order: &Order) -> Result<Prepared, String> {
        let site = site_for(self, order)?;
        configure(&site, order)?;
        let cpus: Vec<_> = order.worker_list().iter().map(|cpu| cpu.to_string()).collect();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "--", line]).current_dir(&self.folder);
        if order.cabling.is_veth() {
            command.env("PENSTOCK_INTERFACES", Vec::from_iter((0..order.ports).map(interface)).join(" "));
        } else {
            command.env("PENSTOCK_MEMIF", site.path(SOCKET));
        }
        command.env("PENSTOCK_FOLDER", site.root()).envs([
            ("PENSTOCK_PORTS", order.ports.to_string()),
            ("PENSTOCK_QUEUES", order.queues().to_string()),
            ("PENSTOCK_CPUS", cpus.join(",")),
            ("PENSTOCK_INSTANCE", order.instance.to_string()),
            ("PENSTOCK_JOB", order.job.kind().to_string()),
        ]);
        let ready = self.ready.as_deref().unwrap_or_default();
        let mut launch = Launch::new(order, site, command, ready, "as its command sets it up".into());
        launch.cpus = order.worker_list();
        launch.prepared(order, line)
    }
}

impl Device for Described {
    fn name(&self) -> &str {
        &self.name
    }

    fn version(&self) -> Result<String, String> {
        Ok(self.version.clone().unwrap_or_else(|| "unknown".into()))
    }

    fn does(&self, _: JobKind) -> bool {
        true
    }

    fn cablings(&self) -> &[Cabling] {
        match &self.ports[..] {
            [] => Cabling::LAID,
            ports if ports.iter().all(|port| matches!(port, DeviceSpec::Memif(_))) => &[Cabling::Memif],
            _ => &[Cabling::Own],
        }
    }

    fn refusal(&self, order: &Order) -> Option<String> {
        let is_cabled_by_lab = self.ports.is_empty() && self.command.is_some();
        let needed = (order.instance + 1) * order.ports;
        let has_too_few = !is_cabled_by_lab && self.ports.len() < needed;
        order.flaw().or(has_too_few.then(|| format!("it has {} ports, not {needed}", self.ports.len())))
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let mut prepared = match (&self.command, self.refusal(order)) {
            (_, Some(refusal)) => return Err(refusal),
            (Some(line), None) => self.by_command(line, order)?,
            (None, None) => Prepared { configuration: "cabled".into(), ..Prepared::default() },
        };
        if let Some(ports) = self.ports.chunks_exact(order.ports).nth(order.instance) {
            prepared.ports = ports.iter().map(|port| port.clone().relative_to(&self.folder)).collect();
        }
        Ok(prepared)
    }
}
