//! Every owner's routes, of which the best for each prefix goes into the prefix tables.
//!
//! The file's routes stay in the settings, which may hold millions. Only prefixes that have been
//! changed since are listed here, each with all its routes.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;
use penstock_runtime::cpu::prefetch;

use crate::{
    Hop, PortIndex, Route, Settings, Target, VrfSettings, features::Links, router::interface::is_link_local,
};

/// Who made a route. Of two with one metric, the earlier here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// It is a port's subnet, which wins whatever the metrics.
    Port,
    /// It leads to a station that is attached.
    Attachment,
    /// The configuration.
    File,
    /// A request, which may also replace or delete the file's routes.
    Api,
    /// A mirrored table.
    Linux,
}

/// A route as `show routes` lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct RouteEntry {
    pub prefix: IpNet,
    pub metric: u32,
    pub target: Target,
    pub owner: Owner,
    /// Whether it is the one of its prefix that packets take.
    pub is_used: bool,
}

/// One of a prefix's routes.
#[derive(Clone, PartialEq, Eq)]
pub struct Candidate {
    pub metric: u32,
    pub owner: Owner,
    pub target: Arc<Target>,
}

const STRIDE: usize = 16;

/// A number that never falls as prefixes rise.
fn coarse(prefix: IpNet) -> u64 {
    match prefix.addr() {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => 1 << 63 | (address.to_bits() >> 65) as u64,
    }
}

/// The target of `route` after a change of ports. One of Linux's keeps the hops that are left, as
/// its mirror will have it do, so that flows on those lose nothing meanwhile.
fn carry(route: &Candidate, renumber: impl Fn(PortIndex) -> Option<PortIndex>) -> Option<Target> {
    let left = route.target.hops().iter().filter_map(|&hop| Some(Hop { port: renumber(hop.port)?, ..hop }));
    let left: Vec<_> = left.filter(|_| route.owner == Owner::Linux).collect();
    if left.is_empty() { route.target.renumbered(renumber) } else { Some(Target::through(left)) }
}

pub struct Rib {
    settings: Arc<Settings>,
    vrf: usize,
    /// The [`coarse`] key of every [`STRIDE`]th route of the file, which a search finds in the cache.
    signposts: Vec<u64>,
    links: Links,
    pub subnets: BTreeMap<IpNet, PortIndex>,
    /// The targets of the file's routes.
    pub targets: Vec<Arc<Target>>,
    /// Each list is sorted by metric and owner. An empty one hides the file's routes.
    pub changed: BTreeMap<IpNet, Vec<Candidate>>,
    /// The prefixes with several routes, among which links decide.
    pub contested: BTreeSet<IpNet>,
}

impl Rib {
    pub fn new(settings: &Arc<Settings>, vrf: usize, links: Links) -> Self {
        let VrfSettings { ports, routes, targets, .. } = &settings.vrfs[vrf];
        let subnets_of =
            |&port: &PortIndex| settings.ports[port].addresses.iter().map(move |own| (own.trunc(), port));
        let rivals = routes.array_windows().filter(|[a, b]| a.prefix == b.prefix);
        let mut rib = Self {
            settings: Arc::clone(settings),
            vrf,
            signposts: routes.iter().step_by(STRIDE).map(|route| coarse(route.prefix)).collect(),
            links,
            subnets: ports
                .iter()
                .flat_map(subnets_of)
                .filter(|(subnet, _)| !is_link_local(subnet.addr()))
                .collect(),
            targets: targets.iter().cloned().map(Arc::new).collect(),
            changed: BTreeMap::new(),
            contested: rivals.map(|[route, _]| route.prefix).collect(),
        };
        for (address, port) in settings.attached_hosts(vrf) {
            let mut routes = rib.candidates(address.into());
            routes.push(Candidate {
                metric: 0,
                owner: Owner::Attachment,
                target: Target::on_link(port).into(),
            });
            rib.set(address.into(), routes);
        }
        rib
    }

    pub fn vrf(&self) -> &VrfSettings {
        &self.settings.vrfs[self.vrf]
    }

