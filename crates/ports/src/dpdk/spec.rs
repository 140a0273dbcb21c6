use std::{fs, ops::RangeInclusive, path::PathBuf, str::FromStr};

use penstock_packet::Mac;
use penstock_runtime::{BATCH, BUFFER_LEN};

use crate::{DeviceSpec, SpecError, spec::options};

const OWN_OPTIONS: [&str; 4] = ["mac", "mtu", "queues", "ring"];
/// Drivers keep a name in 32 bytes.
const LONGEST_NAME: usize = 31;
/// Drivers that would hand a peer DPDK's own memory, where the frames are not, and what to use instead.
const UNFIT: [(&str, &str); 3] =
    [("net_af_xdp", "xdp:"), ("net_virtio_user", "memif: or tap:"), ("virtio_user", "memif: or tap:")];

/// A device that one of DPDK's drivers runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// A PCI address in full, or a virtual device's name.
    pub device: String,
    /// The options that are the driver's, as written.
    pub arguments: Vec<String>,
    /// Queues each way.
    pub queues: usize,
    /// The descriptors to ask for in each ring.
    pub ring: u16,
    /// The longest packet that it is set up for.
    pub mtu: u16,
    /// The address to give it.
    pub mac: Option<Mac>,
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let mut parts = text.split(',').map(str::trim);
        let device = device(parts.next().unwrap_or_default())?;
        let (own, arguments): (Vec<_>, Vec<_>) = parts
            .filter(|part| !part.is_empty())
            .partition(|part| OWN_OPTIONS.contains(&part.split('=').next().unwrap_or_default().trim()));
        arguments.iter().try_for_each(|argument| check_argument(&device, argument))?;
        let arguments = arguments.into_iter().map(Into::into).collect();
        let mut spec = Self {
            device,
            arguments,
            queues: 1,
            ring: Self::DEFAULT_RING,
            mtu: Self::DEFAULT_MTU,
            mac: None,
        };
        for (key, value) in options(&own.join(","), &OWN_OPTIONS)? {
            let wrong = |hint: &str| SpecError::new(format!("`{key}` cannot be `{value}`"), hint);
            let number = |range: RangeInclusive<u16>| {
                let hint = format!("use a number from {} to {}", range.start(), range.end());
                value.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| wrong(&hint))
            };
            match key {
                "queues" => spec.queues = number(1..=64)?.into(),
                "mtu" => spec.mtu = number(68..=16_000)?,
                "ring" => {
                    let ring = number(64..=8192).ok().filter(|ring| ring.is_power_of_two());
                    spec.ring = ring.ok_or_else(|| wrong("use a power of two from 64 to 8192"))?;
                }
                _ => {
                    let mac = value.parse().ok().filter(|mac: &Mac| mac.is_station());
                    spec.mac =
                        Some(mac.ok_or_else(|| wrong("use a unicast address, as in 02:00:00:00:00:01"))?);
                }
            }
        }
        Ok(spec)
    }
}

fn device(name: &str) -> Result<String, SpecError> {
    if let Some((driver, instead)) = UNFIT.iter().find(|(driver, _)| name.starts_with(driver)) {
        let message = format!("DPDK's {driver} cannot use penstock's buffers");
        return Err(SpecError::new(message, format!("use {instead}")));
    }
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_virtual = is_word && name.starts_with("net_") && name.len() <= LONGEST_NAME;
    pci_address(name).or(is_virtual.then(|| name.into())).ok_or_else(|| {
        let hint = "begin with a PCI address or a virtual device, as in dpdk:0000:3b:00.0 or dpdk:net_null0";
        SpecError::new(format!("`{name}` cannot be the name of a DPDK device"), hint)
    })
}

/// As Linux writes it.
fn pci_address(text: &str) -> Option<String> {
    let (rest, function) = text.split_once('.')?;
    let (rest, slot) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    let hex = |digits, most| u32::from_str_radix(digits, 16).ok().filter(|&number| number <= most);
    let [domain, bus, slot, function] =
        [hex(domain, u32::MAX)?, hex(bus, 255)?, hex(slot, 31)?, hex(function, 7)?];
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
}

fn check_argument(device: &str, argument: &str) -> Result<(), SpecError> {
    let size = argument.strip_prefix("size=").filter(|_| device.starts_with("net_null"));
    if argument.contains(char::is_control) {
        Err(SpecError::new(format!("{argument:?} holds a control character"), "remove it"))
    } else if size.is_some_and(|size| !size.parse().is_ok_and(|size: usize| size <= BUFFER_LEN)) {
        // The driver would write past the buffer.
        Err(SpecError::new(format!("net_null cannot have {argument}"), format!("use up to {BUFFER_LEN}")))
    } else {
        Ok(())
    }
}

impl Spec {
    pub(crate) const DEFAULT_RING: u16 = 1024;
    pub(crate) const DEFAULT_MTU: u16 = 1500;

    pub(crate) fn is_pci(&self) -> bool {
        self.device.contains(':')
    }

    /// Where Linux describes it, if it is on the PCI bus.
    pub(crate) fn sysfs(&self) -> PathBuf {
        ["/sys/bus/pci/devices", &self.device].iter().collect()
    }

    pub(crate) fn numa_node(&self) -> Option<usize> {
        fs::read_to_string(self.sysfs().join("numa_node")).ok()?.trim().parse().ok()
    }

    /// The device and its driver's arguments, as DPDK reads them.
    pub(crate) fn for_driver(&self) -> String {
        self.arguments.iter().fold(self.device.clone(), |all, argument| format!("{all},{argument}"))
    }

    /// Both rings, and as much again as a driver stages or rounds up.
    pub(crate) fn buffers_per_queue(&self) -> usize {
        2 * usize::from(self.ring) + BATCH
    }

    pub(crate) fn check_after(&self, earlier: &[&DeviceSpec]) -> Result<(), SpecError> {
        if earlier.iter().any(|other| matches!(other, DeviceSpec::Dpdk(other) if other.device == self.device))
        {
            return Err(SpecError::new(format!("another port has {}", self.device), "keep one"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_parted_from_the_drivers_and_mistakes_named() {
        let spec: Spec = "3B:0.1, queues=4,rx_low_latency=1,ring=512,list=[0,1]".parse().unwrap();
        assert_eq!(
            (&*spec.for_driver(), spec.queues, spec.ring),
            ("0000:3b:00.1,rx_low_latency=1,list=[0,1]", 4, 512)
        );
        let [short, long] = ["dpdk:3b:00.1", "dpdk:0000:3b:00.1,queues=2"].map(|text| text.parse().unwrap());
        assert_eq!(crate::check_together(&[&short, &long]).unwrap_err().0, 1);
        for (text, wanted) in [
            ("eth0", "`eth0` cannot be the name of a DPDK device; begin with"),
            ("0000:3b:20.0", "`0000:3b:20.0` cannot be the name"),
            ("net_af_xdp0,iface=a", "DPDK's net_af_xdp cannot use penstock's buffers; use xdp:"),
            ("net_null0,queues=0", "`queues` cannot be `0`; use a number from 1 to 64"),
            ("net_null0,ring=1000", "`ring` cannot be `1000`; use a power of two"),
            ("net_null0,mtu", "`mtu` has no value"),
            ("net_null0,mac=ff:ff:ff:ff:ff:ff", "`mac` cannot be `ff:ff:ff:ff:ff:ff`; use a unicast"),
            ("net_null0,size=2049", "net_null cannot have size=2049"),
            ("net_null0,a=\0", "\"a=\\0\" holds a control character"),
        ] {
            let error = text.parse::<Spec>().unwrap_err().to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
    }
}
