use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use penstock_runtime::{Clock, memory::Pages};

use crate::{PortStats, Stats, WorkerStats, meters::WorkerMeters};

/// Reads and stops a data plane from any thread.
#[derive(Clone)]
pub struct Handle {
    pub(super) stop: Arc<AtomicBool>,
    pub(super) port_names: Arc<[String]>,
    pub(super) workers: Arc<[WorkerMeters]>,
    pub(super) pages: Pages,
}

impl Handle {
    /// The counters now.
    pub fn stats(&self) -> Stats {
        let total = |read: &dyn Fn(&WorkerMeters) -> u64| self.workers.iter().map(read).sum::<u64>();
        let port = |n: usize| PortStats {
            rx_packets: total(&|worker| worker.ports[n].rx_packets.get()),
            rx_bytes: total(&|worker| worker.ports[n].rx_bytes.get()),
            tx_packets: total(&|worker| worker.ports[n].tx_packets.get()),
            tx_bytes: total(&|worker| worker.ports[n].tx_bytes.get()),
            up: total(&|worker| worker.ports[n].is_up.get()) > 0,
        };
        let mut drops = BTreeMap::new();
        for (reason, count) in self.workers.iter().flat_map(|worker| worker.drops.iter()) {
            *drops.entry(reason.to_owned()).or_default() += count;
        }
        Stats {
            ports: self.port_names.iter().enumerate().map(|(n, name)| (name.clone(), port(n))).collect(),
            drops,
            created: total(&|worker| worker.balance.created.get()),
            consumed: total(&|worker| worker.balance.consumed.get()),
            workers: self.workers.iter().map(|worker| self.worker_stats(worker)).collect(),
            cycles_per_second: Clock::system().cycles_per_second(),
            pages: self.pages,
        }
    }

    fn worker_stats(&self, worker: &WorkerMeters) -> WorkerStats {
        let names = &self.port_names;
        let receives =
            worker.polled.iter().map(|&n| worker.ports[n].receive.read(&format!("receive {}", names[n])));
        let stages = worker.stages.iter().map(|(name, meter)| meter.read(name));
        let sends =
            worker.ports.iter().zip(names.iter()).map(|(port, name)| port.send.read(&format!("send {name}")));
        WorkerStats { cpu: worker.cpu, stages: receives.chain(stages).chain(sends).collect() }
    }

    /// Has the workers finish.
    pub fn stop(&self) {
        self.stop.store(true, Relaxed);
    }
}
