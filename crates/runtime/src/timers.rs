use std::{cmp::Reverse, collections::BinaryHeap};

use crate::Time;

/// One thread's deadlines. It reads no clock, so a replayed capture fires them as live traffic did.
#[derive(Debug)]
pub struct Timers<T>(BinaryHeap<Reverse<(Time, T)>>);

impl<T: Ord> Default for Timers<T> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}

impl<T: Ord> Timers<T> {
    /// Has `event` fire at `deadline`.
    pub fn set(&mut self, deadline: Time, event: T) {
        self.0.push(Reverse((deadline, event)));
    }

    /// The earliest deadline.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        self.0.peek().map(|Reverse((deadline, _))| *deadline)
    }

    /// Takes the earliest event that is due at `now`.
    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        if self.next_deadline()? > now {
            return None;
        }
        self.0.pop().map(|Reverse((_, event))| event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_fire_in_order_and_never_early() {
        let mut timers = Timers::default();
        for (deadline, event) in [(30, 'c'), (10, 'a'), (20, 'b')] {
            timers.set(Time(deadline), event);
        }
        assert_eq!(timers.pop_due(Time(9)), None);
        assert_eq!(std::iter::from_fn(|| timers.pop_due(Time(20))).collect::<String>(), "ab");
        assert_eq!(timers.next_deadline(), Some(Time(30)));
    }
}
