//! Collects routes from every source, and keeps the best for each prefix.

use std::{net::IpAddr, path::Path};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use penstock_dataplane::{Hop, Route, RoutingSettings, Target};

use super::{
    entry::Entry,
    links::Links,
    martians, plain, syntax,
    targets::{Meaning, Targets},
};
use crate::config::{Fault, Mistake, Warnings, addresses::is_link_local};

/// What Linux gives an IPv6 route that has none. An IPv4 route gets 0.
const DEFAULT_IPV6_METRIC: u32 = 1024;

pub struct Table<'a> {
    links: &'a Links<'a>,
    pub warnings: &'a mut Warnings,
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

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Says where the routes that follow are from.
    pub fn begin_file(&mut self, path: &'a Path) {
        self.files.push(path);
    }

    /// Reads the whole `text` of a route, less comments and outer space. `None` is one to ignore.
    pub fn parse(&mut self, text: &str) -> Result<Option<(IpNet, Meaning)>, Fault> {
        let (kind, prefix, attributes) = syntax::split(text)?;
        if prefix.is_some_and(|prefix| martians::is_loopback_route(prefix, attributes)) {
            return Ok(None);
        }
        let meaning = self.targets.meaning(kind, attributes)?;
        let prefix = prefix.unwrap_or_else(|| match meaning.is_default_ipv6 {
            true => Ipv6Net::default().into(),
            false => Ipv4Net::default().into(),
        });
        meaning.suits(prefix).then_some(Some((prefix, meaning))).ok_or_else(|| families_differ(prefix))
    }

    /// Reads a raw line quickly, if it differs from an earlier route only in its prefix.
    #[inline]
    pub fn recognise(&self, line: &[u8]) -> Option<(IpNet, Meaning)> {
        let (prefix, attributes) = plain::split(line)?;
        let meaning = self.targets.recall(syntax::Kind::Unicast, attributes)?;
        meaning.suits(prefix).then_some((prefix, meaning))
    }

    #[inline]
    pub fn add(&mut self, (prefix, meaning): (IpNet, Meaning), line: u32) -> Result<(), Mistake> {
        let (file, is_ipv6) = (self.files.len() - 1, prefix.addr().is_ipv6());
        while let Some((gateway, port)) = self.targets.to_warn_of.pop() {
            self.warnings
                .add(|| no_neighbor(gateway, self.links.ports.name(port)).at(self.files[file], line));
        }
        // Linux lists fe80::/64 once for each link. No router forwards to it (RFC 4291 §2.5.6).
        if prefix.prefix_len() >= 10 && is_link_local(prefix.addr()) {
            return Ok(());
        }
        if is_ipv6 && let Some(port) = meaning.narrow_port {
            return Err(self.links.ports.too_narrow_for_ipv6(port.into()).at(self.files[file], line));
        }
        let count = &mut self.in_family[usize::from(is_ipv6)];
        if *count == RoutingSettings::MOST_ROUTES {
            let fault = Fault::new("there are too many routes", format!("keep to {count} in each family"));
            return Err(fault.at(self.files[file], line));
        }
        *count += 1;
        let metric = if is_ipv6 && meaning.metric == 0 { DEFAULT_IPV6_METRIC } else { meaning.metric };
        self.entries.push(Entry::new(prefix, metric, meaning.target, file as u16, line));
        Ok(())
    }

    /// The routes, sorted by family, address and length, and their targets.
    pub fn finish(self) -> Result<(Vec<Route>, Vec<Target>), Mistake> {
        let Self { links, warnings, targets, files, mut entries, .. } = self;
        let targets = targets.into_list();
        let file = |entry: &Entry| files[usize::from(entry.file)];

        Entry::sort(&mut entries);
        let disagree =
            |[a, b]: &&[Entry; 2]| a.has_prefix_of(b) && a.metric == b.metric && a.target != b.target;
        if let Some([first, second]) = entries.array_windows().find(disagree) {
            return Err(conflict(first.prefix(), file(first), first.line).at(file(second), second.line));
        }
        for (entry, fault) in martians::warnings(&entries) {
            warnings.add(|| fault.at(file(entry), entry.line));
        }
        entries.dedup_by(|later, best| later.has_prefix_of(best));

        for (address, port, _) in links.ports.addresses() {
            let on_link = Target::Hops(vec![Hop { port, gateway: None, weight: 1 }]);
            if let Ok(found) = entries.binary_search_by_key(&address.trunc(), Entry::prefix)
                && let entry = &entries[found]
                && targets[entry.target as usize] != on_link
            {
                warnings.add(|| shadowed(entry.prefix(), links.ports.name(port)).at(file(entry), entry.line));
            }
        }

        // This reuses the entries' memory.
        let mut routes: Vec<_> =
            entries.into_iter().map(|entry| Route { prefix: entry.prefix(), target: entry.target }).collect();
        routes.shrink_to_fit();
        Ok((routes, targets))
    }
}

fn families_differ(prefix: IpNet) -> Fault {
    let hint =
        format!("if that is meant, write via {} ADDRESS", syntax::family_word(prefix.addr().is_ipv4()));
    Fault::new("the prefix and its gateway are of different families", hint)
}

fn no_neighbor(gateway: IpAddr, port: &str) -> Fault {
    let message = format!("the gateway {gateway} has no neighbour entry, so packets for it are dropped");
    Fault::new(message, format!("add \"{gateway} lladdr MAC dev {port}\" to `neighbors`"))
}

fn conflict(prefix: IpNet, file: &Path, line: u32) -> Fault {
    let sharing = format!("{prefix} nexthop via A nexthop via B");
    let hint = format!("keep one, give one a higher `metric`, or share the load with `{sharing}`");
    Fault::new(format!("{prefix} has a different route at `{}:{line}`", file.display()), hint)
}

fn shadowed(subnet: IpNet, port: &str) -> Fault {
    let message = format!("the route is not used, because {subnet} is the subnet of port `{port}`");
    Fault::new(message, "remove it, or use longer prefixes")
}
