use penstock_runtime::Time;

use crate::{
    Limit,
    timeline::{LONGEST_POLL, MOST_HELD_UP},
};

/// Where the time has gone since a sender last kept up.
#[derive(Default)]
pub struct Backlog {
    noted: Option<Time>,
    /// Why the last batch left frames due.
    cause: Option<Limit>,
    /// Nanoseconds, indexed by [`Limit`].
    spent: [u64; 3],
    /// The part of the device's time for which the generator was off its CPU.
    held_up: u64,
    /// Nanoseconds of the whole trial for which the generator was over a batch behind, or off its CPU.
    pub lagged: u64,
}

impl Backlog {
    /// Notes a poll, and why it left frames due, if it did.
    pub fn note(&mut self, now: Time, cause: Option<Limit>) {
        let elapsed = self.noted.map_or(0, |noted| now.0 - noted.0);
        if self.cause == Some(Limit::Device) {
            self.held_up += elapsed.saturating_sub(LONGEST_POLL);
        }
        if self.cause == Some(Limit::Generator) || elapsed > LONGEST_POLL {
            self.lagged += elapsed;
        }
        match cause {
            None => (self.spent, self.held_up) = ([0; 3], 0),
            // Frames that piled up while nothing was refused are the generator's doing.
            Some(_) => self.spent[self.cause.unwrap_or(Limit::Generator) as usize] += elapsed,
        }
        (self.noted, self.cause) = (Some(now), cause);
    }

    /// Why it is behind, if it is.
    pub fn chief_cause(&self) -> Option<Limit> {
        let latest = self.cause?;
        // Of equals the last wins.
        let causes = [Limit::Device, Limit::Generator, Limit::Link, latest];
        let was_held_up = self.held_up as f64 > MOST_HELD_UP * self.spent[Limit::Device as usize] as f64;
        match causes.into_iter().max_by_key(|&cause| self.spent[cause as usize])? {
            Limit::Device if was_held_up => Some(Limit::Generator),
            chief => Some(chief),
        }
    }
}
