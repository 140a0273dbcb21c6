use std::{path::Path, str::FromStr};

use penstock_packet::Mac;

use crate::{dpdk, kernel, memif, pcap, shared, suggest, vhost, xdp};

/// A device, as a string such as `memif:/run/a.sock,id=0` names it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum DeviceSpec {
    Dpdk(dpdk::Spec),
    Kernel(kernel::Spec),
    Memif(memif::Spec),
    Pcap(pcap::Spec),
    Shared(shared::Spec),
    Vhost(vhost::Spec),
    Xdp(xdp::Spec),
}

/// A mistake in a device string.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {hint}")]
pub struct SpecError {
    /// What is wrong.
    pub message: String,
    /// How to mend it.
    pub hint: String,
}

impl SpecError {
    pub(crate) fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }

    fn unknown(what: &str, name: &str, known: &[&str]) -> Self {
        Self::new(format!("unknown {what} `{name}`"), suggest(name, known))
    }
}

impl FromStr for DeviceSpec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let Some((kind, rest)) = text.trim().split_once(':') else {
            let hint = "write one such as memif:/run/a.sock,role=server or pcap:rx=in.pcap,tx=out.pcap";
            return Err(SpecError::new(format!("`{text}` is not a device"), hint));
        };
        match kind {
            "memif" => rest.parse().map(Self::Memif),
            "packet" => kernel::Spec::parse(kernel::Kind::Packet, rest).map(Self::Kernel),
            "tap" => kernel::Spec::parse(kernel::Kind::Tap, rest).map(Self::Kernel),
            "pcap" => rest.parse().map(Self::Pcap),
            "dpdk" => rest.parse().map(Self::Dpdk),
            "xdp" => rest.parse().map(Self::Xdp),
            "vhost" => rest.parse().map(Self::Vhost),
            "shared" => rest.parse().map(Self::Shared),
            _ => Err(SpecError::unknown(
                "kind of device",
                kind,
                &["memif", "packet", "tap", "pcap", "vhost", "xdp", "dpdk", "shared"],
            )),
        }
    }
}

impl DeviceSpec {
    /// The same device, with relative paths taken from `folder`.
    #[must_use]
    pub fn relative_to(self, folder: &Path) -> Self {
        match self {
            Self::Dpdk(_) | Self::Kernel(_) | Self::Xdp(_) => self,
            Self::Memif(spec) => Self::Memif(spec.relative_to(folder)),
            Self::Pcap(spec) => Self::Pcap(spec.relative_to(folder)),
            Self::Shared(spec) => Self::Shared(spec.relative_to(folder)),
            Self::Vhost(spec) => Self::Vhost(spec.relative_to(folder)),
        }
    }

    /// The same device, with `secret=(kept)` filled in if `running` is the same end of the same link.
    #[must_use]
    pub fn keeping_secret_of(self, running: &Self) -> Self {
        match (self, running) {
            (Self::Memif(spec), Self::Memif(running)) => Self::Memif(spec.keeping_secret_of(running)),
            (spec, _) => spec,
        }
    }

    /// Fails if it still has `secret=(kept)`, with which it cannot open.
    pub fn check_secret(&self) -> Result<(), SpecError> {
        if matches!(self, Self::Memif(spec) if spec.secret.is_kept()) {
            let message = "there is no running secret for `secret=(kept)` to keep";
            return Err(SpecError::new(message, "write the secret itself"));
        }
        Ok(())
    }

    /// The NUMA node of its NIC, if it has one and Linux knows.
    pub fn numa_node(&self) -> Option<usize> {
        match self {
            Self::Kernel(spec) if spec.kind == kernel::Kind::Packet => kernel::numa_node(&spec.interface),
            Self::Dpdk(spec) => spec.numa_node(),
            Self::Xdp(spec) => kernel::numa_node(&spec.interface),
            _ => None,
        }
    }

    /// Whether the kernel or the NIC fills its queues by a hash of each flow.
    pub fn spreads_flows(&self) -> bool {
        matches!(self, Self::Kernel(_) | Self::Xdp(_)) || matches!(self, Self::Dpdk(spec) if spec.is_pci())
    }

    /// How many [`Port`](crate::Port)s it opens as.
    pub fn queues(&self) -> usize {
        match self {
            Self::Dpdk(spec) => spec.queues,
            Self::Kernel(spec) => spec.queues,
            Self::Memif(spec) => spec.queues,
            Self::Pcap(_) => 1,
            Self::Shared(spec) => spec.queues,
            Self::Vhost(spec) => spec.queues,
            Self::Xdp(spec) => spec.queues,
        }
    }

    /// The most pool buffers that each of its queues holds.
    pub fn buffers_per_queue(&self) -> usize {
        match self {
            Self::Dpdk(spec) => spec.buffers_per_queue(),
            Self::Memif(spec) => spec.buffers_per_queue(),
            Self::Kernel(_) | Self::Pcap(_) | Self::Vhost(_) => 0,
            Self::Shared(spec) => spec.buffers_per_queue(),
            Self::Xdp(_) => xdp::Spec::BUFFERS_PER_QUEUE,
        }
    }

