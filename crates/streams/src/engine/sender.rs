//! Sends the frames of all streams on one queue, oldest first, so that an overload keeps their mix.

use std::sync::atomic::Ordering::{Relaxed, Release};

use penstock_ports::{Port, PortError};
use penstock_runtime::{BATCH, Context};
use penstock_traffic::{Backlog, Limit};

use super::{lane::Lane, locked, staging::Staging};
use crate::{
    frame::Draft,
    pace::{NEVER, nanos},
};

/// At high rates a frame waits so many nanoseconds for others to go with it.
const GATHERING: u64 = 1000;
/// When a full queue is tried again, on a clock that must be told.
const RETRY: u64 = 10_000;
/// A batch spans no more nanoseconds of the schedule, so that the times in its stamps can be restored.
const LONGEST_BATCH: f64 = 1e8;

pub(super) struct Sender {
    port: usize,
    lanes: Vec<Lane>,
    staging: Staging,
    times: Box<[u64; BATCH]>,
    backlog: Backlog,
    /// Since when the queue has taken nothing that it was offered.
    blocked_since: Option<u64>,
    /// The rest sums up the lanes. This is when the oldest frame that is not yet built is due.
    oldest: u64,
    soonest_end: u64,
    /// The nanoseconds in which about a batch falls due.
    horizon: u64,
    gathering: u64,
    as_heads: bool,
    is_flood: bool,
    pub frames: u64,
    pub bytes: u64,
}

impl Sender {
    pub fn new(port: usize) -> Self {
        Self {
            port,
            lanes: Vec::new(),
            staging: Staging::new(),
            times: Box::new([0; BATCH]),
            backlog: Backlog::default(),
            blocked_since: None,
            oldest: NEVER,
            soonest_end: NEVER,
            horizon: 0,
            gathering: 0,
            as_heads: true,
            is_flood: false,
            frames: 0,
            bytes: 0,
        }
    }

    /// Lets `change` add to the lanes or alter them.
    pub fn change(&mut self, queue: &dyn Port, change: impl FnOnce(&mut Vec<Lane>)) {
        if self.lanes.is_empty() {
            (self.backlog, self.blocked_since) = (Backlog::default(), None);
        }
        change(&mut self.lanes);
        let pps: f64 = self.lanes.iter().map(|lane| lane.pace.pps / lane.pacer.stride as f64).sum();
        self.horizon = ((BATCH - 1) as f64 * 1e9 / pps).min(LONGEST_BATCH) as u64;
        // A file has no ring, and records each frame's own time.
        self.gathering = if queue.rings().is_some() && pps * GATHERING as f64 >= 2e9 { GATHERING } else { 0 };
        self.as_heads = self.lanes.iter().all(|lane| Staging::fits_heads(&lane.content));
        self.is_flood = self.lanes.iter().any(Lane::is_flood);
        // The next poll looks at every lane.
        (self.oldest, self.soonest_end) = (self.lanes.iter().map(Lane::next_due).min().unwrap_or(NEVER), 0);
    }

    /// Offers a batch, if one is due, and says when there is next something to do.
    pub fn poll(&mut self, queue: &mut dyn Port, context: &mut Context) -> Result<u64, PortError> {
        let now = context.now.0;
        if self.lanes.is_empty() {
            return Ok(NEVER);
        } else if self.staging.len() == 0 && self.is_due(now) {
            self.stage(context)?;
        } else if self.staging.len() == 0 && now < self.soonest_end {
            self.backlog.note(context.now, None);
            return Ok(self.next_event());
        }
        let mut taken = 0;
        if self.staging.len() > 0 {
            taken = self.staging.offer(self.port, queue, context, |lane, frames, bytes| {
                let sending = &self.lanes[lane].track.sending;
                sending.sent.add(frames);
                sending.sent_bytes.add(bytes);
                (self.frames, self.bytes) = (self.frames + frames, self.bytes + bytes);
            })?;
        }
        let is_full = self.staging.len() > 0;
        self.blocked_since = (is_full && taken == 0).then(|| self.blocked_since.unwrap_or(now));
        self.oldest = self.lanes.iter().map(Lane::next_due).min().unwrap_or(NEVER);
        let cause = match is_full {
            true if queue.is_up() => Some(Limit::Device),
            true => Some(Limit::Link),
            false => self.is_due(now).then_some(Limit::Generator),
        };
        self.backlog.note(context.now, cause);
        self.end_those_over(queue, context);
        Ok(match (is_full, taken) {
            (true, 0) => self.soonest_end.min(now + RETRY),
            _ if is_full || self.lanes.is_empty() => now,
            _ => self.next_event(),
        })
    }

