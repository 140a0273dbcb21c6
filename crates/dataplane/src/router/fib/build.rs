//! Making a VRF's tables from its settings, and from what its forerunner had been told.

use std::{collections::BTreeMap, io, net::IpAddr, sync::Arc};

use foldhash::HashMap;
use ipnet::IpNet;

use super::{
    Fib,
    hop_store::{HopStore, Meaning},
    rib::Rib,
    tables::Tables,
};
use crate::{
    Hop, PortIndex, Target,
    features::Plan,
    router::{
        Router,
        interface::{Interface, is_link_local},
        neighbors::Neighbors,
        next_hops::{Action, NextHops},
    },
};

/// Room for the next hops of routes that are added later, and for the members of their groups.
const SPARE_HOPS: usize = 1 << 18;

impl Fib {
    pub fn new(
        plan: &Plan,
        index: usize,
        interfaces: &Arc<[Interface]>,
        before: Option<&Self>,
    ) -> io::Result<Self> {
        let vrf = &plan.settings.vrfs[index];
        let renumber =
            |old: PortIndex| plan.renumbered[old].filter(|port| vrf.ports.binary_search(port).is_ok());
        let mut rib = Rib::new(plan.settings, index, plan.links.clone());
        let orphans = before.map_or(0, |before| rib.take_over(&before.rib, renumber));

        let added: foldhash::HashSet<_> =
            rib.changed.values().flatten().map(|route| Arc::clone(&route.target)).collect();
        let sids = || plan.settings.vrfs.iter().flat_map(|vrf| &vrf.sids);
        let members: usize = rib.targets.iter().chain(&added).map(|target| target.hops().len()).sum();
        let fixed = rib.targets.len()
            + added.len()
            + members
            + vrf.ports.len()
            + vrf.neighbors.len()
            + sids().count() * 2;
        let identity = interfaces[vrf.ports[0]].mac;
        let next_hops = NextHops::new(
            fixed + vrf.max_neighbors + SPARE_HOPS,
            members + SPARE_HOPS,
            plan.links.clone(),
            identity,
        );
        let next_hops = Arc::new(next_hops);
        let neighbors = Arc::new(Neighbors::new(
            vrf,
            Arc::clone(interfaces),
            Arc::clone(&next_hops),
            Arc::clone(plan.upkeep),
        ));
        before.iter().for_each(|before| neighbors.take_over(&before.router.neighbors, renumber));

        let mut hops = HopStore::new(
            Arc::clone(&next_hops),
            Arc::clone(&neighbors),
            Arc::clone(interfaces),
            plan.domain.clone(),
        );
        let ours = || vrf.ports.iter().map(|&port| &interfaces[port]);
        let tunnels = plan.settings.tunnels().filter(|(_, tunnel)| tunnel.underlay == index);
        let mut endpoints: std::collections::HashSet<_> = tunnels.map(|(_, tunnel)| tunnel.local).collect();
        let mut own = own_prefixes(&rib, ours);
        own.extend(endpoints.iter().map(|&address| (address.into(), Action::Local)));
        let tunnels_hop =
            (!endpoints.is_empty()).then(|| hops.acquire(Meaning::Plain(Action::Local))).transpose()?;
        for (sid, place) in vrf.sids.iter().zip(0..) {
            own.insert(IpAddr::V6(sid.address).into(), Action::Sid(place));
            endpoints.insert(sid.address.into());
        }
        let mut directed_hops = HashMap::default();
        for (next, number) in
            sids().zip(0..).filter_map(|(sid, number)| Some((sid.behavior.next_hop()?, number)))
        {
            if vrf.ports.binary_search(&next.port).is_ok() {
                let hop = Hop { port: next.port, gateway: Some(next.gateway), weight: 1 };
                directed_hops.insert(number, hops.for_target(&Target::Hops(vec![hop]))?);
            }
        }
        let tables = fill_tables(plan, &rib, &own, &mut hops)?;

        let unicast = ours().flat_map(Interface::answers_to).filter(|&address| !is_link_local(address));
        let old_macs =
            before.iter().flat_map(|before| before.router.interfaces.iter().map(|old| old.mac).enumerate());
        let readdressed = old_macs.filter_map(|(old, mac)| {
            renumber(old).filter(|&port| interfaces[port].mac != mac && !interfaces[port].is_point_to_point)
        });
        let router = Arc::new(Router {
            interfaces: Arc::clone(interfaces),
            routed: vrf.ports.clone(),
            own_addresses: ours()
                .flat_map(|interface| &interface.addresses)
                .map(IpNet::addr)
                .chain(endpoints.iter().copied())
                .collect(),
            false_sources: unicast
                .chain(ours().flat_map(Interface::broadcasts))
                .chain(endpoints.iter().copied())
                .collect(),
            addressed: vrf
                .ports
                .iter()
                .copied()
                .filter(|&port| {
                    interfaces[port].punt.is_some() || !plan.settings.ports[port].addresses.is_empty()
                })
                .collect(),
            endpoints,
            tunnels_hop,
            has_policies: ours().any(|interface| interface.has_policy),
            sids: vrf.sids.clone(),
            first_sid: plan.settings.vrfs[..index].iter().map(|vrf| vrf.sids.len()).sum(),
            directed_hops,
            next_hops,
            neighbors,
            ipv4: tables.ipv4.lookup(),
            ipv6: tables.ipv6.lookup(),
            version: 1.into(),
            pings: before.map(|before| Arc::clone(&before.router.pings)).unwrap_or_default(),
            nat: plan.nat.clone(),
            icmp_errors_per_second: vrf.icmp_errors_per_second,
            readdressed: readdressed.collect(),
            has_announced: false.into(),
        });
        let mut fib =
            Self { router, rib, tables, hops, own, hosts: BTreeMap::new(), targets: added, orphans };
        let hidden = fib.rib.changed.iter().filter(|(_, routes)| routes.is_empty()).map(|(prefix, _)| prefix);
        let unsettled: Vec<_> = fib.rib.contested.iter().chain(hidden).copied().collect();
        unsettled.into_iter().try_for_each(|prefix| fib.install(prefix))?;

        let configured = vrf.neighbors.iter().map(|neighbor| (neighbor.port, neighbor.address));
        let used = before
            .iter()
            .flat_map(|before| &before.hosts)
            .filter_map(|(&address, &port)| Some((renumber(port)?, address)));
        for station in configured.chain(used) {
            if fib.router.neighbors.mac_of(station).is_some() {
                fib.add_host(station)?;
            }
        }
        Ok(fib)
    }
}

