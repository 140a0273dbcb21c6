//! What trials mean for a goal. The MLRsearch specification fixes all of this.

use super::Goal;
use crate::Trial;

/// What the trials at one load make of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The load passes, however the missing trials would turn out.
    Lower,
    /// The load fails, however the missing trials would turn out.
    Upper,
    /// More trials are needed.
    Undecided,
}

impl Goal {
    pub(super) fn is_good(&self, trial: &Trial) -> bool {
        trial.loss_ratio() <= self.loss_ratio
    }

    pub(super) fn is_full(&self, trial: &Trial) -> bool {
        trial.duration >= self.final_trial_duration
    }

    /// Classifies a load by all the trials run at it.
    pub fn classify(&self, trials: &[Trial]) -> Class {
        let seconds = |good, full| -> f64 {
            let kind = trials.iter().filter(|t| self.is_full(t) == full && self.is_good(t) == good);
            kind.map(|t| t.duration).sum()
        };
        let exceed = self.exceed_ratio;
        // Good short trials cannot pass a load; they only excuse bad short ones.
        let excused = seconds(true, false) * exceed / (1.0 - exceed);
        let bad = seconds(false, true) + (seconds(false, false) - excused).max(0.0);
        let good = seconds(true, true);
        let total = self.duration_sum.max(good + bad);
        let tolerated = total * exceed;
        match (bad <= tolerated, total - good <= tolerated) {
            (true, true) => Class::Lower,
            (false, false) => Class::Upper,
            _ => Class::Undecided,
        }
    }

    /// The forwarding rate that the tolerated share of full trials at one load falls short of.
    /// Trial time missing from the duration sum counts as forwarding nothing.
    pub fn conditional_throughput(&self, trials: &[Trial]) -> f64 {
        let mut full: Vec<_> = trials.iter().filter(|t| self.is_full(t)).collect();
        let seconds = |good| full.iter().filter(|t| self.is_good(t) == good).map(|t| t.duration).sum::<f64>();
        let mut wanted = self.duration_sum.max(seconds(true) + seconds(false)) * (1.0 - self.exceed_ratio);
        full.sort_by(|a, b| a.loss_ratio().total_cmp(&b.loss_ratio()));
        for alike in full.chunk_by(|a, b| a.loss_ratio() == b.loss_ratio()) {
            wanted -= alike.iter().map(|t| t.duration).sum::<f64>();
            if wanted <= 0.0 {
                return alike[0].forwarding_rate();
            }
        }
        // A load that passed has enough trials, so only rounding can have left some time wanting.
        let slowest = full.last().filter(|_| self.classify(trials) == Class::Lower);
        slowest.map_or(0.0, |trial| trial.forwarding_rate())
    }

    /// The relevant lower and upper bounds among loads given in rising order, each with its trials:
    /// the lowest load that fails, and the highest that passes beneath it.
    pub fn relevant_bounds<'a, L>(
        &self,
        loads: impl IntoIterator<Item = (L, &'a [Trial])>,
    ) -> (Option<L>, Option<L>) {
        let mut lower = None;
        for (load, trials) in loads {
            match self.classify(trials) {
                Class::Lower => lower = Some(load),
                Class::Upper => return (lower, Some(load)),
                Class::Undecided => {}
            }
        }
        (lower, None)
    }

    /// The highest load that this trial would have passed, had the device forwarded at the same rate.
    pub(super) fn implied_limit(&self, trial: &Trial) -> f64 {
        trial.forwarding_rate() / (1.0 - self.loss_ratio)
    }
}
