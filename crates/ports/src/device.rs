use std::{any::Any, sync::Arc};

use penstock_packet::flow::FlowRule;
use penstock_runtime::Pool;

use crate::{DeviceSpec, Port, PortError, check_together, dpdk, kernel, memif, pcap, shared, vhost, xdp};

/// An open device.
pub struct Device {
    /// Its queues, to hand to the threads that will poll them.
    pub queues: Vec<Box<dyn Port>>,
    /// What keeps it connected. Dropping this hangs up at once, whoever has the queues, and frees its
    /// socket or interface. The queues must still be closed.
    pub keeper: Box<dyn Any + Send>,
    /// The way to give its driver flow rules, if it may take any.
    pub flow_offload: Option<Box<dyn FlowOffload>>,
}

/// A driver that can match flow rules itself.
pub trait FlowOffload: Send {
    /// Puts `rules` in the place of the last ones, while the queues are polled. The first that
    /// matches decides. A driver that cannot take them all keeps none, old or new, and says why,
    /// so that software does the work.
    fn replace(&mut self, rules: &[FlowRule]) -> Result<(), String>;
}

/// Opens every one of the named `devices`, or none. Links come up later, by themselves. Devices
/// that are open already are not disturbed, and a memif server may share its socket with those.
pub fn open_all(devices: &[(&str, &DeviceSpec)], pool: &Arc<Pool>) -> Result<Vec<Device>, PortError> {
    let specs: Vec<_> = devices.iter().map(|(_, spec)| *spec).collect();
    check_together(&specs)
        .map_err(|(index, error)| PortError::BadInput(format!("{}: {error}", devices[index].0)))?;
    for (name, spec) in devices {
        spec.check_secret().map_err(|error| PortError::BadInput(format!("{name}: {error}")))?;
    }
    let (mut memifs, mut pcaps, mut vhosts) = (Vec::new(), Vec::new(), Vec::new());
    let (mut interfaces, mut shareds) = (Vec::new(), Vec::new());
    let (mut xdps, mut dpdks) = (Vec::new(), Vec::new());
    for &(name, spec) in devices {
        match spec {
            DeviceSpec::Dpdk(spec) => dpdks.push((name, spec)),
            DeviceSpec::Kernel(spec) => interfaces.push((name, spec)),
            DeviceSpec::Memif(spec) => memifs.push((name, spec)),
            DeviceSpec::Pcap(spec) => pcaps.push((name, spec)),
            DeviceSpec::Shared(spec) => shareds.push((name, spec)),
            DeviceSpec::Vhost(spec) => vhosts.push((name, spec)),
            DeviceSpec::Xdp(spec) => xdps.push((name, spec)),
        }
    }
    // No peer is disturbed while an input may still fail, and no output is emptied while anything may.
    let inputs = pcap::Inputs::open(&pcaps)?;
    let interfaces = interfaces.into_iter().map(|(name, spec)| kernel::open(name, spec));
    let mut interfaces = interfaces.collect::<Result<Vec<_>, _>>()?.into_iter();
    let xdps: Result<Vec<_>, _> = xdps.iter().map(|(name, spec)| xdp::open(name, spec, pool)).collect();
    let mut xdps = xdps?.into_iter();
    let mut dpdks = dpdk::open_all(&dpdks, pool)?.into_iter();
    let mut memifs = memif::open_all(&memifs, pool)?.into_iter();
    let mut vhosts = vhost::open_all(&vhosts)?.into_iter();
    let shareds = shareds.iter().map(|(name, spec)| shared::open(name, spec, pool));
    let mut shareds = shareds.collect::<Result<Vec<_>, _>>()?.into_iter();
    let mut pcaps = inputs.open_outputs()?.into_iter();
    let in_order = specs.iter().filter_map(|spec| match spec {
        DeviceSpec::Dpdk(_) => dpdks.next(),
        DeviceSpec::Kernel(_) => interfaces.next(),
        DeviceSpec::Memif(_) => memifs.next(),
        DeviceSpec::Pcap(_) => pcaps.next(),
        DeviceSpec::Shared(_) => shareds.next(),
        DeviceSpec::Vhost(_) => vhosts.next(),
        DeviceSpec::Xdp(_) => xdps.next(),
    });
    Ok(in_order.collect())
}
