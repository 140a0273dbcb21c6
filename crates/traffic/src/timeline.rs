use penstock_runtime::{Clock, Time};

/// More nanoseconds than a poll of full ports takes. The rest of a longer one was not spent waiting
/// for the device: the thread was off its CPU.
pub const LONGEST_POLL: u64 = 100_000;
/// A generator that is off its CPU for over this share of the time cannot blame the device, which
/// may have stood idle meanwhile, or have been waiting for the same CPU.
pub const MOST_HELD_UP: f64 = 0.1;

/// The clock that a trial runs by.
pub trait Timeline: Send {
    /// The time, which never goes back.
    fn now(&mut self) -> Time;

    /// Lets time pass, as there is nothing to send before `until`. It may return sooner.
    fn idle(&mut self, until: Time);

    /// A copy for another thread, if it is real time.
    fn clock(&self) -> Option<Clock> {
        None
    }
}

impl Timeline for Clock {
    fn now(&mut self) -> Time {
        Clock::now(self)
    }

    /// Frames may arrive at any moment, so this only eases off the rings that a peer is writing.
    fn idle(&mut self, _until: Time) {
        (0..8).for_each(|_| std::hint::spin_loop());
    }

    fn clock(&self) -> Option<Clock> {
        Some(*self)
    }
}

/// Time for files, which starts at zero and passes only when there is nothing to do.
#[derive(Default)]
pub struct FileTime(Time);

impl Timeline for FileTime {
    fn now(&mut self) -> Time {
        self.0
    }

    fn idle(&mut self, until: Time) {
        self.0 = self.0.max(until);
    }
}
