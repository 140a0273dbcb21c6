use std::{collections::BTreeMap, time::Duration};

/// One thread's events, each with a deadline. It reads no clock, so a test can move time as it likes.
///
/// ```
/// # use penstock_kit as penstock;
/// use std::time::Duration;
///
/// let (mut timers, now) = (penstock::Timers::new(), Duration::ZERO);
/// timers.set(now + Duration::from_secs(1), "announce");
/// let retry = timers.set(now + Duration::from_millis(200), "retry");
/// assert_eq!(timers.cancel(retry), Some("retry"));
///
/// assert_eq!(timers.pop_due(now + Duration::from_millis(999)), None);
/// assert_eq!(timers.pop_due(now + Duration::from_secs(1)), Some("announce"));
/// ```
#[derive(Debug)]
pub struct Timers<T> {
    events: BTreeMap<Timer, T>,
    ever_set: u64,
}

/// Names an event in [`Timers`], to cancel it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer(Duration, u64);

impl<T> Timers<T> {
    /// One with no events.
    pub fn new() -> Self {
        Self { events: BTreeMap::new(), ever_set: 0 }
    }

    /// Has `event` fall due at `deadline`, after any that were set earlier for the same time.
    pub fn set(&mut self, deadline: Duration, event: T) -> Timer {
        self.ever_set += 1;
        let timer = Timer(deadline, self.ever_set);
        self.events.insert(timer, event);
        timer
    }

    /// Takes an event back, unless it has been taken already.
    pub fn cancel(&mut self, timer: Timer) -> Option<T> {
        self.events.remove(&timer)
    }

    /// The earliest deadline, which is how long a thread may sleep.
    #[inline]
    pub fn next_deadline(&self) -> Option<Duration> {
        self.events.first_key_value().map(|(Timer(deadline, _), _)| *deadline)
    }

    /// Takes the earliest event that is due at `now`.
    #[inline]
    pub fn pop_due(&mut self, now: Duration) -> Option<T> {
        self.events.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self::new()
    }
}
