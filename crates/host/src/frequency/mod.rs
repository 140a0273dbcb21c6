//! Holding cores at one frequency, and putting back what was there.

mod cpufreq;
mod journal;
#[cfg(test)]
mod tests;

use std::path::Path;

use cpufreq::Cpufreq;
use journal::Journal;

/// Holds cores at one frequency until it is dropped. CPUs that share a cpufreq policy with them are
/// held too.
#[derive(Debug)]
pub struct Frequency {
    cpufreq: Cpufreq,
    journal: Journal,
}

impl Frequency {
    /// Says why `cpus` cannot be held at `mhz`, and changes nothing.
    pub fn check(cpus: &[usize], mhz: u32) -> Result<(), String> {
        Cpufreq::local().plan(cpus, mhz).map(drop)
    }

    /// Records the old limits in `journal`, then holds `cpus` at `mhz`. A failure undoes it all.
    pub fn hold(cpus: &[usize], mhz: u32, journal: &Path) -> Result<Self, String> {
        Self::hold_through(Cpufreq::local(), cpus, mhz, journal)
    }

    /// Puts back what a killed holder left in `journal`, and says whether there was anything. A
    /// holder that lives is left alone.
    pub fn restore(journal: &Path) -> Result<bool, String> {
        Self::restore_through(&Cpufreq::local(), journal)
    }

    fn hold_through(cpufreq: Cpufreq, cpus: &[usize], mhz: u32, path: &Path) -> Result<Self, String> {
        let plan = cpufreq.plan(cpus, mhz)?;
        let busy = || format!("another run is holding the frequency, and has locked {}", path.display());
        let journal = Journal::lock(path)?.ok_or_else(busy)?;
        // Otherwise a killed holder's limits would be recorded as the ones to return to.
        put_back(&cpufreq, &journal)?;
        let old: Vec<_> = plan.iter().map(|limits| cpufreq.limits(limits.cpu)).collect::<Result<_, _>>()?;
        journal.record(&cpufreq.boot(), &old)?;
        let held = Self { cpufreq, journal };
        plan.iter().try_for_each(|&limits| held.cpufreq.set(limits))?;
        plan.iter().try_for_each(|&limits| held.cpufreq.confirm(limits))?;
        Ok(held)
    }

    fn restore_through(cpufreq: &Cpufreq, path: &Path) -> Result<bool, String> {
        // An empty journal may be root's, and is no reason for anyone else to fail.
        if !path.metadata().is_ok_and(|journal| journal.len() > 0) {
            return Ok(false);
        }
        Journal::lock(path)?.map_or(Ok(false), |journal| put_back(cpufreq, &journal))
    }
}

impl Drop for Frequency {
    fn drop(&mut self) {
        // After a failure the journal stays, and `restore` tries again and reports it.
        let _ = put_back(&self.cpufreq, &self.journal);
    }
}

fn put_back(cpufreq: &Cpufreq, journal: &Journal) -> Result<bool, String> {
    let old = journal.read(&cpufreq.boot())?;
    // One policy's failure must not keep the others from being restored.
    let outcomes: Vec<_> = old.iter().map(|&limits| cpufreq.set(limits)).collect();
    outcomes.into_iter().collect::<Result<(), _>>()?;
    // The kernel shows new limits a little late, and the next holder must not record ours.
    old.iter().for_each(|&limits| drop(cpufreq.confirm(limits)));
    journal.clear()?;
    Ok(!old.is_empty())
}
