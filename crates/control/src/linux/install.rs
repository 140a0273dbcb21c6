//! Bringing a VRF's routes from Linux into line with the copy of their table.

use std::sync::Arc;

use foldhash::HashSet;
use penstock_dataplane::{Control, Handle, Owner, RouteChange, Target};

use super::{Warnings, plan::Plan, route::Key, tables::Tables};

/// The most changes for which others are kept waiting for the data plane's tables.
pub const BATCH: usize = 4096;

pub struct Installer<'a> {
    pub handle: &'a Handle,
    pub plan: &'a Plan,
    pub tables: &'a Tables,
    pub warnings: &'a mut Warnings,
    /// The keys that each VRF has a route for.
    pub installed: &'a mut HashSet<(usize, Key)>,
}

impl<'a> Installer<'a> {
    /// Nothing once an apply has made the plan's port indexes wrong. The next plan starts afresh.
    fn control(&self) -> Option<Control<'a>> {
        Some(self.handle.control()).filter(|control| Arc::ptr_eq(control.settings(), &self.plan.settings))
    }

    fn target(&mut self, vrf: usize, key: &Key) -> Option<Target> {
        self.tables.routes.get(key)?.iter().find_map(|way| self.plan.target(vrf, way, self.warnings))
    }

    /// Changes just what differs, in every VRF.
    pub fn all(&mut self) -> Option<()> {
        self.installed.clear();
        for (vrf, table) in self.plan.tables() {
            let mut stale = Vec::new();
            for route in self.control()?.routes(vrf).filter(|route| route.owner == Owner::Linux) {
                let key = Key { table, prefix: route.prefix, metric: route.metric };
                self.installed.insert((vrf, key));
                if self.target(vrf, &key) != Some(route.target) {
                    stale.push(key);
                }
            }
            let is_new = |key: &&Key| key.table == table && !self.installed.contains(&(vrf, **key));
            let mut keys: Vec<Key> = self.tables.routes.keys().filter(is_new).copied().collect();
            keys.sort_unstable_by_key(|key| key.prefix);
            // The new ones go first, as they may cover what the others leave.
            keys.extend(stale);
            self.some(vrf, &keys)?;
        }
        Some(())
    }

    /// Changes the routes at `keys`, each of which comes once.
    pub fn some(&mut self, vrf: usize, keys: &[Key]) -> Option<()> {
        for keys in keys.chunks(BATCH) {
            let change = |&key: &Key| match self.target(vrf, &key) {
                Some(target) => {
                    Some((key, RouteChange::Replace { prefix: key.prefix, metric: key.metric, target }))
                }
                None => self.installed.contains(&(vrf, key)).then(|| (key, deletion(key))),
            };
            let (keys, changes): (Vec<_>, Vec<_>) = keys.iter().filter_map(change).unzip();
            let mut control = self.control()?;
            let is_made = control.change_routes(vrf, Owner::Linux, &changes).is_ok();
            for (key, change) in keys.into_iter().zip(changes) {
                let is_kept = matches!(change, RouteChange::Replace { .. });
                if (is_made || self.alone(&mut control, vrf, key, change)) && is_kept {
                    self.installed.insert((vrf, key));
                } else {
                    self.installed.remove(&(vrf, key));
                }
            }
        }
        Some(())
    }

    /// Makes one change of a batch that was refused, or else leaves no route at its key.
    fn alone(&mut self, control: &mut Control, vrf: usize, key: Key, change: RouteChange) -> bool {
        let Err(error) = control.change_routes(vrf, Owner::Linux, &[change]) else { return true };
        let name = &self.plan.settings.vrfs[vrf].name;
        self.warnings.once(format!("VRF {name} skips a route of Linux's: {}", error.message));
        let _ = control.change_routes(vrf, Owner::Linux, &[deletion(key)]);
        false
    }
}

fn deletion(Key { prefix, metric, .. }: Key) -> RouteChange {
    RouteChange::Delete { prefix, metric: Some(metric), target: None }
}
