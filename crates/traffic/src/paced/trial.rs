use std::time::Duration;

use crate::{BadRequest, rate::FRAME_RATES};

/// A load and how long to offer it.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Trial {
    pub(super) pps: f64,
    pub(super) duration: Duration,
    pub(super) drain: Duration,
    pub(super) is_like_a_wire: bool,
    pub(super) is_timed: bool,
    pub(super) skims: bool,
    pub(super) sends_all: bool,
    pub(super) ends_early: bool,
}

impl Trial {
    /// The longest that a trial may send, or drain.
    pub const LONGEST: Duration = Duration::from_secs(365 * 86_400);
    /// The most of its drain that a trial waits out once it is told to stop.
    pub const DRAIN_WHEN_STOPPED: Duration = Duration::from_millis(100);

    /// `pps` over all ports for `duration`, and then `drain` for the last frames to come back.
    pub fn new(pps: f64, duration: Duration, drain: Duration) -> Result<Self, BadRequest> {
        if !FRAME_RATES.contains(&pps) {
            Err(BadRequest("the rate must come to between 0.001pps and 10Gpps".into()))
        } else if duration.is_zero() || duration.max(drain) > Self::LONGEST {
            Err(BadRequest("a trial must last some time, and at most 365 days".into()))
        } else {
            Ok(Self {
                pps,
                duration,
                drain,
                is_like_a_wire: false,
                is_timed: true,
                skims: false,
                sends_all: false,
                ends_early: false,
            })
        }
    }

    /// Holds one that came from elsewhere to the limits of [`new`](Self::new).
    pub fn checked(self) -> Result<Self, BadRequest> {
        Self::new(self.pps, self.duration, self.drain).map(|_| self)
    }

    /// Gives up a frame that finds the device's ring full when it is due, as a NIC would drop it.
    /// Frames that the generator itself delayed still wait for room, until a moment after the end.
    #[must_use]
    pub fn like_a_wire(self) -> Self {
        Self { is_like_a_wire: true, ..self }
    }

    /// Measures no latency, which lets the generator go faster.
    #[must_use]
    pub fn untimed(self) -> Self {
        Self { is_timed: false, ..self }
    }

    /// Counts what comes back as a port's counter would, and reads only a sample, which about doubles
    /// the rate that can be offered. Only the sample is timed, and shows duplicates or strangers.
    #[must_use]
    pub fn skimming(self) -> Self {
        Self { skims: true, ..self }
    }

    /// Goes on sending the frames that are still waiting at the end, for as long as the drain lasts.
    #[must_use]
    pub fn sending_all(self) -> Self {
        Self { sends_all: true, ..self }
    }

    /// Ends the drain as soon as every frame sent is back. A duplicate that comes later is missed.
    #[must_use]
    pub fn ending_early(self) -> Self {
        Self { ends_early: true, ..self }
    }

    /// How long after the end the last frames may go. FD.io CSIT allows 10 µs; the rest lets a
    /// generator near its limit make up for an interrupt.
    pub(super) fn grace(&self) -> Duration {
        if self.sends_all {
            return self.drain;
        } else if !self.is_like_a_wire {
            return Duration::ZERO;
        }
        let for_interrupts = Duration::from_micros(100).clamp(self.duration / 1000, self.duration / 100);
        Duration::from_micros(10) + for_interrupts
    }
}
