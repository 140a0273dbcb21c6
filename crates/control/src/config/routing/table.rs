//! Collects routes from every source, and keeps the best for each prefix.

use std::{net::IpAddr, path::Path};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use penstock_dataplane::{Hop, Route, RoutingSettings, Target};

use super::{links::Links, syntax, targets::Targets};
use crate::config::{Fault, Mistake, Warnings, addresses::is_link_local};

/// What Linux gives an IPv6 route that has none. An IPv4 route gets 0.
const DEFAULT_IPV6_METRIC: u32 = 1024;

/// A route as it was written. There are millions, so it is kept to 32 bytes.
#[derive(Clone, Copy)]
struct Entry {
    prefix: IpNet,
    metric: u32,
    target: u32,
    file: u16,
    line: u32,
}

pub struct Table<'a> {
    links: &'a Links<'a>,
    warnings: &'a mut Warnings,
    targets: Targets<'a>,
    files: Vec<&'a Path>,
    entries: Vec<Entry>,
    in_family: [usize; 2],
}

impl<'a> Table<'a> {
    pub fn new(links: &'a Links<'a>, warnings: &'a mut Warnings) -> Self {
        let targets = Targets::new(links);
        Self { links, warnings, targets, files: Vec::new(), entries: Vec::new(), in_family: [0; 2] }
    }

    /// Says where the routes that follow are from.
    pub fn begin_file(&mut self, path: &'a Path) {
        self.files.push(path);
    }

    /// Takes the whole `text` of a route that begins at `line`.
    #[inline]
    pub fn add(&mut self, text: &str, line: u32) -> Result<(), Fault> {
        let entry = self.parse(text, line)?;
        // Linux lists fe80::/64 once for each link. No router forwards to it (RFC 4291 §2.5.6).
        if entry.prefix.prefix_len() >= 10 && is_link_local(entry.prefix.addr()) {
            return Ok(());
        }
        let count = &mut self.in_family[usize::from(entry.prefix.addr().is_ipv6())];
        if *count == RoutingSettings::MOST_ROUTES {
            return Err(Fault::new("there are too many routes", format!("keep to {count} in each family")));
        }
        *count += 1;
        self.entries.push(entry);
        while let Some((gateway, port)) = self.targets.to_warn_of.pop() {
            self.warnings.add(|| {
                no_neighbor(gateway, self.links.ports.name(port)).at(self.files[entry.file as usize], line)
            });
        }
        Ok(())
    }

    /// What is wrong with `text` as a route, if anything.
    pub fn fault_in(&mut self, text: &str) -> Option<Fault> {
        self.parse(text, 0).err()
    }

    #[inline]
    fn parse(&mut self, text: &str, line: u32) -> Result<Entry, Fault> {
        let (kind, prefix, attributes) = syntax::split(text)?;
        let meaning = self.targets.meaning(kind, attributes)?;
        let prefix = prefix.unwrap_or_else(|| match meaning.is_default_ipv6 {
            true => Ipv6Net::default().into(),
            false => Ipv4Net::default().into(),
        });
        let is_ipv6 = prefix.addr().is_ipv6();
        meaning.check_family(is_ipv6)?;
        let metric = if is_ipv6 && meaning.metric == 0 { DEFAULT_IPV6_METRIC } else { meaning.metric };
        Ok(Entry { prefix, metric, target: meaning.target, file: (self.files.len() - 1) as u16, line })
    }

    /// The routes, sorted by family, address and length, and their targets.
    pub fn finish(self) -> Result<(Vec<Route>, Vec<Target>), Mistake> {
        let Self { links, warnings, targets, files, mut entries, .. } = self;
        let targets = targets.into_list();
        let place = |entry: &Entry, fault: Fault| fault.at(files[entry.file as usize], entry.line);

        entries.sort_unstable_by_key(|entry| entry.prefix);
        for rivals in entries.chunk_by_mut(|a, b| a.prefix == b.prefix).filter(|rivals| rivals.len() > 1) {
            rivals.sort_unstable_by_key(|entry| (entry.metric, entry.file, entry.line));
            if let Some([first, second]) =
                rivals.array_windows().find(|[a, b]| a.metric == b.metric && a.target != b.target)
            {
                return Err(place(second, conflict(first.prefix, files[first.file as usize], first.line)));
            }
        }
        entries.dedup_by_key(|entry| entry.prefix);

        for (address, port, _) in links.ports.addresses() {
            let on_link = Target::Hops(vec![Hop { port, gateway: None, weight: 1 }]);
            if let Ok(found) = entries.binary_search_by_key(&address.trunc(), |entry| entry.prefix)
                && targets[entries[found].target as usize] != on_link
            {
                warnings.add(|| place(&entries[found], shadowed(address.trunc(), links.ports.name(port))));
            }
        }

        // This reuses the entries' memory.
        let mut routes: Vec<_> =
            entries.into_iter().map(|Entry { prefix, target, .. }| Route { prefix, target }).collect();
        routes.shrink_to_fit();
        Ok((routes, targets))
    }
}

fn no_neighbor(gateway: IpAddr, port: &str) -> Fault {
    let message = format!("the gateway {gateway} has no neighbour entry, so packets for it are dropped");
    Fault::new(message, format!("add \"{gateway} lladdr MAC dev {port}\" to `neighbors`"))
}

fn conflict(prefix: IpNet, file: &Path, line: u32) -> Fault {
    let hint = format!(
        "keep one, give one a higher `metric`, or share the load with {prefix} `nexthop via A nexthop via B`"
    );
    Fault::new(format!("{prefix} has a different route at `{}:{line}`", file.display()), hint)
}

fn shadowed(subnet: IpNet, port: &str) -> Fault {
    let message = format!("the route is not used, because {subnet} is the subnet of port `{port}`");
    Fault::new(message, "remove it, or use longer prefixes")
}
