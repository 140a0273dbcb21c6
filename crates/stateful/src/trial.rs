use std::time::Duration;

use penstock_ports::PortError;

/// A load, and how long to offer it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    /// Transactions to start each second.
    pub tps: f64,
    /// How long to go round the sessions. Without one, each is visited once.
    pub duration: Option<Duration>,
    /// The longest wait for the last transactions to end.
    pub drain: Duration,
}

impl Trial {
    /// Every session once, with half a second to drain.
    pub fn once(tps: f64) -> Self {
        Self { tps, duration: None, drain: Duration::from_millis(500) }
    }

    /// How many transactions it asks of so many `sessions`, and in what time.
    pub fn extent(&self, sessions: u32) -> Result<(u64, Duration), PortError> {
        let refuse = |why: &str| Err(PortError::BadInput(why.into()));
        if !(1e-3..=1e9).contains(&self.tps) {
            return refuse("the rate must be between 0.001 and 1G transactions a second");
        }
        let duration = self.duration.unwrap_or(Duration::from_secs_f64(f64::from(sessions) / self.tps));
        if duration.is_zero() || duration.max(self.drain) > penstock_traffic::Trial::LONGEST {
            return refuse("a trial must last some time, and at most 365 days");
        }
        // Without the margin, rounding could add one that is due just as the trial ends.
        let timed = (duration.as_secs_f64() * self.tps * (1.0 - 1e-14)).ceil() as u64;
        Ok((if self.duration.is_some() { timed } else { sessions.into() }, duration))
    }
}

/// How long after the end of `duration` the last transactions may start, to make up for an interrupt.
pub(crate) fn grace(duration: Duration) -> Duration {
    Duration::from_micros(10) + Duration::from_micros(100).clamp(duration / 1000, duration / 100)
}
