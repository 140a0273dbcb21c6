//! Starting a runtime.

use std::{fmt, sync::Arc};

use penstock_dataplane::Settings;
use penstock_host::{CpuList, Topology, allowed_cpus, usable_cpus};
use penstock_ports::{DeviceSpec, open_all};
use penstock_runtime::{BATCH, Buffers, LONGEST_CHAIN, Pool, PoolPart, isolated_cpus};

use crate::{Error, Port, Runtime, caches::Memory};

/// The cores, memory and devices that a [`Runtime`] is to have. Mistakes show in [`start`](Self::start).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) cores: Cores,
    pub(crate) devices: Vec<String>,
    spare_buffers: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Cores {
    Best(usize),
    Listed(String),
}

impl Default for Builder {
    fn default() -> Self {
        Self { cores: Cores::Best(1), devices: Vec::new(), spare_buffers: Settings::DEFAULT_SPARE_BUFFERS }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Builder")
            .field("cores", &self.cores)
            .field("devices", &Vec::from_iter(self.devices.iter().map(|text| name_of(text))))
            .field("spare_buffers", &self.spare_buffers)
            .finish()
    }
}

impl Builder {
    /// Takes the best `count` CPUs that the process may use, and 1 by default. Those that `penstock isolate`
    /// gave come first, then whole cores. If there are too few, the list starts over, so workers share CPUs.
    pub fn cores(self, count: usize) -> Self {
        Self { cores: Cores::Best(count), ..self }
    }

    /// Takes these CPUs instead, written as Linux does: `2-3,6`.
    pub fn cpus(self, list: impl Into<String>) -> Self {
        Self { cores: Cores::Listed(list.into()), ..self }
    }

    /// Adds a device, named as in a configuration: `xdp:eth1`, `memif:/run/a.sock,role=server`.
    pub fn device(mut self, device: impl Into<String>) -> Self {
        self.devices.push(device.into());
        self
    }

    /// Adds each of `devices`.
    pub fn devices(self, devices: impl IntoIterator<Item = impl Into<String>>) -> Self {
        devices.into_iter().fold(self, Self::device)
    }

    /// The packets that the program may hold, in rings and elsewhere: 8192 by default. The buffers that
    /// devices and workers need come on top.
    pub fn spare_buffers(self, count: usize) -> Self {
        Self { spare_buffers: count, ..self }
    }

    /// Makes the buffers, on huge pages and on the cores' NUMA nodes, and opens all the devices or none.
    ///
    /// There is a port for each queue of each device, in order.
    pub fn start(self) -> Result<(Runtime, Vec<Port>), Error> {
        let topology = Topology::local();
        let (cpus, specs) = (self.cores.choose(&topology)?, parse_devices(&self.devices)?);
        let memory = memory(&topology, &cpus, &specs, self.spare_buffers)?;
        let named = Vec::from_iter(self.devices.iter().map(|text| name_of(text)).zip(&specs));
        let devices = open_all(&named, memory.pool()).map_err(Error::new)?.into_iter().enumerate();
        let ports = |(number, device)| Port::all_of(device, number, &memory, specs[number].gives_offloads());
        let ports = devices.flat_map(ports).collect();
        Ok((Runtime::new(memory, cpus), ports))
    }
}

/// A device's string without its options, which may hold a secret.
pub(crate) fn name_of(device: &str) -> &str {
    device.split(',').next().unwrap_or_default()
}

pub(crate) fn parse_devices(devices: &[String]) -> Result<Vec<DeviceSpec>, Error> {
    let parse =
        |text: &String| text.parse().map_err(|error| Error::new(format!("{}: {error}", name_of(text))));
    devices.iter().map(parse).collect()
}

impl Cores {
    const MOST: usize = 1024;

    pub(crate) fn choose(&self, topology: &Topology) -> Result<Vec<usize>, Error> {
        match self {
            Self::Best(count @ 1..=Self::MOST) => {
                let allowed = allowed_cpus()?;
                let given = isolated_cpus().among(&allowed);
                let mut ranked = [topology.best_cores(&given), topology.best_cores(&allowed)].concat();
                ranked.extend(allowed.iter());
                let mut seen = std::collections::HashSet::new();
                ranked.retain(|&cpu| seen.insert(cpu));
                Ok(ranked.into_iter().cycle().take(*count).collect())
            }
            Self::Best(count) => {
                Err(Error::new(format!("a runtime has 1 to {} cores, not {count}", Self::MOST)))
            }
            Self::Listed(text) => {
                let cpus: CpuList = text.parse().map_err(Error::new)?;
                let usable = usable_cpus().map_or_else(allowed_cpus, Ok)?;
                if cpus.is_empty() || !cpus.without(&usable).is_empty() {
                    return Err(Error::new(format!("cannot run on CPUs `{cpus}`; choose among {usable}")));
                }
                Ok(cpus.iter().collect())
            }
        }
    }
}

/// Any worker may poll any device and hold all the spare packets, so each node has room for that.
fn memory(
    topology: &Topology,
    cpus: &[usize],
    specs: &[DeviceSpec],
    spare: usize,
) -> Result<Arc<Memory>, Error> {
    const PER_THREAD: usize = Buffers::MOST_CACHED + 4 * BATCH;
    let in_devices: usize = specs.iter().map(|spec| spec.queues() * spec.buffers_per_queue()).sum();
    let for_segments =
        if specs.iter().any(DeviceSpec::gives_offloads) { 2 * BATCH * LONGEST_CHAIN } else { 0 };
    // The thread that starts the runtime may have a cache too.
    let shared = spare.saturating_add(in_devices + for_segments + PER_THREAD);
    let mut parts =
        PoolPart::by_node(cpus.iter().map(|&cpu| PoolPart { node: topology.node(cpu), buffers: PER_THREAD }));
    parts.iter_mut().for_each(|part| part.buffers = part.buffers.saturating_add(shared));
    let pool =
        Pool::new(&parts).map_err(|error| Error::new(format!("cannot make the packet buffers: {error}")))?;
    Ok(Memory::new(pool))
}
