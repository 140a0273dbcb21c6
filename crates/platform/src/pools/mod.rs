//! Core pools, and the handing out of their cores.

mod choice;
mod cpusets;
mod division;
mod eviction;
pub(crate) mod interrupts;
mod isolate;
mod lease;
mod making;
mod pins;
mod reset;
mod scope;
mod status;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use division::Division;
pub use isolate::{Grant, Request};
use lease::Lease;
pub use making::Layout;
pub use scope::Means;
use scope::Scope;
pub use status::{Holder, Pool, PoolStatus, Status};

use crate::{Error, changes::Journal};

const RECORD: &str = "cores.json";

/// The pools whose state is in one folder. A method that changes them says what it did, or in a
/// dry run would do.
#[derive(Clone, Debug)]
pub struct Pools {
    state: PathBuf,
}

impl Pools {
    /// Those of the folder `state`, which need not exist.
    pub fn at(state: impl Into<PathBuf>) -> Self {
        Self { state: state.into() }
    }

    /// Whether the folder has a record of pools.
    pub fn are_recorded(&self) -> bool {
        self.state.join(RECORD).exists()
    }

    fn open(&self, is_dry: bool) -> Result<Journal<Division>, Error> {
        Journal::open(&self.state, RECORD, is_dry)
    }

    /// What to say where there are none.
    pub fn absence(&self) -> Error {
        let state = self.state.display();
        Error::Failed(match made_nearby() {
            Some(place) => format!(
                "{} has pools, but their state is not in {state}; name its folder with --state, or if it is lost run `penstock cores reset --force`",
                place.display()
            ),
            None => format!(
                "there are no pools in {state}; make them with `penstock cores init --dataplane CPUS`"
            ),
        })
    }

    /// `None` if there are no pools.
    pub fn status(&self) -> Result<Option<Status>, Error> {
        let journal = self.open(true)?;
        let (running, _) = Lease::all(&self.state)?;
        Ok(division_of(&journal).map(|division| Status::of(&division, holders(&running))))
    }
}

fn holders(leases: &[Lease]) -> Vec<Holder> {
    let mut holders = Vec::from_iter(leases.iter().map(|lease| lease.holder.clone()));
    holders.sort_by_key(|holder| (holder.pool, holder.cpus.first(), holder.pid));
    holders
}

/// The cgroup at or above this process's that has been divided.
fn made_nearby() -> Option<PathBuf> {
    let has_pools =
        |group: &_| Scope::by_affinity(Clone::clone(group)).group_of(Pool::Dataplane).path.exists();
    scope::membership()?.upwards().find(has_pools).map(|group| group.path)
}

/// The one on record, or else that of a container which has been granted some CPUs.
fn division_of(journal: &Journal<Division>) -> Option<Division> {
    journal.purpose().cloned().or_else(|| {
        let granted = scope::granted().filter(|_| made_nearby().is_none())?;
        Some(Division::implied(Scope::by_affinity(scope::membership()?.own), granted))
    })
}
