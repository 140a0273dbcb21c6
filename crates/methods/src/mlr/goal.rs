//! What a search is asked to find.

use crate::Error;
use crate::limits::{self, MOST_TRIALS};

/// One throughput to find, and the evidence that it needs. Durations are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    /// A trial that loses a greater share than this is bad.
    pub loss_ratio: f64,
    /// The share of trial time that may be bad at a load which still passes.
    pub exceed_ratio: f64,
    /// The duration of the trials that look for the bounds.
    pub initial_trial_duration: f64,
    /// The duration of a full trial. Shorter ones can fail a load but never pass it.
    pub final_trial_duration: f64,
    /// The trial time over which a load is judged.
    pub duration_sum: f64,
    /// The search ends once (upper − lower) / upper is at most this.
    pub width: f64,
}

impl Goal {
    /// The non-drop rate, as FD.io CSIT defines it.
    pub const NDR: Self = Self {
        loss_ratio: 0.0,
        exceed_ratio: 0.5,
        initial_trial_duration: 1.0,
        final_trial_duration: 1.0,
        duration_sum: 21.0,
        width: 0.005,
    };

    /// The partial-drop rate, as FD.io CSIT defines it.
    pub const PDR: Self = Self { loss_ratio: 0.005, ..Self::NDR };

    /// Refuses a goal that no search could meet.
    pub fn check(&self) -> Result<(), Error> {
        limits::ratio("loss ratio", self.loss_ratio)?;
        limits::ratio("exceed ratio", self.exceed_ratio)?;
        limits::width(self.width)?;
        let (initial, full, sum) =
            (self.initial_trial_duration, self.final_trial_duration, self.duration_sum);
        limits::seconds("final trial duration", full)?;
        limits::seconds("initial trial duration", initial)?;
        limits::seconds("duration sum", sum)?;
        limits::require(initial <= full, || {
            format!("the initial trial duration ({initial} s) must not exceed the final one ({full} s)")
        })?;
        limits::require(sum / full <= f64::from(MOST_TRIALS), || {
            format!(
                "a duration sum of {sum} s takes over {MOST_TRIALS} trials of {full} s at each load; \
                 lower it or lengthen the trials"
            )
        })
    }

    /// Two bounds take the duration sum between them if all trials agree. Noise adds some.
    pub(super) fn expected_full_trials(&self) -> f64 {
        (self.duration_sum / self.final_trial_duration).ceil() + 1.0
    }
}