    /// Takes over the routes of `before` that are not the file's, if `renumber` keeps their ports.
    /// Says how many it left.
    pub fn take_over(&mut self, before: &Self, renumber: impl Fn(PortIndex) -> Option<PortIndex>) -> usize {
        let (mut targets, mut left) = (foldhash::HashMap::default(), 0);
        let is_mirrored = self.vrf().linux_table.is_some();
        let is_same_file = Arc::ptr_eq(self.settings.stated(), before.settings.stated());
        for (&prefix, old) in &before.changed {
            let kept = old
                .iter()
                .filter(|route| route.owner == Owner::Api || (route.owner == Owner::Linux && is_mirrored));
            let mut routes = self.candidates(prefix);
            if is_same_file {
                // Only applying the file brings back those of its routes that a request took out.
                let was_there = |metric| old.iter().any(|it| (it.owner, it.metric) == (Owner::File, metric));
                routes.retain(|route| route.owner != Owner::File || was_there(route.metric));
            }
            for route in kept {
                let carried = || carry(route, &renumber).map(Arc::new);
                match targets.entry((&*route.target, route.owner == Owner::Linux)).or_insert_with(carried) {
                    Some(target) => routes.push(Candidate { target: Arc::clone(target), ..*route }),
                    None => left += 1,
                }
            }
            self.set(prefix, routes);
        }
        left
    }

    fn in_file(&self, prefix: IpNet) -> impl Iterator<Item = Candidate> {
        let routes = &self.vrf().routes;
        let key = coarse(prefix);
        let from = STRIDE * self.signposts.partition_point(|&post| post < key).saturating_sub(1);
        let to = routes.len().min(STRIDE * self.signposts.partition_point(|&post| post <= key));
        routes[from..to].iter().step_by(2).take(STRIDE).for_each(|route| prefetch(route));
        let first = from + routes[from..to].partition_point(|route| route.prefix < prefix);
        routes[first..].iter().take_while(move |route| route.prefix == prefix).map(
            |&Route { metric, target, .. }| Candidate {
                metric,
                owner: Owner::File,
                target: Arc::clone(&self.targets[target as usize]),
            },
        )
    }

    pub fn candidates(&self, prefix: IpNet) -> Vec<Candidate> {
        self.changed.get(&prefix).cloned().unwrap_or_else(|| self.in_file(prefix).collect())
    }

    /// Gives the target of the best of them.
    pub fn set(&mut self, prefix: IpNet, mut routes: Vec<Candidate>) -> Option<Arc<Target>> {
        routes.sort_by_key(|route| (route.metric, route.owner));
        let best = self.best_target(&routes);
        match routes.len() {
            0 | 1 => self.contested.remove(&prefix),
            _ => self.contested.insert(prefix),
        };
        if routes.iter().all(|route| route.owner == Owner::File)
            && self.in_file(prefix).eq(routes.iter().cloned())
        {
            self.changed.remove(&prefix);
        } else {
            routes.shrink_to_fit();
            self.changed.insert(prefix, routes);
        }
        best
    }

    /// The place of the first of `routes` that has a link, or else of the first.
    fn best(&self, routes: &[Candidate]) -> usize {
        let has_link = |hops: &[Hop]| hops.is_empty() || hops.iter().any(|hop| self.links.is_up(hop.port));
        routes.iter().position(|route| has_link(route.target.hops())).unwrap_or(0)
    }

    pub fn best_target(&self, routes: &[Candidate]) -> Option<Arc<Target>> {
        routes.get(self.best(routes)).map(|route| Arc::clone(&route.target))
    }

    pub fn entries(&self) -> impl Iterator<Item = RouteEntry> {
        let mut sources = [
            Box::new(self.subnets.keys().copied()) as Box<dyn Iterator<Item = IpNet>>,
            Box::new(self.vrf().routes.iter().map(|route| route.prefix)),
            Box::new(self.changed.keys().copied()),
        ]
        .map(Iterator::peekable);
        let next_prefix = move || {
            let least = sources.iter_mut().filter_map(|source| source.peek().copied()).min()?;
            sources.iter_mut().for_each(|source| while source.next_if_eq(&least).is_some() {});
            Some(least)
        };
        std::iter::from_fn(next_prefix).flat_map(|prefix| self.entries_of(prefix))
    }

    pub fn entries_for(&self, address: IpAddr) -> Vec<RouteEntry> {
        let prefixes = std::iter::successors(Some(IpNet::from(address)), IpNet::supernet);
        prefixes.map(|prefix| self.entries_of(prefix)).find(|entries| !entries.is_empty()).unwrap_or_default()
    }

    fn entries_of(&self, prefix: IpNet) -> Vec<RouteEntry> {
        let (port, routes) = (self.subnets.get(&prefix), self.candidates(prefix));
        let used = port.is_none().then(|| self.best(&routes));
        let subnet = port.map(|&port| RouteEntry {
            prefix,
            metric: 0,
            target: Target::on_link(port),
            owner: Owner::Port,
            is_used: true,
        });
        let entry = |(place, Candidate { metric, owner, target })| RouteEntry {
            prefix,
            metric,
            target: Arc::unwrap_or_clone(target),
            owner,
            is_used: used == Some(place),
        };
        subnet.into_iter().chain(routes.into_iter().enumerate().map(entry)).collect()
    }
}
