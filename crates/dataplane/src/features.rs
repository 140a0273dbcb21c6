//! The forwarding features that a configuration uses.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use penstock_runtime::{Doorbell, cpu::Isa, publish::Domain};

use crate::{
    Direction, Error, PatchSettings, PortIndex, Settings,
    acl::Acls,
    bridge::Bridge,
    graph::Graph,
    ipsec::{BeyondNat, Ipsec},
    meters::WorkerMeters,
    nat::Nat,
    plugin::{BeforeLookup, Failure, Plugins},
    policer::Policers,
    router::{RouterInputs, Routers},
    stage::Edge,
    steering::{crossing::Crew, rules::Rules},
    tunnel::Tunnels,
    vlan::Vlans,
};

/// Tables that all workers share, and the way to a worker's stages for them.
pub trait Feature: Send {
    /// Adds its stages to one worker's graph, and connects its ports to them.
    fn attach(&self, graph: &mut Graph);

    /// Adds its gates, once every feature is attached. Output passes features in the reverse of input's order.
    fn attach_output(&self, _graph: &mut Graph) {}

    /// Does what workers leave to the control thread. `lost` are the ports whose links have just
    /// gone, if any link has changed.
    fn keep_up(&mut self, _lost: Option<&[PortIndex]>) {}
}

impl Feature for PatchSettings {
    fn attach(&self, graph: &mut Graph) {
        let [a, b] = self.ports;
        graph.connect(a, Edge::port(b));
        graph.connect(b, Edge::port(a));
    }
}

/// Whether each port has a link, as last seen. It only ever chooses between ways out, so
/// a packet is never dropped because this lags.
#[derive(Clone, Default)]
pub struct Links(Arc<[AtomicBool]>);

impl Links {
    #[inline(always)]
    pub fn is_up(&self, port: PortIndex) -> bool {
        self.0[port].load(Relaxed)
    }

    /// Brings it up to date with which devices have one.
    pub fn follow(&self, settings: &Settings, has_link: impl Fn(PortIndex) -> bool) {
        self.0
            .iter()
            .enumerate()
            .for_each(|(port, link)| link.store(settings.is_up(port, &has_link), Relaxed));
    }
}

/// What features are built from.
pub struct Plan<'a> {
    pub settings: &'a Arc<Settings>,
    pub domain: &'a Domain,
    /// Asks the control thread for [`Feature::keep_up`].
    pub upkeep: &'a Arc<Doorbell>,
    pub links: Links,
    /// For each port of the features that these replace, what it is now.
    pub renumbered: Vec<Option<PortIndex>>,
    pub nat: Option<Arc<Nat>>,
}

/// Only what is configured is built, so nothing else costs anything.
pub struct Features {
    pub settings: Arc<Settings>,
    pub bridges: Vec<Arc<Bridge>>,
    pub routers: Routers,
    pub acls: Acls,
    /// By direction.
    pub policers: [Policers; 2],
    pub nat: Option<Arc<Nat>>,
    /// For each port.
    pub flow_rules: Vec<Option<Arc<Rules>>>,
    pub ipsec: Option<Arc<Ipsec>>,
    pub plugins: Plugins,
    plugins_before_lookup: BeforeLookup,
    ipsec_beyond_nat: Option<BeyondNat>,
    patches: Vec<PatchSettings>,
    router_inputs: RouterInputs,
    tunnels: Arc<Tunnels>,
    vlans: Arc<Vlans>,
    pub links: Links,
    /// The links as the features were last told of them.
    were_up: Vec<bool>,
    domain: Domain,
}

