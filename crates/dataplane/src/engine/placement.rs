//! Which CPUs, buffers and queues each worker gets.

use std::sync::Arc;

use penstock_host::{CpuList, Topology, allowed_cpus, confine_thread, current_cpu, move_threads};
use penstock_runtime::{BATCH, Buffers, LONGEST_CHAIN, Pool, PoolPart, isolated_cpus};

use super::{
    devices::OpenDevice,
    failed,
    spread::{Poller, Queues, spread},
};
use crate::{
    Error, PortIndex, Settings,
    worker::{Handoff, WorkerThread},
};

/// The CPUs as they were at the start, before any thread was confined.
pub struct Machine {
    topology: Topology,
    allowed: CpuList,
}

impl Machine {
    pub fn local() -> Result<Self, Error> {
        Ok(Self { topology: Topology::local(), allowed: allowed_cpus().map_err(failed("list the CPUs"))? })
    }

    pub fn node(&self, cpu: usize) -> Option<usize> {
        self.topology.node(cpu)
    }

    pub fn choose_cpus(&self, settings: &Settings) -> Vec<usize> {
        let only_files = settings.has_only_files();
        let mut cpus: Vec<usize> = match settings.workers.as_ref().filter(|cpus| !cpus.is_empty()) {
            Some(cpus) => cpus.iter().collect(),
            // Many such runs may go on at once, and should not all pick the same CPU.
            None if only_files => vec![current_cpu()],
            None => self.default_cpus(&isolated_cpus()),
        };
        if cpus.len() > 1 && (only_files || settings.devices().any(|(_, device)| device.is_recording())) {
            tracing::info!("using one worker, which keeps recorded packets in order");
            cpus.truncate(1);
        }
        cpus
    }

    /// Every core that `isolate` has given, or else the best one.
    fn default_cpus(&self, given: &CpuList) -> Vec<usize> {
        match self.topology.best_cores(&given.among(&self.allowed)) {
            cores if cores.is_empty() => {
                self.topology.best_cores(&self.allowed).into_iter().take(1).collect()
            }
            cores => cores,
        }
    }

    /// Gives each queue that has no worker one of those on `cpus`.
    pub fn place_queues(
        &self,
        settings: &Settings,
        devices: &mut [(PortIndex, &mut OpenDevice)],
        cpus: &[usize],
    ) {
        let placed = |(port, device): &(PortIndex, &mut OpenDevice)| Queues {
            count: device.queues.len(),
            workers: device.queues.iter().filter_map(|queue| queue.worker).collect(),
            ..Queues::of(settings, *port, &device.spec)
        };
        let all = self.spread(settings, devices.iter().map(placed).collect(), cpus);
        for ((_, device), queues) in devices.iter_mut().zip(all) {
            device
                .queues
                .iter_mut()
                .zip(queues.workers)
                .for_each(|(queue, worker)| queue.worker = Some(worker));
        }
    }

    fn spread(&self, settings: &Settings, mut devices: Vec<Queues>, cpus: &[usize]) -> Vec<Queues> {
        let poller = |worker: usize| Poller { worker, node: self.node(cpus[worker]) };
        spread(&mut devices, &Vec::from_iter(settings.model.roles(cpus).0.into_iter().map(poller)));
        devices
    }

    /// The CPUs that have none of `workers`, or all if each has one.
    fn spare(&self, workers: &[usize]) -> CpuList {
        let spare = self.allowed.without(&workers.iter().copied().collect());
        if spare.is_empty() { self.allowed.clone() } else { spare }
    }

    /// Moves the calling thread off the CPUs of `workers`, if there are others.
    pub fn keep_off(&self, workers: &[usize]) -> Result<(), Error> {
        confine_thread(&self.spare(workers)).map_err(failed("leave the workers' CPUs"))
    }

    /// Has the threads that kept off the `old` workers' CPUs keep off the `new` ones' instead.
    pub fn make_way(&self, old: &[usize], new: &[usize]) -> Result<(), Error> {
        move_threads(&self.spare(old), &self.spare(new), |name| name.starts_with(WorkerThread::NAME))
            .map_err(failed("move the control threads"))
    }

