//! Three-colour policers. Each port and direction has buckets of its own, which all workers share.

mod buckets;
mod dscp;
pub mod settings;
mod stage;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

use buckets::Buckets;
use penstock_runtime::Counter;
use settings::PolicerSettings;

use crate::{
    Direction, PortIndex, Settings,
    features::{Feature, Plan},
    graph::Graph,
    plugin::{PortId, attach_to_ports},
};

/// Those of one direction.
pub struct Policers {
    settings: Arc<Settings>,
    direction: Direction,
    /// By port, or empty if no port has one.
    meters: Arc<[Option<Meter>]>,
}

#[derive(Clone)]
struct Meter {
    settings: Arc<PolicerSettings>,
    account: Arc<Account>,
}

/// It lasts while its port has a policer of the same name, so a change gives no new burst.
#[repr(align(128))]
struct Account {
    buckets: Mutex<Buckets>,
    /// The packets and bytes of each colour. They are written under the lock.
    counts: [[Counter; 2]; 3],
    when_cleared: [[Counter; 2]; 3],
}

/// What a policer has done on one port, in one direction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct PolicerCounts {
    pub port: PortIndex,
    pub direction: Direction,
    pub policer: String,
    /// The packets and bytes of each of [`PolicerSettings::COLORS`].
    pub colors: [[u64; 2]; 3],
}

impl Policers {
    pub fn new(plan: &Plan, direction: Direction, before: Option<&Self>) -> Self {
        let uses = || plan.settings.ports.iter().map(|port| port.filters.policers[direction as usize]);
        if uses().all(|policer| policer.is_none()) {
            return Self { settings: Arc::clone(plan.settings), direction, meters: Arc::default() };
        }
        let policers: Vec<_> = plan.settings.policers.iter().cloned().map(Arc::new).collect();
        let mut earlier = vec![None; plan.settings.ports.len()];
        for (meter, port) in before.iter().flat_map(|before| &*before.meters).zip(&plan.renumbered) {
            port.iter().for_each(|&port| earlier[port] = meter.as_ref());
        }
        let meters =
            uses().zip(earlier).map(|(policer, earlier)| Some(Meter::new(&policers[policer?], earlier)));
        Self { settings: Arc::clone(plan.settings), direction, meters: meters.collect() }
    }

    fn meters(&self) -> impl Iterator<Item = (PortIndex, &Meter)> {
        self.meters.iter().enumerate().filter_map(|(port, meter)| Some((port, meter.as_ref()?)))
    }

    pub fn counts(&self) -> impl Iterator<Item = PolicerCounts> {
        self.meters().map(|(port, Meter { settings, account })| {
            let count = |color: usize, unit: usize| {
                account.counts[color][unit].get() - account.when_cleared[color][unit].get()
            };
            let colors = [0, 1, 2].map(|color| [count(color, 0), count(color, 1)]);
            PolicerCounts { port, direction: self.direction, policer: settings.name.clone(), colors }
        })
    }

    pub fn clear_counters(&self) {
        for (_, Meter { account, .. }) in self.meters() {
            let pairs = account.when_cleared.as_flattened().iter().zip(account.counts.as_flattened());
            pairs.for_each(|(when_cleared, count)| when_cleared.set(count.get()));
        }
    }

    fn attach_if(&self, direction: Direction, graph: &mut Graph) {
        if direction == self.direction && !self.meters.is_empty() {
            let meters =
                self.meters().map(|(port, meter)| (PortId::of(&self.settings.ports[port]), meter.clone()));
            let (ports, stage) =
                (self.meters().map(|(port, _)| port), stage::Police { meters: meters.collect() });
            attach_to_ports(
                graph,
                &self.settings,
                (direction, ports),
                format!("policer-{}", direction.name()),
                stage,
            );
        }
    }
}

impl Meter {
    fn new(settings: &Arc<PolicerSettings>, earlier: Option<&Self>) -> Self {
        let account = match earlier.filter(|earlier| earlier.settings.name == settings.name) {
            Some(earlier) => Arc::clone(&earlier.account),
            None => {
                let (counts, when_cleared) = Default::default();
                Arc::new(Account { buckets: Mutex::new(Buckets::FULL), counts, when_cleared })
            }
        };
        Self { settings: Arc::clone(settings), account }
    }
}

impl Feature for Policers {
    fn attach(&self, graph: &mut Graph) {
        self.attach_if(Direction::In, graph);
    }

    fn attach_output(&self, graph: &mut Graph) {
        self.attach_if(Direction::Out, graph);
    }
}
