//! The state of a search: which load to offer next, and which trials to believe.
//! Loads are packets a trial.

use super::model::Sample;
use super::posterior::{COARSE, Estimate, FINE, estimate};

/// The estimate is renewed whenever the trials have grown by this factor.
const GROWTH: f64 = 1.35;
/// Trials before the first probe. Until then the estimate itself moves far enough.
const OPENING: usize = 5;

pub struct Soak {
    target: f64,
    min: f64,
    max: f64,
    samples: Vec<Sample>,
    /// Past medians, each with the number of trials that it knew.
    medians: Vec<(usize, f64)>,
    /// How far above the estimate a probe goes, as a share of it.
    reach: f64,
}

impl Soak {
    pub fn new(target: f64, min: f64, max: f64) -> Self {
        Self { target, min, max, samples: Vec::new(), medians: Vec::new(), reach: 0.01 }
    }

    /// Trials at the estimate put it to the test, but may never lose a packet. So every other
    /// trial is a probe above it, which shows how losses grow.
    fn probing(&self) -> bool {
        self.samples.len() >= OPENING && self.samples.len() % 2 == 1
    }

    pub fn next_load(&mut self) -> f64 {
        let count = self.samples.len();
        if count == 0 {
            return self.min.midpoint(self.max);
        }
        if count == 1 || self.samples.iter().all(|s| s.lost <= self.target * s.offered) {
            return self.max;
        }
        let median = match self.medians.last() {
            Some(&(known, median)) if (count as f64) < GROWTH * known as f64 => median,
            _ => {
                let median = self.estimate(COARSE).median.clamp(self.min, self.max);
                self.medians.push((count, median));
                median
            }
        };
        if self.probing() { (median * (1.0 + self.reach)).min(self.max) } else { median }
    }

    pub fn record(&mut self, offered: f64, lost: f64) {
        if self.probing() {
            // These steps settle where about three probes in ten lose clearly too much.
            if lost > 2.0 * self.target * offered {
                self.reach = (self.reach / 3.0).max(1.0 / offered.max(1.0));
            } else if offered < self.max {
                self.reach *= 1.6;
            }
        }
        self.samples.push(Sample::new(offered, lost));
    }

    /// No model need hold in deep overload, where a count of millions would outweigh all else.
    /// So early trials are left out if the search has since stayed below them.
    fn estimate(&self, share: f64) -> Estimate {
        let recent = self.samples.iter().skip(self.samples.len() / 3).map(|s| s.offered).fold(0.0, f64::max);
        let mut lossy: Vec<f64> =
            self.samples.iter().filter(|s| s.lost > self.target * s.offered).map(|s| s.offered).collect();
        lossy.sort_by(f64::total_cmp);
        // The lowest lossy trial always stays, or nothing would bound the estimate from above.
        let ceiling = lossy.first().map_or(self.max, |&load| {
            // A loss at a load that the device can forward may be a stall. Trials above all that it
            // has forwarded lose for another reason, and would hide that.
            let forwarded = self.samples.iter().map(|s| s.offered - s.lost).fold(0.0, f64::max);
            if load <= forwarded { recent.min(forwarded) } else { recent }.max(load)
        });
        let near: Vec<Sample> = self.samples.iter().filter(|s| s.offered <= ceiling).copied().collect();
        estimate(&near, self.target, self.max, share)
    }

    /// The estimate, with its interval stretched towards what the last quarter of the trials say alone.
    /// They disagree if the device has drifted, or if its curve is unlike those that were fitted.
    pub fn conclusion(&self) -> Estimate {
        let Estimate { lower, median, upper } = self.estimate(FINE);
        let late = &self.samples[self.samples.len() * 3 / 4..];
        // So few trials may say next to nothing, which must not swamp the rest.
        let pull = (estimate(late, self.target, self.max, COARSE).median - median)
            .max(lower - upper)
            .min(upper - lower);
        Estimate { lower: lower + pull.min(0.0) / 2.0, median, upper: upper + pull.max(0.0) / 2.0 }
    }

    /// Whether the maximum load lost so clearly less than the target that no model is needed.
    pub fn maximum_passes(&self) -> bool {
        let (allowed, lost) = self.totals(self.samples.iter().filter(|s| s.offered >= self.max));
        let (allowed_anywhere, lost_anywhere) = self.totals(self.samples.iter());
        poisson_limit(lost) <= allowed && lost_anywhere <= allowed_anywhere
    }

    /// Whether the trials bear out the estimate: over the second half of the search it held still,
    /// and the trials at it did not lose far more than the target.
    pub fn agrees_with(&self, estimate: Estimate, tolerance: f64) -> bool {
        let median = estimate.median.clamp(self.min, self.max);
        let mut late = self.medians.iter().filter(|&&(known, _)| 2 * known >= self.samples.len());
        let (allowed, lost) = self.totals(self.samples.iter().step_by(2).skip(self.samples.len() / 4));
        late.all(|&(_, past)| (past - median).abs() <= tolerance * median)
            && lost <= 5.0 * poisson_limit(allowed)
    }

    /// The loss that the target allows some trials, and the loss that they had.
    fn totals<'a>(&self, samples: impl Iterator<Item = &'a Sample>) -> (f64, f64) {
        let add = |(allowed, lost), s: &Sample| (allowed + self.target * s.offered, lost + s.lost);
        samples.fold((0.0, 0.0), add)
    }
}

/// Roughly the highest mean of which a Poisson count can be a low draw, at 97.5%.
fn poisson_limit(count: f64) -> f64 {
    ((count + 1.0).sqrt() + 1.0).powi(2)
}
