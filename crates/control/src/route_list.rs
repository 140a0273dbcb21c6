//! A copy of routes, small and quick to make, so that slow readers do not hold the tables' lock.

use std::collections::{HashMap, HashSet};

use ipnet::IpNet;
use penstock_dataplane::{Control, Owner, RouteEntry, Settings, Target};

use crate::config::write_route;

#[derive(Default)]
pub struct RouteList {
    pub routes: Vec<Listed>,
    pub targets: Vec<Target>,
}

#[derive(Clone, Copy)]
pub struct Listed {
    pub prefix: IpNet,
    pub metric: u32,
    /// A position in `targets`.
    pub target: u32,
    pub owner: Owner,
    pub is_used: bool,
}

impl RouteList {
    /// The routes of a VRF that a configuration can state: the file's, and the API's unless they lead
    /// to an attachment.
    pub fn stated(control: &Control, vrf: usize) -> Self {
        let settings = control.settings();
        let attached: HashSet<_> = settings.attachments().iter().map(|it| &it.name).collect();
        let is_stated = |route: &RouteEntry| match route.owner {
            Owner::Api => {
                route.target.hops().iter().all(|hop| !attached.contains(&settings.ports[hop.port].name))
            }
            owner => owner == Owner::File,
        };
        control.routes(vrf).filter(is_stated).collect()
    }

    /// The routes of each prefix and metric, of which the first wins.
    pub fn rivals(&self) -> impl Iterator<Item = &[Listed]> {
        self.routes.chunk_by(|a, b| (a.prefix, a.metric) == (b.prefix, b.metric))
    }

    pub fn write(&self, settings: &Settings, route: &Listed) -> String {
        write_route(settings, route.prefix, route.metric, &self.targets[route.target as usize])
    }
}

impl FromIterator<RouteEntry> for RouteList {
    fn from_iter<I: IntoIterator<Item = RouteEntry>>(entries: I) -> Self {
        let (mut list, mut numbers) =
            (Self::default(), HashMap::<_, _, foldhash::fast::RandomState>::default());
        for RouteEntry { prefix, metric, target, owner, is_used } in entries {
            let target = *numbers.entry(target).or_insert_with_key(|target| {
                list.targets.push(target.clone());
                list.targets.len() as u32 - 1
            });
            list.routes.push(Listed { prefix, metric, target, owner, is_used });
        }
        list
    }
}
