//! Starting, watching and ending a data plane.

mod handle;
mod placement;

use std::{any::Any, sync::Arc, thread::JoinHandle};

pub use handle::Handle;
use penstock_host::{CpuList, Topology, allowed_cpus, confine_thread};
use penstock_ports::open_all;
use penstock_runtime::{Clock, Context, Pool, cpu::Isa, spawn_pinned};
use placement::{Shares, choose_cpus, make_pool, on_cpu, share_out};

use crate::{
    Error, Settings, Stats,
    features::Features,
    meters::{PortMeters, WorkerMeters},
    worker::{Alarm, Ports, StopAll, Worker},
};

/// A worker after its loop, with the reason that it ended.
type Ended = (Worker, Result<(), Error>);

/// A running data plane. Dropping it stops it.
pub struct Dataplane {
    handle: Handle,
    threads: Vec<JoinHandle<Option<Ended>>>,
    /// What keeps the devices connected.
    keepers: Vec<Box<dyn Any + Send>>,
    pool: Arc<Pool>,
}

fn failed(what: &str) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::Failed(format!("cannot {what}: {error}"))
}

impl Dataplane {
    /// Builds the tables, opens the devices and starts the workers. When it returns, all of
    /// `settings` is in force. The calling thread, and any that it starts later, keep off the
    /// workers' CPUs if there are others.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let only_files = settings.ports.iter().all(|port| port.device.is_file());
        let (topology, allowed) = (Topology::local(), allowed_cpus().map_err(failed("list the CPUs"))?);
        let cpus = choose_cpus(&settings, only_files, &topology, &allowed);
        let features = on_cpu(cpus[0], || Features::new(&settings))?.map_err(failed("build the tables"))?;
        let spare = allowed.without(&cpus.iter().copied().collect());
        if !spare.is_empty() {
            confine_thread(&spare).map_err(failed("leave the workers' CPUs"))?;
        }

        let nodes: Vec<_> = cpus.iter().map(|&cpu| topology.node(cpu)).collect();
        let (pool, parts) = make_pool(&settings, &nodes)?;
        let named: Vec<_> = settings.ports.iter().map(|port| (port.name.as_str(), &port.device)).collect();
        let alarms = cpus.iter().map(|_| Alarm::new().map(Arc::new)).collect::<Result<Vec<_>, _>>();
        let alarms = alarms.map_err(failed("make an eventfd"))?;
        let Shares { queues, handoffs, keepers } =
            share_out(&settings.ports, open_all(&named, &pool)?, &alarms);

        let (mut workers, mut meters) = (Vec::new(), Vec::new());
        for ((queues, &cpu), part) in queues.into_iter().zip(&cpus).zip(parts) {
            let (context, graph) = (Context::new(pool.buffers(part)), features.graph(Isa::best()));
            let ports: Arc<[PortMeters]> = named.iter().map(|_| PortMeters::default()).collect();
            let (mut polled, (stages, balance)) =
                (queues.iter().map(|queue| queue.number).collect::<Vec<_>>(), graph.meters());
            polled.dedup();
            let offloads = settings.has_offloads().then(|| Arc::clone(&balance));
            meters.push(WorkerMeters {
                cpu,
                polled,
                ports: Arc::clone(&ports),
                stages,
                balance,
                drops: context.drops.counts(),
            });
            workers.push(Worker::new(
                context,
                graph,
                Ports::new(queues, Arc::clone(&handoffs), ports, offloads),
            ));
        }
        let port_names = settings.ports.iter().map(|port| port.name.clone()).collect();
        let handle =
            Handle { stop: Arc::default(), port_names, workers: meters.into(), pages: pool.memory().pages() };
        let mut dataplane = Self { handle, threads: Vec::new(), keepers, pool };

        // The first use of the clock takes a moment, which no packet should wait for.
        Clock::system();
        for ((mut worker, &cpu), alarm) in workers.into_iter().zip(&cpus).zip(alarms) {
            let (stop, idle) = (StopAll(Arc::clone(&dataplane.handle.stop)), settings.idle);
            let work = move || {
                let stop = stop;
                let outcome = if only_files {
                    worker.run_files(&stop.0)
                } else {
                    worker.run_live(idle, &alarm, &stop.0)
                };
                (worker, outcome)
            };
            dataplane
                .threads
                .push(spawn_pinned(format!("worker-{cpu}"), cpu, work).map_err(failed("start a worker"))?);
        }
        let (cpus, buffers) = (cpus.into_iter().collect::<CpuList>(), dataplane.pool.capacity());
        tracing::info!(
            "workers on CPU {cpus} ({}), {buffers} buffers on {}",
            Isa::best().name(),
            dataplane.handle.pages
        );
        Ok(dataplane)
    }

    /// A handle on it.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits until it is stopped, fails, or has only files and is past their last packet. Then
    /// closes the devices. The counters are final whatever the outcome.
    pub fn wait(mut self) -> (Stats, Result<(), Error>) {
        let outcome = self.finish();
        let leaked = self.pool.outstanding();
        let leak =
            Error::Failed(format!("{leaked} buffers were never given back, which is a fault in penstock"));
        (self.handle.stats(), outcome.and(if leaked == 0 { Ok(()) } else { Err(leak) }))
    }

    fn finish(&mut self) -> Result<(), Error> {
        // All must have ended before any finishes, or packets could still be handed to it.
        let ended: Vec<_> = self.threads.drain(..).map(|thread| thread.join().ok().flatten()).collect();
        let finish = |ended: Option<Ended>| {
            let (worker, outcome) = ended.ok_or(Error::Failed("a worker died".into()))?;
            outcome.and(worker.finish())
        };
        let outcome = ended.into_iter().map(finish).fold(Ok(()), Result::and);
        self.keepers.clear();
        outcome
    }
}

impl Drop for Dataplane {
    fn drop(&mut self) {
        self.handle.stop();
        let _ = self.finish();
    }
}