    fn is_due(&self, now: u64) -> bool {
        self.oldest != NEVER && (self.is_flood || now >= self.next_event().max(self.oldest))
    }

    fn next_event(&self) -> u64 {
        self.soonest_end.min(self.oldest.saturating_add(self.gathering))
    }

    fn stage(&mut self, context: &mut Context) -> Result<(), PortError> {
        let now = context.now.0;
        let until = (self.oldest + self.horizon).min(if self.is_flood { NEVER } else { now });
        for (index, lane) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.next_due() <= until) {
            let (first, sending) = (lane.pacer.number, &lane.track.sending);
            let count = lane.pacer.take(until, &mut self.times[self.staging.len()..]);
            let times = &mut self.times[self.staging.len()..][..count];
            if lane.is_flood() {
                times.fill(now);
            }
            let Some(&latest_time) = times.last() else { break };
            let sequence = sending.built.load(Relaxed);
            sending.latest_time.store(latest_time, Relaxed);
            sending.built.store(sequence + count as u64, Release);
            lane.overtime += if now >= lane.end() { count } else { 0 };
            let draft = Draft { first, stride: lane.pacer.stride, tag: lane.track.tag, sequence, times };
            self.staging.add(index, &lane.content, &draft, self.as_heads, context)?;
        }
        Ok(())
    }

    fn end_those_over(&mut self, queue: &dyn Port, context: &mut Context) {
        let (now, is_full) = (context.now.0, self.staging.len() > 0);
        let blocked = self.blocked_since.map(|since| now - since);
        self.end_where(queue, context, |lane, is_waiting| {
            let is_spent = lane.pacer.next_due() == NEVER && !is_waiting();
            let is_counted = lane.pace.frames.is_some_and(|frames| lane.pacer.number >= frames);
            let is_stuck =
                blocked.zip(lane.pace.patience).is_some_and(|(blocked, most)| blocked >= nanos(most));
            let is_out_of_time = || is_spent || is_full || lane.overtime >= BATCH || lane.is_flood();
            is_spent && is_counted || now >= lane.end() && is_out_of_time() || is_stuck
        });
        self.soonest_end = self.lanes.iter().map(Lane::end).min().unwrap_or(NEVER);
    }

    /// Ends the lanes that `is_over` picks, given each and a way to learn whether it has frames waiting.
    pub fn end_where(
        &mut self,
        queue: &dyn Port,
        context: &mut Context,
        is_over: impl Fn(&Lane, &dyn Fn() -> bool) -> bool,
    ) {
        let before = self.lanes.len();
        for index in (0..before).rev() {
            if !is_over(&self.lanes[index], &|| self.staging.holds(index)) {
                continue;
            }
            let lane = self.lanes.remove(index);
            let unsent = self.staging.remove(index, context)
                + lane.pacer.overdue(lane.paused_at.unwrap_or(context.now.0));
            let (unsent, cause) = (if lane.is_flood() { 0 } else { unsent }, self.backlog.chief_cause());
            let limit = (unsent > 0 || lane.is_flood()).then(|| cause.unwrap_or(Limit::Generator));
            *locked(&lane.track.sending.shortfall) = (unsent, limit);
            lane.track.sending.is_over.store(true, Release);
        }
        if self.lanes.len() < before {
            self.change(queue, |_| {});
        }
    }
}
