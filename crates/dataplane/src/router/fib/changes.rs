//! Adding and deleting routes while packets flow.

use std::sync::Arc;

use ipnet::IpNet;

use super::{Fib, Owner, rib::Candidate};
use crate::{Hop, Target};

/// The most routes of one prefix that can be added.
const MOST_RIVALS: usize = 64;

/// A change to one route. A prefix has no host bits set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum RouteChange {
    /// Fails if the prefix has a different route with this metric.
    Add { prefix: IpNet, metric: u32, target: Target },
    /// Takes the place of any route with this metric.
    Replace { prefix: IpNet, metric: u32, target: Target },
    /// Deletes the best route that has what is given, and fails if there is none.
    Delete { prefix: IpNet, metric: Option<u32>, target: Option<Target> },
}

impl RouteChange {
    /// The prefix that it is about.
    pub fn prefix(&self) -> IpNet {
        let (Self::Add { prefix, .. } | Self::Replace { prefix, .. } | Self::Delete { prefix, .. }) = self;
        *prefix
    }
}

/// Why a list of changes was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[allow(missing_docs)]
pub struct RouteError {
    /// The place of the change at fault.
    pub index: usize,
    pub message: String,
}

impl Fib {
    /// Workers see nothing of `changes` until all have been found sound.
    pub fn change(&mut self, owner: Owner, changes: &[RouteChange]) -> Result<(), RouteError> {
        // Each prefix with its routes before the change, and its best target after.
        let mut steps = Vec::with_capacity(changes.len());
        let at = |index| move |message| RouteError { index, message };
        let noted = changes.iter().enumerate().try_for_each(|(index, change)| {
            let (prefix, old) = (change.prefix(), self.rib.candidates(change.prefix()));
            let new = self.changed(old.clone(), owner, change).map_err(at(index))?;
            steps.push((prefix, old, self.rib.set(prefix, new)));
            Ok(())
        });
        let mut installed = 0;
        let outcome = noted.and_then(|()| {
            steps.iter().try_for_each(|(prefix, _, target)| {
                installed += 1;
                self.lead(*prefix, target.as_deref()).map_err(|error| at(installed - 1)(error.to_string()))
            })
        });
        if outcome.is_err() {
            steps.iter().rev().for_each(|(prefix, old, _)| _ = self.rib.set(*prefix, old.clone()));
            steps[..installed].iter().for_each(|&(prefix, ..)| self.install_or_warn(prefix));
        }
        self.hops.reclaim();
        outcome
    }

    /// One prefix's `routes` after `change`.
    fn changed(
        &mut self,
        mut routes: Vec<Candidate>,
        owner: Owner,
        change: &RouteChange,
    ) -> Result<Vec<Candidate>, String> {
        let may_touch =
            |route: &Candidate| route.owner == owner || (route.owner, owner) == (Owner::File, Owner::Api);
        let prefix = change.prefix();
        if let Some(&port) = self.rib.subnets.get(&prefix).filter(|_| owner == Owner::Api)
            && !(matches!(change, RouteChange::Delete { .. }) && routes.iter().any(may_touch))
        {
            return Err(format!("{prefix} is the subnet of port `{}`", self.router.interfaces[port].name));
        }
        let (metric, target) = match change {
            RouteChange::Delete { metric, target, .. } => {
                let is_meant = |route: &&Candidate| {
                    may_touch(route)
                        && metric.is_none_or(|metric| metric == route.metric)
                        && target.as_ref().is_none_or(|target| *target == *route.target)
                };
                let doomed = routes.iter().find(is_meant).cloned().ok_or_else(|| match routes.first() {
                    None => format!("there is no route for {prefix}"),
                    Some(_) if routes.iter().any(may_touch) => format!("no route for {prefix} is like that"),
                    Some(_) => format!("the route for {prefix} has another owner"),
                })?;
                routes.retain(|route| {
                    !(may_touch(route) && (route.metric, &route.target) == (doomed.metric, &doomed.target))
                });
                return Ok(routes);
            }
            RouteChange::Add { metric, target, .. } | RouteChange::Replace { metric, target, .. } => {
                (*metric, target)
            }
        };
        let is_rival = |route: &Candidate| may_touch(route) && route.metric == metric;
        if matches!(change, RouteChange::Add { .. })
            && routes.iter().any(|route| is_rival(route) && *route.target != *target)
        {
            return Err(format!("{prefix} has a different route with metric {metric}"));
        }
        routes.retain(|route| !is_rival(route) || (route.owner != owner && *route.target == *target));
        let is_routed = |hop: &Hop| self.router.routed.binary_search(&hop.port).is_ok();
        if prefix != prefix.trunc() || target.hops().len() > Hop::MOST || !target.hops().iter().all(is_routed)
        {
            return Err(format!("the route for {prefix} does not suit this VRF"));
        } else if routes.len() >= MOST_RIVALS {
            return Err(format!("{prefix} has {MOST_RIVALS} routes already"));
        }
        routes.push(Candidate { metric, owner, target: self.shared(target) });
        Ok(routes)
    }

    /// One copy of `target` for all the routes that have it.
    fn shared(&mut self, target: &Target) -> Arc<Target> {
        if let Some(known) = self.targets.get(target) {
            return Arc::clone(known);
        } else if self.targets.len() == self.targets.capacity() {
            self.targets.retain(|known| Arc::strong_count(known) > 1);
            self.targets.reserve(self.targets.len() + 16);
        }
        let new = Arc::new(target.clone());
        self.targets.insert(Arc::clone(&new));
        new
    }
}
