//! Which CPUs, buffers and queues each worker gets.

use std::{any::Any, sync::Arc};

use penstock_host::{CpuList, Topology, confine_thread, current_cpu};
use penstock_ports::Device;
use penstock_runtime::{BATCH, Buffers, LONGEST_CHAIN, Pool, PoolPart};

use super::failed;
use crate::{
    Error, PortSettings, Settings,
    worker::{Alarm, Handoff, Queue},
};

pub fn choose_cpus(
    settings: &Settings,
    only_files: bool,
    topology: &Topology,
    allowed: &CpuList,
) -> Vec<usize> {
    let mut cpus: Vec<usize> = match settings.workers.as_ref().filter(|cpus| !cpus.is_empty()) {
        Some(cpus) => cpus.iter().collect(),
        // Many such runs may go on at once, and should not all pick the same CPU.
        None if only_files => vec![current_cpu()],
        None => topology.best_cores(allowed).into_iter().take(1).collect(),
    };
    if cpus.len() > 1 && (only_files || settings.ports.iter().any(|port| port.device.is_recording())) {
        tracing::info!("using one worker, which keeps recorded packets in order");
        cpus.truncate(1);
    }
    cpus
}

/// Runs `work` on `cpu`, so that the memory it first touches comes from that CPU's node.
pub fn on_cpu<T: Send>(cpu: usize, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let pinned = || confine_thread(&[cpu].into_iter().collect()).map(|()| work());
    let outcome = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, pinned)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    outcome.map_err(failed("start a thread"))
}

/// A pool with a part on each of the workers' `nodes`, and the part for each worker.
pub fn make_pool(settings: &Settings, nodes: &[Option<usize>]) -> Result<(Arc<Pool>, Vec<usize>), Error> {
    let flood_copies =
        settings.bridges.iter().map(|bridge| bridge.ports.len().min(64) * BATCH).max().unwrap_or(0);
    // A batch of large segments, and as many again that are being flooded or handed over.
    let large_segments = if settings.has_offloads() { 2 * BATCH * LONGEST_CHAIN } else { 0 };
    let per_worker = Buffers::MOST_CACHED + 8 * BATCH + flood_copies + large_segments;
    let handoffs = if nodes.len() > 1 { settings.ports.len().min(64) * Handoff::CAPACITY } else { 0 };
    let mut needs = vec![per_worker + handoffs / nodes.len(); nodes.len()];
    let queues = settings.ports.iter().flat_map(|port| (0..port.device.queues()).map(|_| &port.device));
    queues.enumerate().for_each(|(n, device)| needs[worker_of(n, nodes.len())] += device.buffers_per_queue());

    let (mut parts, mut worker_parts) = (Vec::<PoolPart>::new(), Vec::new());
    for (&node, buffers) in nodes.iter().zip(needs) {
        let part = parts.iter().position(|part| part.node == node).unwrap_or_else(|| {
            parts.push(PoolPart { node, buffers: 0 });
            parts.len() - 1
        });
        parts[part].buffers += buffers;
        worker_parts.push(part);
    }
    Ok((Pool::new(&parts).map_err(failed("make the packet buffers"))?, worker_parts))
}

/// The worker that polls the `n`th of all ports' queues.
fn worker_of(n: usize, workers: usize) -> usize {
    n % workers
}

pub struct Shares {
    /// For each worker.
    pub queues: Vec<Vec<Queue>>,
    pub handoffs: Arc<[Handoff]>,
    pub keepers: Vec<Box<dyn Any + Send>>,
}

/// Deals the queues out to the workers that `alarms` belong to.
pub fn share_out(ports: &[PortSettings], devices: Vec<Device>, alarms: &[Arc<Alarm>]) -> Shares {
    let mut queues: Vec<Vec<Queue>> = alarms.iter().map(|_| Vec::new()).collect();
    let (mut handoffs, mut keepers, mut dealt) = (Vec::new(), Vec::new(), 0);
    for (number, device) in devices.into_iter().enumerate() {
        if alarms.len() > 1 {
            handoffs.push(Handoff::new(Arc::clone(&alarms[worker_of(dealt, alarms.len())])));
        }
        for (n, port) in device.queues.into_iter().enumerate() {
            queues[worker_of(dealt, alarms.len())].push(Queue::new(port, n, number, &ports[number].name));
            dealt += 1;
        }
        keepers.push(device.keeper);
    }
    Shares { queues, handoffs: handoffs.into(), keepers }
}
