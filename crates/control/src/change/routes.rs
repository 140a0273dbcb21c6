//! Compares the routes that `show config` prints now with those that it would print afterwards.

use std::{cmp::Ordering, collections::HashMap};

use penstock_dataplane::{Control, Hop, Owner, Settings, Target, VrfSettings};

use super::tally::{Fate, Tally};
use crate::{
    config::write_route,
    route_list::{Listed, RouteList},
};

pub fn compare(control: &Control, new: &Settings) -> Tally {
    let (old, mut tally) = (&**control.settings(), Tally::new("routes"));
    let find = |settings: &Settings, name: &str| settings.vrfs.iter().position(|vrf| vrf.name == name);
    let vrfs = new.vrfs.iter().chain(old.vrfs.iter().filter(|vrf| find(new, &vrf.name).is_none()));
    for (position, VrfSettings { name, .. }) in vrfs.enumerate() {
        let before = find(old, name).map(|vrf| RouteList::stated(control, vrf)).unwrap_or_default();
        let label = if position == 0 { String::new() } else { format!("vrf {name}: ") };
        Comparison { old, before, new, after: new.vrfs.get(position), label }.count(&mut tally);
    }
    tally
}

struct Comparison<'a> {
    old: &'a Settings,
    before: RouteList,
    new: &'a Settings,
    after: Option<&'a VrfSettings>,
    label: String,
}

impl Comparison<'_> {
    fn count(&self, tally: &mut Tally) {
        let Self { old, before, new, after, label } = self;
        let (routes, targets) = after.map_or((&[][..], &[][..]), |vrf| (&vrf.routes, &vrf.targets));
        let carried = self.carry_targets();
        let stays = |route: &&Listed| route.owner == Owner::Api && carried[route.target as usize].is_some();

        let (mut olds, mut news) = (before.rivals().peekable(), routes.iter().peekable());
        while olds.peek().is_some() || news.peek().is_some() {
            let order = match (olds.peek(), news.peek()) {
                (Some([was, ..]), Some(is)) => (was.prefix, was.metric).cmp(&(is.prefix, is.metric)),
                (Some(_), _) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let rivals = olds.next_if(|_| order.is_le()).unwrap_or_default();
            // The file's route wins over the API's, which otherwise stays.
            let is = news
                .next_if(|_| order.is_ge())
                .map(|it| (it.prefix, it.metric, &targets[it.target as usize]));
            let is = is.or_else(|| {
                rivals
                    .iter()
                    .find(stays)
                    .and_then(|it| Some((it.prefix, it.metric, carried[it.target as usize].as_ref()?)))
            });
            let write = |(prefix, metric, target)| write_route(new, prefix, metric, target);
            match (rivals.first(), is) {
                (Some(was), None) => {
                    tally.count(Fate::Removed, || format!("{label}{}", before.write(old, was)))
                }
                (None, Some(is)) => tally.count(Fate::Added, || format!("{label}{}", write(is))),
                (Some(was), Some(is)) if carried[was.target as usize].as_ref() != Some(is.2) => {
                    tally.count(Fate::Changed, || {
                        format!("{label}{} (was {})", write(is), before.write(old, was))
                    });
                }
                _ => {}
            }
        }
    }

    /// Each old target with the ports' new positions, unless one of those leaves the VRF.
    fn carry_targets(&self) -> Vec<Option<Target>> {
        let ports = self.after.iter().flat_map(|vrf| &vrf.ports);
        let ports: HashMap<_, _> = ports.map(|&port| (&self.new.ports[port].name, port)).collect();
        let carry_hop = |hop: &Hop| Some(Hop { port: *ports.get(&self.old.ports[hop.port].name)?, ..*hop });
        let carry = |target: &Target| match target {
            Target::Hops(hops) => hops.iter().map(carry_hop).collect::<Option<_>>().map(Target::Hops),
            other => self.after.map(|_| other.clone()),
        };
        self.before.targets.iter().map(carry).collect()
    }
}
