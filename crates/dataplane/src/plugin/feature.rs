//! The plugins that a configuration uses, as one of its features.

use std::{fmt, sync::Arc};

use serde_json::{Map, Value};

use super::{
    Account, Failure, Kind, Point, Rows, Table, Worker,
    guard::{Guarded, catching},
    hosted::{add_for_ports, attach_before_lookup},
    kinds::Instance,
    ways::Site,
};
use crate::{
    Direction, Error, PortIndex, Settings, features::Feature, graph::Graph, marks::DIVERTED_BY,
    offload::Finish,
};

/// A `[plugins.NAME]` section, and the plugin that it made.
#[derive(Clone)]
pub struct PluginSettings {
    /// Which plugin it is.
    pub kind: Kind,
    /// Where it stands, in the order that packets pass.
    pub points: Vec<Point>,
    /// The names of the ports whose packets it sees. None stands for all.
    pub ports: Vec<String>,
    /// Its own keys.
    pub section: Map<String, Value>,
    pub(super) instance: Arc<dyn Instance>,
}

impl PartialEq for PluginSettings {
    fn eq(&self, other: &Self) -> bool {
        (self.kind.name, &self.ports, &self.section) == (other.kind.name, &other.ports, &other.section)
    }
}

impl fmt::Debug for PluginSettings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple(self.kind.name).field(&self.ports).field(&self.section).finish()
    }
}

/// A plugin with its stages.
#[derive(Clone)]
pub struct Running {
    settings: PluginSettings,
    account: Arc<Account>,
    /// By worker.
    stages: Vec<Guarded>,
}

impl Running {
    /// Its stages' rows. Each worker waits while its own are read. An error says that one panicked.
    pub fn rows(&self) -> Result<Rows, String> {
        let mut table = Table(Rows::default());
        self.stages.iter().try_for_each(|stage| stage.add_rows(&mut table)).map(|()| table.0)
    }

    fn new(
        settings: &PluginSettings,
        before: Option<&Self>,
        workers: usize,
        failure: &Arc<Failure>,
    ) -> Result<Self, Error> {
        let (kind, account) = (settings.kind, before.map_or_else(Arc::default, |it| Arc::clone(&it.account)));
        // A change that read no configuration, as a new attachment is, leaves the stages as they are.
        let is_same = before.is_some_and(|before| Arc::ptr_eq(&before.settings.instance, &settings.instance));
        let stage = |number| {
            let forerunner = before.and_then(|before| before.stages.get(number)).cloned();
            if let Some(same) = forerunner.clone().filter(|_| is_same) {
                return Ok(same);
            }
            let made =
                catching(kind.name, || settings.instance.stage(&mut Worker { number, account: &account }));
            let stage = made?.map_err(|error| format!("plugin `{}`: {error}", kind.name))?;
            Ok(Guarded::new(kind, stage, forerunner, failure))
        };
        let stages = (0..workers).map(stage).collect::<Result<_, String>>().map_err(Error::Failed)?;
        Ok(Self { settings: settings.clone(), account, stages })
    }

    fn sees(&self, settings: &Settings, point: Point, port: PortIndex) -> bool {
        let (chosen, port) = (&self.settings.ports, &settings.ports[port]);
        (port.carries_ethernet() || point == Point::IpLookup)
            && (chosen.is_empty() || chosen.contains(&port.name))
    }

    /// Its home is at a port's point if it has one, as no VRF need have any of its ports.
    fn site(&self, point: Point, mark: u16) -> Site {
        let home = self.settings.points.iter().find(|&&point| point != Point::IpLookup);
        Site { point, mark, is_home: home.is_none_or(|&home| home == point) }
    }

    fn label(&self, point: Point) -> String {
        match (self.settings.kind.name, self.settings.points.len()) {
            (name, 1) => format!("plugin {name}"),
            (name, _) => format!("plugin {name} {}", point.name()),
        }
    }
}

/// In the order of their sections.
#[derive(Clone, Default)]
pub struct Plugins {
    settings: Arc<Settings>,
    all: Vec<Running>,
}

