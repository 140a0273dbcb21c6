use std::{
    ops::Add,
    time::{Duration, Instant, SystemTime},
};

/// Nanoseconds since the Unix epoch, by a [`Clock`] or a capture file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

/// The processor's time-stamp counter, which ticks at a fixed rate whatever the core's frequency.
#[inline(always)]
pub fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has RDTSC, which touches no memory.
    unsafe {
        std::arch::x86_64::_rdtsc()
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: Linux lets user space read the virtual counter, which touches no memory.
    unsafe {
        let ticks;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    }
}

/// Turns readings of [`cycles`] into times that start from the wall clock and never step.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Time,
    start_cycles: u64,
    /// Fixed point, with 32 bits of fraction.
    nanos_per_cycle: u64,
}

impl Clock {
    /// The process's clock. The first call takes 10 ms to measure the counter's rate.
    pub fn system() -> Self {
        static CLOCK: std::sync::LazyLock<Clock> = std::sync::LazyLock::new(Clock::calibrate);
        *CLOCK
    }

    fn calibrate() -> Self {
        // Of several readings, the quickest is the one that nothing interrupted.
        let read_both = || {
            let tries = (0..16).map(|_| (cycles(), Instant::now(), cycles()));
            let quickest = tries.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
            quickest.map(|(before, instant, after)| (instant, before.midpoint(after))).expect("16 tries")
        };
        let (first_instant, first_cycles) = read_both();
        std::thread::sleep(Duration::from_millis(10));
        let (instant, start_cycles) = read_both();
        let elapsed_cycles = u128::from(start_cycles.wrapping_sub(first_cycles).max(1));
        Self {
            start: Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            start_cycles,
            nanos_per_cycle: (((instant - first_instant).as_nanos() << 32) / elapsed_cycles) as u64,
        }
    }

    /// The time at which [`cycles`] read `cycles`.
    #[inline]
    pub fn at(&self, cycles: u64) -> Time {
        let elapsed = u128::from(cycles.saturating_sub(self.start_cycles));
        Time(self.start.0 + ((elapsed * u128::from(self.nanos_per_cycle)) >> 32) as u64)
    }

    /// The time now.
    #[inline]
    pub fn now(&self) -> Time {
        self.at(cycles())
    }

    /// The rate of [`cycles`].
    pub fn cycles_per_second(&self) -> f64 {
        1e9 * 2f64.powi(32) / self.nanos_per_cycle as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_scale_to_nanoseconds_for_years() {
        let clock = Clock { start: Time(7), start_cycles: 100, nanos_per_cycle: 1 << 30 };
        let decade = 10 * 365 * 86_400 * 1_000_000_000;
        assert_eq!(clock.cycles_per_second(), 4e9);
        assert_eq!((clock.at(0), clock.at(100 + 4 * decade)), (Time(7), Time(7 + decade)));
    }
}