/// The ports' subnets, their broadcast addresses, and the addresses that are ours.
fn own_prefixes<'a, I: Iterator<Item = &'a Interface>>(
    rib: &Rib,
    ours: impl Fn() -> I,
) -> HashMap<IpNet, Action> {
    let subnets = rib.subnets.iter().map(|(&subnet, &port)| (subnet, Action::OnLink(port as u16)));
    let broadcasts =
        ours().flat_map(Interface::broadcasts).map(|address| (address.into(), Action::Broadcast));
    let addresses = ours().flat_map(Interface::answers_to).filter(|&address| !is_link_local(address));
    subnets.chain(broadcasts).chain(addresses.map(|address| (address.into(), Action::Local))).collect()
}

/// Tables with one route for each prefix, all at once. A contested prefix may not have its best.
fn fill_tables(
    plan: &Plan,
    rib: &Rib,
    own: &HashMap<IpNet, Action>,
    hops: &mut HopStore,
) -> io::Result<Tables> {
    let of_file = rib.targets.iter().map(|target| hops.for_target(target)).collect::<io::Result<Vec<_>>>()?;
    let mut others = Vec::new();
    for (&prefix, routes) in &rib.changed {
        others.extend(
            routes.first().map(|route| hops.for_target(&route.target)).transpose()?.map(|hop| (prefix, hop)),
        );
    }
    // In order, so that the same settings always give the same tables.
    for (&prefix, &action) in own.iter().collect::<BTreeMap<_, _>>() {
        others.push((prefix, hops.acquire(Meaning::Plain(action))?));
    }
    let file = rib.vrf().routes.iter().map(|route| (route.prefix, of_file[route.target as usize]));
    let tables = Tables::new(plan.domain, file.chain(others.iter().copied()))?;
    tables.hops().for_each(|hop| hops.retain(hop));
    of_file.into_iter().chain(others.into_iter().map(|(_, hop)| hop)).for_each(|hop| hops.release(hop));
    Ok(tables)
}