    /// The MAC address that it has for a port to use, and its MTU, as far as those can be told now.
    /// It is not opened, and need not exist.
    pub fn own_mac_and_mtu(&self) -> (Option<Mac>, Option<u16>) {
        let (name, is_ours) = match self {
            // A TAP's address is that of Linux, at the other end of the link.
            Self::Kernel(spec) => (&spec.interface, spec.kind == kernel::Kind::Packet),
            Self::Xdp(spec) => (&spec.interface, true),
            Self::Dpdk(spec) => return (spec.mac, Some(spec.mtu)),
            _ => return (None, None),
        };
        let Ok(Some(found)) = kernel::Interface::named(name) else { return (None, None) };
        (found.mac.filter(|mac| is_ours && mac.is_station()), Some(found.mtu.try_into().unwrap_or(u16::MAX)))
    }

    /// Whether what it receives may have an [`Offload`](penstock_runtime::Offload).
    pub fn gives_offloads(&self) -> bool {
        !matches!(self, Self::Dpdk(_) | Self::Memif(_) | Self::Pcap(_) | Self::Shared(_))
    }

    /// Whether what it receives was recorded earlier.
    pub fn is_recording(&self) -> bool {
        matches!(self, Self::Pcap(spec) if spec.rx.is_some())
    }

    /// Whether a frame could ever arrive on it.
    pub fn can_receive(&self) -> bool {
        !self.is_file() || self.is_recording()
    }

    /// Whether it writes to this process's standard output, which nothing else may then use.
    pub fn takes_stdout(&self) -> bool {
        matches!(self, Self::Pcap(spec) if spec.takes_stdout())
    }

    /// Whether it is made of files and has no peer.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::Pcap(_))
    }
}

/// Finds what can be told, without opening them, to keep `devices` from opening or from working
/// together. An error comes with the index of the device at fault.
pub fn check_together(devices: &[&DeviceSpec]) -> Result<(), (usize, SpecError)> {
    let (mut memifs, mut pcaps, mut vhosts) = (Vec::new(), Vec::new(), Vec::new());
    let (mut interfaces, mut shareds) = (Vec::new(), Vec::new());
    for (index, device) in devices.iter().enumerate() {
        match device {
            DeviceSpec::Dpdk(spec) => spec.check_after(&devices[..index]).map_err(|error| (index, error))?,
            DeviceSpec::Kernel(spec) => interfaces.push((index, spec)),
            DeviceSpec::Memif(spec) => memifs.push((index, spec)),
            DeviceSpec::Pcap(spec) => pcaps.push((index, spec)),
            DeviceSpec::Shared(spec) => shareds.push((index, spec)),
            DeviceSpec::Vhost(spec) => vhosts.push((index, spec)),
            DeviceSpec::Xdp(spec) => xdp::check_alone(spec, devices).map_err(|error| (index, error))?,
        }
    }
    kernel::check_together(&interfaces)?;
    memif::check_together(&memifs)?;
    shared::check_together(&shareds)?;
    vhost::check_together(&vhosts)?;
    pcap::check_together(&pcaps)
}

/// Splits `key=value,key=value`, where each key is among `known` and comes once.
pub(crate) fn options<'a>(text: &'a str, known: &[&str]) -> Result<Vec<(&'a str, &'a str)>, SpecError> {
    let mut found: Vec<(&str, &str)> = Vec::new();
    for option in text.split(',').map(str::trim).filter(|option| !option.is_empty()) {
        let (key, value) = option.split_once('=').unwrap_or((option, ""));
        let (key, value) = (key.trim(), value.trim());
        if !known.contains(&key) {
            return Err(SpecError::unknown("device option", key, known));
        } else if value.is_empty() {
            return Err(SpecError::new(format!("`{key}` has no value"), format!("write {key}=VALUE")));
        } else if found.iter().any(|(earlier, _)| *earlier == key) {
            return Err(SpecError::new(format!("`{key}` is given twice"), "keep one"));
        }
        found.push((key, value));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_come_with_a_hint() {
        for (text, wanted) in [
            ("eth0", "`eth0` is not a device; write one such as"),
            ("memfi:/a", "unknown kind of device `memfi`; did you mean `memif`?"),
            ("floppy:a", "unknown kind of device `floppy`; use one of memif, packet"),
            ("memif:/a,zero-copy=true", "unknown device option `zero-copy`; did you mean `zero_copy`?"),
            ("memif:/a,role=master", "`role` cannot be `master`; write role=server"),
            ("memif:/a,role=slave", "`role` cannot be `slave`; write role=client"),
            ("memif:/a,id", "`id` has no value; write id=VALUE"),
            ("memif:/a,id=1,id=2", "`id` is given twice; keep one"),
        ] {
            let error = text.parse::<DeviceSpec>().unwrap_err().to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
    }
}
