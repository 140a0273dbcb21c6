//! Trials in which the device is changed, or keeps sessions.

use std::{
    panic, thread,
    time::{Duration, Instant},
};

use penstock_stateful::{Outcome, Scenario};
use penstock_traffic::{Report, Trial};

use super::Rig;
use crate::{devices::Errand, run::Confined};

/// Sessions that have been idle for longer may soon expire, so they are opened again.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// In seconds. With [`FRESH_FOR`] it is under the 240 s for which a closed TCP session is kept.
const LONGEST_RAMP: f64 = 120.0;
/// Of the device's rate: the loads at which its table is filled, until one opens every session.
const RAMPS: [f64; 3] = [0.05, 0.01, 0.002];

impl Rig<'_> {
    /// Runs `trial`, and `delay` into it adds `count` entries that its traffic does not use. Says how
    /// long that took.
    pub fn grow_during(
        &mut self,
        trial: Trial,
        delay: Duration,
        count: usize,
    ) -> Result<(Report, Duration), String> {
        let errand = Errand::Grow { from: self.added, to: self.added + count };
        self.added += count;
        self.device.get_ready_to(errand, self.kind, &self.order)?;
        self.settle()?;
        let Self { source, device, order, .. } = self;
        let (report, taken) = thread::scope(|scope| {
            let change = scope.spawn(|| {
                let _aside = Confined::to(&[order.spare_cpu]);
                thread::sleep(delay);
                device.run_errand()
            });
            (source.paced(trial), change.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
        });
        let taken = taken?;
        Ok((self.close(report?)?, taken))
    }

    /// One transaction on each session, at `tps`: on new sessions or on open ones, as its kind wants.
    pub fn transact(&mut self, scenario: &Scenario, tps: f64) -> Result<Outcome, String> {
        match self.loaded.case.job.function() {
            None => {}
            Some(_) if scenario.kind.is_cps() => {
                self.device.get_ready_to(Errand::Forget, self.kind, &self.order)?;
                self.device.run_errand()?;
            }
            Some(_) if self.filled.is_some_and(|when| when.elapsed() < FRESH_FOR) => {}
            Some(_) => self.fill(scenario)?,
        }
        self.pass(tps)
    }

    fn fill(&mut self, scenario: &Scenario) -> Result<(), String> {
        let mut opened = 0;
        for share in RAMPS {
            let least = (f64::from(scenario.sessions) / LONGEST_RAMP).max(1000.0);
            let tps = (self.sounding.capacity * share / scenario.kind.packets() as f64).max(least);
            opened = self.pass(tps)?.transactions.established;
            if self.filled.is_some_and(|when| when.elapsed() < FRESH_FOR) {
                return Ok(());
            }
        }
        Err(format!(
            "even at a light load, the data plane opened only {opened} of {} sessions",
            scenario.sessions
        ))
    }

    fn pass(&mut self, tps: f64) -> Result<Outcome, String> {
        self.settle()?;
        self.seen.forget();
        let outcome = self.source.transact(tps, self.drain)?;
        self.device.check()?;
        if outcome.transactions.established == outcome.transactions.asked {
            self.filled = Some(Instant::now());
        }
        // The last acknowledgements may still be on their way.
        self.is_quiet = false;
        self.settle().map(|()| outcome)
    }
}
