//! Opening devices through DPDK. Its drivers receive into the pool and send from it, with no copy.

#![allow(unsafe_code)]

mod dma;
mod eal;
mod ffi;
mod flow;
mod lane;
mod lending;
mod log;
mod mbufs;
mod nic;
mod pci;
mod queue;
mod receive;
mod send;

use std::{os::fd::AsFd, sync::Arc, time::Duration};

use eal::{Eal, Mode};
use lane::Lane;
use nic::Nic;
use pci::Reach;
use penstock_runtime::{Pool, wait_readable};
use queue::Shared;

use super::Spec;
use crate::{Device, PortError, seat::Seat, threads::Threads};

/// How often a device is asked for its link and its losses.
const PERIOD: Duration = Duration::from_millis(100);

pub(crate) fn open_all(devices: &[(&str, &Spec)], pool: &Arc<Pool>) -> Result<Vec<Device>, PortError> {
    let size = pool.memory().mapping().size();
    let reaches =
        devices.iter().map(|(name, spec)| pci::examine(spec, size).map_err(|error| error.of_port(name)));
    let reaches = reaches.collect::<Result<Vec<_>, _>>()?;
    let mode = Mode {
        has_pci: devices.iter().any(|(_, spec)| spec.is_pci()),
        is_physical: reaches.contains(&Reach::Physical),
    };
    // The most demanding port is the one to blame if DPDK cannot start.
    let neediest = devices
        .iter()
        .zip(&reaches)
        .rev()
        .max_by_key(|((_, spec), reach)| (**reach == Reach::Physical, spec.is_pci()));
    let Some(((name, _), _)) = neediest else { return Ok(Vec::new()) };
    let mbufs = Eal::lock().mbufs(mode, pool).map_err(|error| PortError::Failed(error).of_port(name))?;
    let opened = devices.iter().zip(reaches).map(|((name, spec), reach)| {
        let shared = log::quoting(|| {
            let mut nic = Nic::probe(spec, &mbufs)?;
            nic.start(name, spec, reach)?;
            share(nic, spec)
        });
        shared
            .map_err(PortError::Failed)
            .and_then(|shared| keep(name, shared))
            .map_err(|error| error.of_port(name))
    });
    let opened = opened.collect();
    drop(mbufs);
    Eal::lock().tidy();
    opened
}

fn share(nic: Nic, spec: &Spec) -> Result<Arc<Shared>, String> {
    let seats = Seat::row(spec.queues);
    for (queue, seat) in (0..).zip(&seats) {
        seat.replace(Some(Lane::seated(&nic, spec, queue).map_err(|error| error.to_string())?));
    }
    Ok(Shared::new(nic, seats))
}

/// Closes its device when dropped.
struct Watch {
    name: String,
    shared: Arc<Shared>,
    status: ffi::Status,
}

impl Watch {
    fn look(&mut self) {
        let was_up = self.status.is_up;
        self.shared.look(&mut self.status);
        match (was_up, self.status.is_up) {
            (false, true) => tracing::info!("port {}: link up", self.name),
            (true, false) => tracing::warn!("port {}: link down", self.name),
            _ => {}
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shared.close();
    }
}

fn keep(name: &str, shared: Arc<Shared>) -> Result<Device, PortError> {
    let mut watch = Watch { name: name.into(), shared: Arc::clone(&shared), status: ffi::Status::default() };
    watch.look();
    let mut threads = Threads::new("dpdk")?;
    threads.spawn(move |stop| {
        while wait_readable(&[stop.as_fd()], Some(PERIOD)).is_none() {
            watch.look();
        }
    })?;
    Ok(Device {
        queues: shared.queues(),
        keeper: Box::new(threads),
        flow_offload: Some(Box::new(flow::Flows(shared))),
    })
}
