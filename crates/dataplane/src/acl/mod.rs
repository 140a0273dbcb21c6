//! Access control lists, with or without sessions, and MAC-IP bindings.
//!
//! Each list has a stage for each direction that it is used in, so a stage's batch has one classifier.

mod bindings;
mod headers;
mod judge;
mod key;
mod list;
mod reflect;
mod report;
mod sessions;
pub mod settings;
#[cfg(test)]
mod tests;
mod zones;

use std::{collections::HashMap, io, sync::Arc};

use bindings::Stations;
pub use headers::network_layer;
use judge::Judge;
use key::Zone;
use list::List;
use reflect::{Mirror, Replies, Requests};
pub use report::{AclCounts, AclSession, AclSessions};
use sessions::Sessions;
use settings::AclSettings;
use zones::Zones;

use crate::{
    Direction, PortIndex, Settings,
    features::{Feature, Plan},
    graph::Graph,
    plugin::attach_to_ports,
};

#[derive(Default)]
pub struct Acls {
    settings: Arc<Settings>,
    /// As in the settings.
    acls: Vec<Acl>,
    zones: Arc<Zones>,
    stations: Option<Arc<Stations>>,
}

struct Acl {
    list: Arc<List>,
    /// By direction.
    ports: [Vec<PortIndex>; 2],
    /// Where it reflects.
    zones: HashMap<Zone, (PortIndex, Direction)>,
    sessions: Option<Arc<Sessions>>,
    /// Whether it may have taken over sessions that it would not make.
    needs_review: bool,
}

impl Acls {
    pub fn new(plan: &Plan, before: Option<&Self>) -> io::Result<Self> {
        let (settings, none) = (Arc::clone(plan.settings), Self::default());
        let before = before.unwrap_or(&none);
        let zones = Arc::new(Zones::new(plan, &before.zones));
        let mut ports = vec![[Vec::new(), Vec::new()]; settings.acls.len()];
        for (port, own) in settings.ports.iter().enumerate() {
            for (direction, acl) in own.filters.acls.into_iter().enumerate() {
                acl.into_iter().for_each(|acl| ports[acl][direction].push(port));
            }
        }
        let by_name: HashMap<_, _> =
            before.settings.acls.iter().map(|acl| &acl.name).zip(&before.acls).collect();
        let acls = (settings.acls.iter().zip(ports))
            .map(|(acl, ports)| Acl::new(acl, ports, &zones, by_name.get(&acl.name).copied()))
            .collect::<io::Result<_>>()?;
        let stations = Some(Stations::new(&settings.ports)).filter(|it| !it.is_empty()).map(Arc::new);
        Ok(Self { settings, acls, zones, stations })
    }

    fn attach_lists(&self, graph: &mut Graph, direction: Direction) {
        if self.acls.is_empty() {
            return;
        }
        let (next, way) = (direction.edges(graph, self.settings.ports.len()), direction.name());
        let lists = || self.acls.iter().zip(&self.settings.acls);
        for (acl, own) in lists().filter(|(acl, _)| !acl.ports[direction as usize].is_empty()) {
            let reflection = self.mirror(acl, own, direction).map(|mirror| {
                let stage =
                    Requests { mirror: mirror.clone(), next: Arc::clone(&next), probes: Default::default() };
                (mirror, graph.add_stage(format!("reflect-{way} {}", own.name), stage))
            });
            let receivers = (direction == Direction::In).then(|| Arc::clone(&self.settings));
            let judge = Judge::new(&acl.list, &next, reflection, receivers);
            let judge = graph.add_stage(format!("acl-{way} {}", own.name), judge);
            acl.ports[direction as usize].iter().for_each(|&port| direction.divert(graph, port, judge));
        }
        let judges = direction.edges(graph, self.settings.ports.len());
        for (acl, own) in lists() {
            let Some(mirror) = self.mirror(acl, own, direction.opposite()) else { continue };
            let stage = Replies {
                mirror,
                next: Arc::clone(&next),
                judges: Arc::clone(&judges),
                probes: Default::default(),
            };
            let stage = graph.add_stage(format!("replies-{way} {}", own.name), stage);
            let ports = acl.zones.values().filter(|(_, reflected)| *reflected != direction);
            ports.for_each(|&(port, _)| direction.divert(graph, port, stage));
        }
    }

    fn mirror(&self, acl: &Acl, own: &AclSettings, direction: Direction) -> Option<Mirror> {
        let sessions =
            acl.sessions.clone().filter(|_| acl.zones.values().any(|(_, way)| *way == direction))?;
        let (list, zones) = (Arc::clone(&acl.list), Arc::clone(&self.zones));
        Some(Mirror { list, sessions, max_sessions: own.max_sessions, zones, direction })
    }
}

impl Acl {
    fn new(
        own: &AclSettings,
        ports: [Vec<PortIndex>; 2],
        all_zones: &Zones,
        before: Option<&Self>,
    ) -> io::Result<Self> {
        let same_list = before.map(|before| &before.list).filter(|list| list.rules == own.rules);
        let mut zones = HashMap::new();
        for direction in Direction::BOTH.into_iter().filter(|_| own.reflects()) {
            let zone = |&port: &PortIndex| Some((all_zones.of(port, direction)?, (port, direction)));
            zones.extend(ports[direction as usize].iter().filter_map(zone));
        }
        let sessions = match before.and_then(|before| before.sessions.as_ref()) {
            _ if zones.is_empty() => None,
            Some(sessions) if sessions.capacity >= own.max_sessions => Some(Arc::clone(sessions)),
            smaller => Some(Arc::new(Sessions::new(own.max_sessions, smaller.map(Arc::as_ref))?)),
        };
        let needs_review = before.is_some_and(|before| {
            before.needs_review
                || same_list.is_none()
                || before.zones.keys().any(|zone| !zones.contains_key(zone))
        });
        let list = same_list.map_or_else(|| Arc::new(List::new(&own.rules)), Arc::clone);
        Ok(Self { list, ports, zones, sessions, needs_review })
    }
}

impl Feature for Acls {
    fn attach(&self, graph: &mut Graph) {
        self.attach_lists(graph, Direction::In);
        if let Some(stations) = self.stations.clone() {
            let ports = &self.settings.ports;
            let bound = (0..ports.len()).filter(|&port| !ports[port].filters.bindings.is_empty());
            attach_to_ports(
                graph,
                &self.settings,
                (Direction::In, bound),
                "bindings".into(),
                bindings::Check { stations },
            );
        }
    }

    fn attach_output(&self, graph: &mut Graph) {
        self.attach_lists(graph, Direction::Out);
    }

    /// Replies alone would keep up a session that the rules no longer allow.
    fn keep_up(&mut self, _: Option<&[PortIndex]>) {
        for Acl { list, zones, sessions, needs_review, .. } in &mut self.acls {
            if let (Some(sessions), true) = (sessions, std::mem::take(needs_review)) {
                sessions.retain(|key| {
                    zones.contains_key(&key.zone) && list.reflects(list.classifier.find(&key.as_judged()))
                });
            }
        }
    }
}
