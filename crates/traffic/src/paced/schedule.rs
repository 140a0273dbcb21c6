use std::time::Duration;

use penstock_runtime::Time;

/// When each frame of a trial is due. Frames are evenly spaced, and the ports take turns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub start: Time,
    pub end: Time,
    /// Nanoseconds from one frame to the next.
    period: f64,
    /// The same in fixed point, with 64 bits of fraction, which is quicker to multiply by.
    fixed_period: u128,
    ports: u64,
    frames: u64,
}

impl Schedule {
    pub fn new(start: Time, duration: Duration, pps: f64, ports: usize) -> Self {
        // Without the margin, rounding could add a frame that is due just as the trial ends.
        let frames = (duration.as_secs_f64() * pps * (1.0 - 1e-14)).ceil() as u64;
        let period = 1e9 / pps;
        let fixed_period = (period * 2f64.powi(64)) as u128;
        Self { start, end: start + duration, period, fixed_period, ports: ports as u64, frames }
    }

    /// When `port` is due to send its frame numbered `sequence`.
    #[inline(always)]
    pub fn due(&self, port: usize, sequence: u64) -> Time {
        self.due_overall(sequence * self.ports + port as u64)
    }

    #[inline(always)]
    fn due_overall(&self, frame: u64) -> Time {
        const HALF: u128 = 1 << 63;
        Time(self.start.0 + ((u128::from(frame) * self.fixed_period + HALF) >> 64) as u64)
    }

    /// How many frames `port` should have sent by `now`.
    #[inline]
    pub fn due_by(&self, port: usize, now: Time) -> u64 {
        let mut frames = (((now.0 - self.start.0) as f64 / self.period) as u64).min(self.frames);
        while frames < self.frames && self.due_overall(frames) <= now {
            frames += 1;
        }
        (frames + self.ports - 1 - port as u64) / self.ports
    }

    /// Ends the trial at `now`, if that is sooner.
    pub fn cut_short(&mut self, now: Time) {
        self.frames = (0..self.ports as usize).map(|port| self.due_by(port, now)).sum();
        self.end = self.end.min(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_counted_from_the_moment_that_it_is_due() {
        for pps in [0.3, 7.0, 1e4, 14_880_952.38] {
            let schedule = Schedule::new(Time(1 << 60), Duration::from_secs(86_400), pps, 2);
            let last = schedule.due_by(1, schedule.end) - 1;
            for sequence in [0, 1, 2, 1000, last / 2, last] {
                let due = schedule.due(1, sequence);
                assert_eq!(
                    [due.0 - 1, due.0].map(|at| schedule.due_by(1, Time(at))),
                    [sequence, sequence + 1]
                );
            }
        }
    }

    #[test]
    fn the_count_is_rate_times_duration() {
        for (millis, pps, frames) in
            [(1000, 10.0, 10), (100, 30.0, 3), (1100, 1e3, 1100), (70, 1e8, 7_000_000), (1, 1.0, 1)]
        {
            let schedule = Schedule::new(Time(5), Duration::from_millis(millis), pps, 4);
            assert_eq!((0..4).map(|port| schedule.due_by(port, schedule.end)).sum::<u64>(), frames);
        }
    }
}
