//! What a search is asked to find.

use crate::Error;

/// The narrowest width that a goal may ask for.
const MIN_WIDTH: f64 = 1e-9;
/// The most trials that a goal may need to classify one load.
const MAX_TRIALS_A_LOAD: f64 = 10_000.0;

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
        let refuse = |reason| Err(Error::BadSettings(reason));
        for (name, ratio) in [("loss ratio", self.loss_ratio), ("exceed ratio", self.exceed_ratio)] {
            if !(0.0..1.0).contains(&ratio) {
                return refuse(format!("the {name} must be at least 0 and below 1, not {ratio}"));
            }
        }
        if !(MIN_WIDTH..1.0).contains(&self.width) {
            return refuse(format!("the width must be at least {MIN_WIDTH} and below 1, not {}", self.width));
        }
        let (initial, full) = (self.initial_trial_duration, self.final_trial_duration);
        for (name, seconds) in [
            ("final trial duration", full),
            ("initial trial duration", initial),
            ("duration sum", self.duration_sum),
        ] {
            if !(seconds > 0.0 && seconds.is_finite()) {
                return refuse(format!("the {name} must be finite and above zero, not {seconds} s"));
            }
        }
        if initial > full {
            return refuse(format!(
                "the initial trial duration ({initial} s) must not exceed the final one ({full} s)"
            ));
        }
        if self.duration_sum / full > MAX_TRIALS_A_LOAD {
            return refuse(format!(
                "a duration sum of {} s takes over {MAX_TRIALS_A_LOAD} trials of {full} s at each load; \
                 lower it or lengthen the trials",
                self.duration_sum
            ));
        }
        Ok(())
    }
}