impl Plugins {
    pub fn new(
        settings: &Arc<Settings>,
        before: Option<&Self>,
        workers: usize,
        failure: &Arc<Failure>,
    ) -> Result<Self, Error> {
        let start = |own: &PluginSettings| {
            Running::new(own, before.and_then(|before| before.named(own.kind.name)), workers, failure)
        };
        Ok(Self {
            settings: Arc::clone(settings),
            all: settings.plugins.iter().map(start).collect::<Result<_, _>>()?,
        })
    }

    pub fn named(&self, name: &str) -> Option<&Running> {
        self.all.iter().find(|plugin| plugin.settings.kind.name == name)
    }

    pub fn accounts(&self) -> Vec<(&'static str, Arc<Account>)> {
        self.all.iter().map(|plugin| (plugin.settings.kind.name, Arc::clone(&plugin.account))).collect()
    }

    /// The last first, as a stage is added before those that lead to it.
    fn at(&self, point: Point) -> impl Iterator<Item = &Running> {
        self.all.iter().rev().filter(move |plugin| plugin.settings.points.contains(&point))
    }

    fn attach_at(&self, point: Point, direction: Direction, graph: &mut Graph) {
        let settings = &self.settings;
        for (place, plugin) in self.at(point).enumerate() {
            let site = plugin.site(point, if direction == Direction::Out { DIVERTED_BY[place] } else { 0 });
            let (name, stage) = (plugin.label(point), plugin.stages[graph.worker].clone());
            let mut edge = add_for_ports(graph, settings, site, name.clone(), stage);
            if settings.has_offloads() {
                edge = graph.add_stage(format!("offloads for {name}"), Finish::new(edge));
            }
            let ports = (0..settings.ports.len()).filter(|&port| plugin.sees(settings, point, port));
            ports.for_each(|port| direction.divert(graph, port, edge));
        }
    }

    /// Segments are cut ahead of the input checks, so that each gets the marks that those give.
    fn finish_offloads_for_lookup(&self, graph: &mut Graph) {
        let settings = &self.settings;
        for (index, vrf) in settings.vrfs.iter().enumerate().filter(|_| settings.has_offloads()) {
            let is_seen = |port: &&PortIndex| {
                self.at(Point::IpLookup).any(|plugin| plugin.sees(settings, Point::IpLookup, **port))
            };
            let ports = Vec::from_iter(vrf.ports.iter().filter(is_seen));
            if let Some(edges) = graph.vrfs[index].filter(|_| !ports.is_empty()) {
                let name = settings.stage_name("offloads for plugins", index);
                let edge = graph.add_stage(name, Finish::new(edges.input));
                ports.into_iter().for_each(|&port| _ = graph.connect(port, edge));
            }
        }
    }
}

impl Feature for Plugins {
    fn attach(&self, graph: &mut Graph) {
        self.finish_offloads_for_lookup(graph);
        self.attach_at(Point::PortInput, Direction::In, graph);
    }

    fn attach_output(&self, graph: &mut Graph) {
        self.attach_at(Point::PortOutput, Direction::Out, graph);
        if !self.all.is_empty() {
            let _ = graph.plugin_exits.set(Direction::Out.edges(graph, self.settings.ports.len()));
        }
    }
}

/// Those at `ip-lookup`, which must be attached before the input checks that lead to them.
#[derive(Default)]
pub struct BeforeLookup(pub Plugins);

impl Feature for BeforeLookup {
    fn attach(&self, graph: &mut Graph) {
        let (settings, point) = (&self.0.settings, Point::IpLookup);
        for plugin in self.0.at(point) {
            let is_chosen =
                Vec::from_iter((0..settings.ports.len()).map(|port| plugin.sees(settings, point, port)));
            let has_chosen = |vrf: &usize| settings.vrfs[*vrf].ports.iter().any(|&port| is_chosen[port]);
            let mut site = plugin.site(point, 0);
            for vrf in (0..settings.vrfs.len()).filter(has_chosen) {
                let (name, stage) =
                    (settings.stage_name(&plugin.label(point), vrf), plugin.stages[graph.worker].clone());
                attach_before_lookup(graph, settings, (site, vrf, is_chosen.clone()), name, stage);
                site.is_home = false;
            }
        }
    }
}
