//! Starts transactions as they fall due, and lets the last ones end.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use penstock_ports::PortError;
use penstock_runtime::{BATCH, Time};
use penstock_traffic::{LONGEST_POLL, Limit};

use super::Run;
use crate::{
    client::{Millis, Session},
    link::Link,
    trial::grace,
};

/// The most transactions that start at once. Each brings several packets after it.
const BURST: u64 = 64;
/// Transactions wait up to this many seconds for others to go with them, as each batch has a cost.
const GATHERING: f64 = 4e-6;
const RETRY: Duration = Duration::from_micros(10);

impl<S: Session> Run<'_, S> {
    /// Starts transactions until all have started or the time is up. Those under way come first.
    pub fn offer(&mut self) -> Result<(), PortError> {
        let start = self.timeline.now();
        self.context.now = start;
        let (period, mut last_call) = (1e9 / self.trial.tps, start + self.duration + grace(self.duration));
        let least = ((self.trial.tps * GATHERING) as u64).clamp(1, BURST);
        loop {
            let now = self.tick();
            let due = (((now.0 - start.0) as f64 / period) as u64 + 1).min(self.asked);
            if self.stop.load(Relaxed) {
                (self.asked, self.duration, last_call) = (due, self.duration.min(now.since(start)), now);
            }
            let arrived = self.receive();
            let waiting = due - self.client.shared.transactions.started;
            let most = if now >= last_call { BATCH as u64 } else { BURST };
            let (is_refused, has_enough) = (self.was_blocked, waiting >= least || due == self.asked);
            if !is_refused && has_enough && (arrived < BATCH || now >= last_call) {
                self.client.start(waiting.min(most), &mut self.near.outbox);
            }
            self.send()?;
            let started = self.client.shared.transactions.started;
            let cause = match is_refused {
                _ if due - started < least && (due < self.asked || started == due) => None,
                true if !self.links().all(Link::is_up) => Some(Limit::Link),
                true => Some(Limit::Device),
                // Or there are too few sessions, which says as little about the device.
                false => Some(Limit::Generator),
            };
            self.backlog.note(now, cause);
            if started == self.asked || now >= last_call {
                return Ok(());
            } else if arrived == 0 && due - started == waiting {
                let next = Time(start.0 + ((started + least - 1) as f64 * period).ceil() as u64);
                self.timeline.idle(if next > now { next.min(now + RETRY) } else { now + RETRY });
            }
        }
    }

    /// Lets the last transactions end.
    pub fn drain(&mut self) -> Result<(), PortError> {
        let mut end = self.context.now + self.trial.drain;
        loop {
            let now = self.tick();
            if self.stop.load(Relaxed) {
                end = end.min(now + penstock_traffic::Trial::DRAIN_WHEN_STOPPED);
            }
            let arrived = self.receive();
            self.send()?;
            let shared = &self.client.shared;
            let has_all = self.far.as_ref().is_none_or(|(server, _)| server.bare_acks >= shared.due_acks);
            if now >= end || (shared.open == 0 && has_all && arrived == 0 && !self.was_blocked) {
                return Ok(());
            } else if arrived == 0 {
                self.timeline.idle(now + RETRY);
            }
        }
    }

    fn tick(&mut self) -> Time {
        let now = self.timeline.now();
        let elapsed = now.0 - std::mem::replace(&mut self.context.now, now).0;
        // A poll of a kernel's port may be long in its own right.
        self.awake += elapsed.min(10 * LONGEST_POLL);
        self.client.shared.now = (self.awake / 1_000_000) as Millis;
        now
    }
}
