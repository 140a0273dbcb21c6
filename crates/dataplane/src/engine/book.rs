//! Where every counter is kept, from one configuration to the next.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use penstock_runtime::{Clock, DropCounts, memory::Pages};

use crate::{
    PortStats, Settings, Stats, WorkerStats,
    features::{Features, Links},
    meters::WorkerMeters,
    plugin::Account,
};

/// What the counters are of, under one configuration.
#[derive(Clone, Default)]
pub struct Page {
    pub settings: Arc<Settings>,
    /// For each port that is an open device.
    pub links: Vec<Option<Arc<AtomicBool>>>,
    /// Where the features read those, and the virtual ports'.
    pub port_links: Links,
    pub plugins: Vec<(&'static str, Arc<Account>)>,
    /// Those that have workers now.
    pub cpus: Vec<usize>,
    /// By CPU. Those of workers that have ended still count.
    pub workers: BTreeMap<usize, WorkerMeters>,
}

impl Page {
    /// The page for `features` and workers on `cpus`. Ports keep their counters by name.
    pub fn next(mut self, features: &Features, cpus: Vec<usize>) -> Self {
        let (settings, port_links) = (&features.settings, features.links.clone());
        let formerly = settings.namesakes_in(&self.settings);
        cpus.iter().for_each(|&cpu| _ = self.workers.entry(cpu).or_default());
        self.workers.values_mut().for_each(|meters| *meters = meters.renumbered(&formerly));
        Self {
            settings: Arc::clone(settings),
            links: vec![None; settings.ports.len()],
            port_links,
            plugins: features.plugins.accounts(),
            cpus,
            ..self
        }
    }

    fn has_link(&self, port: usize) -> bool {
        self.links[port].as_ref().is_some_and(|link| link.load(Relaxed))
    }

    pub fn follow_links(&self) {
        self.port_links.follow(&self.settings, |port| self.has_link(port));
    }
}

pub struct Book {
    pub page: Page,
    /// Those of each thread that has ever dropped a packet.
    pub drops: Vec<Arc<DropCounts>>,
    pages: Pages,
    cleared: Option<Stats>,
}

impl Book {
    pub fn new(pages: Pages) -> Self {
        Self { page: Page::default(), drops: Vec::new(), pages, cleared: None }
    }

    pub fn turn_to(&mut self, page: Page) {
        self.page = page;
        // A port or stage that comes back starts from nothing again.
        if let Some(mut cleared) = self.cleared.take() {
            cleared.keep_those_of(&self.totals());
            self.cleared = Some(cleared);
        }
    }

    pub fn clear(&mut self) {
        self.cleared = Some(self.totals());
    }

    pub fn since_cleared(&self) -> Stats {
        self.cleared.iter().fold(self.totals(), Stats::since)
    }

    pub fn totals(&self) -> Stats {
        let Page { settings, cpus, workers, plugins, .. } = &self.page;
        let total = |read: &dyn Fn(&WorkerMeters) -> u64| workers.values().map(read).sum::<u64>();
        let port = |n: usize| PortStats {
            rx_packets: total(&|worker| worker.ports[n].rx_packets.get()),
            rx_bytes: total(&|worker| worker.ports[n].rx_bytes.get()),
            tx_packets: total(&|worker| worker.ports[n].tx_packets.get()),
            tx_bytes: total(&|worker| worker.ports[n].tx_bytes.get()),
            up: settings.is_up(n, &|port| self.page.has_link(port)),
            is_virtual: settings.ports[n].device().is_none(),
        };
        let mut drops = BTreeMap::new();
        for (reason, count) in self.drops.iter().flat_map(|counts| counts.iter()) {
            *drops.entry(reason.to_owned()).or_default() += count;
        }
        Stats {
            ports: settings
                .ports
                .iter()
                .enumerate()
                .map(|(n, named)| (named.name.clone(), port(n)))
                .collect(),
            drops,
            created: total(&|worker| worker.balance.created.get()),
            consumed: total(&|worker| worker.balance.consumed.get()),
            held: total(&|worker| worker.balance.held.get()),
            plugins: plugins.iter().map(|(name, account)| ((*name).into(), account.totals())).collect(),
            workers: cpus.iter().map(|&cpu| worker_stats(settings, cpu, &workers[&cpu])).collect(),
            cycles_per_second: Clock::system().cycles_per_second(),
            pages: self.pages,
        }
    }
}

fn worker_stats(settings: &Settings, cpu: usize, worker: &WorkerMeters) -> WorkerStats {
    let named = |work: &str, port: usize| format!("{work} {}", settings.ports[port].name);
    let receives = worker.polled.iter().map(|&n| worker.ports[n].receive.read(&named("receive", n)));
    let stages = worker.stages.iter().map(|(name, meter)| meter.read(name));
    let sends = settings.devices().map(|(n, _)| worker.ports[n].send.read(&named("send", n)));
    WorkerStats { cpu, stages: receives.chain(stages).chain(sends).collect() }
}