    /// Runs `work` on the first worker's memory node, if a CPU there has no worker to hold up.
    pub fn beside<T: Send>(&self, workers: &[usize], work: impl FnOnce() -> T + Send) -> Result<T, Error> {
        let spare =
            allowed_cpus().map_err(failed("list the CPUs"))?.without(&workers.iter().copied().collect());
        let near: CpuList = spare.iter().filter(|&cpu| self.node(cpu) == self.node(workers[0])).collect();
        if near.is_empty() { Ok(work()) } else { on_cpus(&near, work) }
    }
}

/// Runs `work` on `cpu`, so that the memory it first touches comes from that CPU's node.
pub fn on_cpu<T: Send>(cpu: usize, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    on_cpus(&[cpu].into_iter().collect(), work)
}

fn on_cpus<T: Send>(cpus: &CpuList, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let pinned = || confine_thread(cpus).map(|()| work());
    let outcome = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, pinned)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    outcome.map_err(failed("start a thread"))
}

/// The packet buffers. Peers and the kernel map them, so they cannot grow.
pub struct Memory {
    pub pool: Arc<Pool>,
}

impl Memory {
    /// For its cache and its batches.
    const PER_WORKER: usize = Buffers::MOST_CACHED + 8 * BATCH;

    /// A pool with a part on each memory node that has workers.
    pub fn new(settings: &Settings, machine: &Machine, cpus: &[usize]) -> Result<Self, Error> {
        let flood_copies =
            settings.bridges.iter().map(|bridge| bridge.ports.len().min(64) * BATCH).max().unwrap_or(0);
        // A batch of large segments, and as many again that are being flooded or handed over.
        let large_segments = if settings.has_offloads() { 2 * BATCH * LONGEST_CHAIN } else { 0 };
        let spare = if settings.has_only_files() { 0 } else { settings.spare_buffers };
        let mut needs = vec![Self::PER_WORKER + flood_copies + large_segments; cpus.len()];
        let devices = settings.devices().map(|(port, spec)| Queues::of(settings, port, spec)).collect();
        let devices = machine.spread(settings, devices, cpus);
        // Packets lie in the buffers of the worker that received them, also while they are in a ring.
        let queues = devices.iter().map(|device| device.count).sum::<usize>().max(1);
        let in_rings = Self::for_handoffs(settings, cpus.len()).div_ceil(queues);
        for ((_, spec), device) in settings.devices().zip(devices) {
            device.workers.iter().for_each(|&worker| needs[worker] += spec.buffers_per_queue() + in_rings);
        }
        needs.iter_mut().for_each(|buffers| *buffers += spare.div_ceil(cpus.len()));

        let needs =
            cpus.iter().zip(needs).map(|(&cpu, buffers)| PoolPart { node: machine.node(cpu), buffers });
        Ok(Self { pool: Pool::new(&PoolPart::by_node(needs)).map_err(failed("make the packet buffers"))? })
    }

    /// For the rings between workers. They are not all full at once, so many count as few.
    fn for_handoffs(settings: &Settings, workers: usize) -> usize {
        let rings = |(port, spec): (PortIndex, _)| {
            1 + if settings.ports[port].steering.may_hand_over(spec, &settings.model) { workers } else { 0 }
        };
        if workers > 1 { settings.devices().map(rings).sum::<usize>().min(64) * Handoff::CAPACITY } else { 0 }
    }

    /// Refuses `settings` if its devices' rings would leave its `workers` short.
    pub fn check(&self, settings: &Settings, workers: usize) -> Result<(), Error> {
        let rings = settings.devices().map(|(_, device)| device.queues() * device.buffers_per_queue());
        let (needed, there) = (
            workers * Self::PER_WORKER + Self::for_handoffs(settings, workers) + rings.sum::<usize>(),
            self.pool.capacity(),
        );
        if needed <= there {
            return Ok(());
        }
        Err(Error::Failed(format!(
            "that needs {needed} packet buffers, and there are {there}; restart with it, and raise \
             `spare_buffers` to leave room for later changes"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_isolated_core_gets_a_worker() {
        let machine = Machine { topology: Topology::under("/nowhere"), allowed: "2-5".parse().unwrap() };
        assert_eq!(machine.default_cpus(&"3-4,9".parse().unwrap()), [3, 4]);
        assert_eq!(
            [CpuList::default(), "9".parse().unwrap()].map(|given| machine.default_cpus(&given)),
            [[2]; 2]
        );
    }
}
