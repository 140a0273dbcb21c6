//! When a stream's frames are due.

use std::{num::NonZeroU64, sync::Arc, time::Duration};

use crate::{Content, Recording};

/// A time that never comes.
pub(crate) const NEVER: u64 = u64::MAX;

/// How fast a stream goes, and for how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    /// Frames a second, on average.
    pub pps: f64,
    /// How they are spread.
    pub timing: Timing,
    /// Before the first.
    pub delay: Duration,
    /// It ends once so many are sent,
    pub frames: Option<u64>,
    /// or this long after the delay, whatever is still unsent,
    pub duration: Option<Duration>,
    /// or once its port has taken nothing for this long.
    pub patience: Option<Duration>,
}

/// How frames are spread in time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// Evenly.
    Constant,
    /// In groups.
    Burst {
        /// In each.
        frames: NonZeroU64,
        /// The rate within one, which may be infinite.
        peak_pps: f64,
    },
    /// Each gap is drawn from an exponential distribution, by this seed.
    Poisson(u64),
    /// With the gaps of its [`Recording`], scaled to the rate.
    Recorded,
    /// As fast as the port takes them. The rate sets only its share of that.
    Flood,
}

impl Pace {
    /// Evenly, from now on and for ever.
    pub fn constant(pps: f64) -> Self {
        let (timing, delay) = (Timing::Constant, Duration::ZERO);
        Self { pps, timing, delay, frames: None, duration: None, patience: None }
    }
}

/// All in nanoseconds.
enum Law {
    Even { gap: f64 },
    Burst { frames: u64, gap: f64, period: f64 },
    Poisson { gap: f64, random: fastrand::Rng, elapsed: f64 },
    Recorded { recording: Arc<Recording>, stretch: f64 },
}

impl Law {
    /// When frame `number` is due. A Poisson process has only its latest.
    #[inline(always)]
    fn offset(&self, number: u64) -> u64 {
        let real = |number: u64| number as i64 as f64;
        let nanos = match *self {
            Self::Even { gap } => real(number) * gap,
            Self::Burst { frames, gap, period } => {
                real(number / frames) * period + real(number % frames) * gap
            }
            Self::Poisson { elapsed, .. } => elapsed,
            Self::Recorded { ref recording, stretch } => recording.offset(number) * stretch,
        };
        (nanos + 0.5) as i64 as u64
    }
}

/// Walks the frames of a stream that one queue sends: one in every `stride`.
pub(crate) struct Pacer {
    law: Law,
    /// The stream's number for the next.
    pub number: u64,
    pub stride: u64,
    /// No frame of this number or over is sent.
    frames: u64,
    /// Nor any that is due so long after the start.
    span: u64,
    pub start: u64,
    /// How long after the start the next is due, or [`NEVER`].
    offset: u64,
}

impl Pacer {
    pub fn new(pace: &Pace, content: &Content, first: usize, stride: usize) -> Self {
        let gap = 1e9 / pace.pps;
        let law = match (pace.timing, content) {
            (Timing::Burst { frames, peak_pps }, _) => {
                let period = gap * frames.get() as f64;
                Law::Burst { frames: frames.get(), gap: gap.min(1e9 / peak_pps), period }
            }
            // Independent Poisson processes add up to one.
            (Timing::Poisson(seed), _) => {
                let random = fastrand::Rng::with_seed(seed ^ (first as u64) << 48);
                Law::Poisson { gap: gap * stride as f64, random, elapsed: 0.0 }
            }
            (Timing::Recorded, Content::Recorded(recording)) => {
                let stretch = recording.pps().map_or(0.0, |recorded| recorded / pace.pps);
                Law::Recorded { recording: Arc::clone(recording), stretch }
            }
            _ => Law::Even { gap },
        };
        let span = pace.duration.filter(|_| pace.timing != Timing::Flood).map_or(NEVER, nanos);
        let frames = pace.frames.unwrap_or(u64::MAX).min(1 << 62);
        let mut pacer =
            Self { law, number: first as u64, stride: stride as u64, frames, span, start: 0, offset: 0 };
        pacer.settle();
        pacer
    }

    /// Works out when the frame that it has come to is due.
    #[inline(always)]
    fn settle(&mut self) {
        if let Law::Poisson { gap, random, elapsed } = &mut self.law {
            *elapsed -= *gap * (1.0 - random.f64()).ln();
        }
        let offset = self.law.offset(self.number);
        self.offset = if self.number < self.frames && offset < self.span { offset } else { NEVER };
    }

    #[inline(always)]
    pub fn next_due(&self) -> u64 {
        self.start.saturating_add(self.offset)
    }

    /// Passes the frames that are due by `until`, as far as `times` has room for theirs, and says how many.
    #[inline]
    pub fn take(&mut self, until: u64, times: &mut [u64]) -> usize {
        let Some(until) = until.checked_sub(self.start) else { return 0 };
        for (count, time) in times.iter_mut().enumerate() {
            if self.offset > until {
                return count;
            }
            *time = self.start + self.offset;
            self.number += self.stride;
            self.settle();
        }
        times.len()
    }

    /// How many more frames are due by `now`. For a Poisson process it is the number to be expected.
    pub fn overdue(&self, now: u64) -> u64 {
        if self.next_due() > now {
            return 0;
        }
        let (until, left) =
            ((now - self.start).min(self.span - 1), (self.frames - self.number).div_ceil(self.stride));
        if let Law::Poisson { gap, .. } = self.law {
            return (1 + ((until - self.offset) as f64 / gap) as u64).min(left);
        }
        let (mut due, mut not_due) = (0, left);
        while not_due - due > 1 {
            let middle = due.midpoint(not_due);
            let is_due = self.law.offset(self.number + middle * self.stride) <= until;
            *(if is_due { &mut due } else { &mut not_due }) = middle;
        }
        not_due
    }

    /// Whether its frames so far took clearly longer than was asked, so that the rate was lower.
    pub fn is_stretched(&self, now: u64) -> bool {
        const SLACK: u64 = 100_000_000;
        let due = self.law.offset(self.number.min(self.frames).saturating_sub(1));
        now.saturating_sub(self.start).saturating_sub(due) > due / 20 + SLACK
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}
