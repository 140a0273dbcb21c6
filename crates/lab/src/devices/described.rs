//! Any other device: one that a shell command starts, or one that is only cabled.

use std::{path::PathBuf, process::Command};

use penstock_ports::DeviceSpec;

use super::{
    Device, Order, Prepared,
    order::SOCKET,
    penstock::configure,
    prepared::{Launch, site_for},
};
use crate::job::JobKind;

struct Described {
    name: String,
    command: Option<String>,
    ready: Option<String>,
    ports: Vec<DeviceSpec>,
    version: Option<String>,
    folder: PathBuf,
}

/// A device that `command` starts in `folder`, and that prints `ready` once it is. The generator
/// reaches it through `ports`, or by memif if there are none.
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
        command.env("PENSTOCK_MEMIF", site.path(SOCKET)).env("PENSTOCK_FOLDER", site.root()).envs([
            ("PENSTOCK_PORTS", order.ports.to_string()),
            ("PENSTOCK_QUEUES", order.queues().to_string()),
            ("PENSTOCK_CPUS", cpus.join(",")),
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

    fn refusal(&self, order: &Order) -> Option<String> {
        let is_by_memif = self.ports.is_empty() && self.command.is_some();
        let has_too_few = !is_by_memif && self.ports.len() < order.ports;
        order
            .flaw()
            .or(has_too_few.then(|| format!("it has {} ports, not {}", self.ports.len(), order.ports)))
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let mut prepared = match (&self.command, self.refusal(order)) {
            (_, Some(refusal)) => return Err(refusal),
            (Some(line), None) => self.by_command(line, order)?,
            (None, None) => Prepared {
                ports: Vec::new(),
                configuration: "cabled".into(),
                subject: String::new(),
                launch: None,
            },
        };
        if let Some(ports) = self.ports.get(..order.ports) {
            prepared.ports = ports.iter().map(|port| port.clone().relative_to(&self.folder)).collect();
            let cables = Vec::from_iter(prepared.ports.iter().map(cable)).join(" and ");
            prepared.subject = format!("`{}`, cabled to {cables},", self.name);
        }
        Ok(prepared)
    }
}

fn cable(port: &DeviceSpec) -> String {
    match port {
        DeviceSpec::Kernel(spec) => format!("the interface {}", spec.interface),
        DeviceSpec::Memif(spec) => format!("memif:{},id={}", spec.socket, spec.id),
        DeviceSpec::Vhost(spec) => format!("vhost:{}", spec.socket.display()),
        DeviceSpec::Pcap(_) => "a capture file".into(),
        DeviceSpec::Xdp(spec) => format!("xdp:{}", spec.interface),
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use super::*;
    use crate::job::Job;

    #[test]
    fn a_cabled_device_that_does_not_connect_is_named_with_its_sockets() {
        let ports = ["memif:a.sock", "memif:/b.sock,id=1"].map(|port| port.parse().unwrap());
        let device = described("wire", None, None, ports.into(), None, "/lab".into());
        let order = Order { job: &Job::Patch, ports: 2, workers: &[1], spare_cpu: 0, longest_frame: 64 };
        let mut running = device.prepare(&order).unwrap().start(Duration::ZERO, Arc::default()).unwrap();
        assert_eq!(
            running.wait_to("connect", || Ok(None::<()>)).unwrap_err(),
            "`wire`, cabled to memif:/lab/a.sock,id=0 and memif:/b.sock,id=1, did not connect within 0ns"
        );
    }
}