impl Features {
    /// Features for `settings` that know what those `before` had learned, and leave them running.
    pub fn new(
        settings: Arc<Settings>,
        before: Option<&Self>,
        domain: &Domain,
        upkeep: &Arc<Doorbell>,
    ) -> io::Result<Self> {
        let renumbered = before.map_or_else(Vec::new, |before| before.settings.namesakes_in(&settings));
        let links = Links(settings.ports.iter().map(|_| AtomicBool::new(false)).collect());
        for (old, new) in renumbered.iter().enumerate().filter_map(|(old, new)| Some((old, (*new)?))) {
            links.0[new].store(before.is_some_and(|before| before.were_up[old]), Relaxed);
        }
        let nat = Nat::new(&settings, before.and_then(|before| before.nat.as_deref()), upkeep)?;
        let plan =
            Plan { settings: &settings, domain, upkeep, links: links.clone(), renumbered, nat: nat.clone() };
        let old_bridges = before.map_or(&[][..], |before| &before.bridges);
        let bridges = (0..settings.bridges.len()).map(|index| Bridge::new(&plan, index, old_bridges));
        let routers = Routers::new(&plan, before.map(|before| &before.routers))?;
        let tunnels = Tunnels::new(&settings);
        let ipsec = Ipsec::new(&settings, &tunnels, before.and_then(|before| before.ipsec.as_deref()))?;
        Ok(Self {
            bridges: bridges.collect::<io::Result<_>>()?,
            router_inputs: routers.inputs(),
            routers,
            acls: Acls::new(&plan, before.map(|before| &before.acls))?,
            policers: Direction::BOTH
                .map(|way| Policers::new(&plan, way, before.map(|it| &it.policers[way as usize]))),
            nat,
            flow_rules: Rules::of_ports(&settings, before.map_or(&[], |before| &before.flow_rules))?,
            patches: settings.patches.clone(),
            ipsec_beyond_nat: ipsec.as_ref().and_then(|ipsec| ipsec.beyond_nat()),
            ipsec,
            plugins: Plugins::default(),
            plugins_before_lookup: BeforeLookup::default(),
            tunnels,
            vlans: Vlans::new(&settings.ports),
            were_up: (0..settings.ports.len()).map(|port| links.is_up(port)).collect(),
            links,
            domain: domain.clone(),
            settings,
        })
    }

    /// Adds the plugins, whose stages are made now for so many `workers`, as that may fail.
    pub fn with_plugins(
        mut self,
        before: Option<&Self>,
        workers: usize,
        failure: &Arc<Failure>,
    ) -> Result<Self, Error> {
        self.plugins = Plugins::new(&self.settings, before.map(|before| &before.plugins), workers, failure)?;
        self.plugins_before_lookup = BeforeLookup(self.plugins.clone());
        Ok(self)
    }

    /// Lets go of the plugins, which may have something to write out when they are dropped.
    pub fn end_plugins(&mut self) {
        (self.plugins, self.plugins_before_lookup) = Default::default();
    }

    /// One that takes packets ahead of another comes after it.
    fn all(&mut self) -> Vec<&mut dyn Feature> {
        let mut all = Vec::<&mut dyn Feature>::new();
        all.extend(self.patches.iter_mut().map(|patch| patch as &mut dyn Feature));
        all.extend(self.bridges.iter_mut().map(|bridge| bridge as &mut dyn Feature));
        all.push(&mut self.routers);
        all.push(&mut self.tunnels);
        all.extend(self.ipsec.as_mut().map(|ipsec| ipsec as &mut dyn Feature));
        // Those that come between a router's input checks and its look-up.
        all.extend(self.nat.as_mut().map(|nat| nat as &mut dyn Feature));
        all.extend(self.ipsec_beyond_nat.as_mut().map(|policies| policies as &mut dyn Feature));
        all.push(&mut self.plugins_before_lookup);
        all.push(&mut self.router_inputs);
        all.push(&mut self.plugins);
        // Those that see a port's frames first. What an ACL denies uses no tokens, either way.
        let [policers_in, policers_out] = &mut self.policers;
        all.extend([policers_in as &mut dyn Feature, &mut self.acls, policers_out]);
        all.push(&mut self.vlans);
        all
    }

    /// A graph for the worker at this place in `crew`, which has `meters`.
    pub fn graph(&mut self, crew: &Crew, worker: usize, meters: &WorkerMeters, isa: Isa) -> Graph {
        let mut graph = Graph::new(meters, self.domain.reader(), isa);
        (graph.crew, graph.worker) = (crew.clone(), worker);
        let all = self.all();
        all.iter().for_each(|feature| feature.attach(&mut graph));
        graph.listing_last(|graph| all.iter().rev().for_each(|feature| feature.attach_output(graph)));
        graph
    }

    /// Acts on changes of the links, and does what workers have asked for.
    pub fn keep_up(&mut self) {
        let (mut lost, mut has_changed) = (Vec::new(), false);
        for (port, was_up) in self.were_up.iter_mut().enumerate() {
            let is_up = self.links.is_up(port);
            if std::mem::replace(was_up, is_up) != is_up {
                has_changed = true;
                lost.extend((!is_up).then_some(port));
            }
        }
        self.all().into_iter().for_each(|feature| feature.keep_up(has_changed.then_some(&lost)));
    }
}
