use penstock_ports::{Port, PortError};
use penstock_runtime::{BATCH, Context, Time, cpu::Isa};

use super::schedule::Schedule;
use crate::{
    Limit, Traffic,
    generator::offer,
    stamp::Stamp,
    stream::Stream,
    timeline::{LONGEST_POLL, MOST_HELD_UP},
};

/// Sends one port's frames in order as they fall due. None is skipped: what it has not reached by
/// the end is unsent.
pub(super) struct Sender {
    port: usize,
    trial: u8,
    stream: Stream,
    /// Frame n waits in slot n % BATCH from when it is built until the port takes it.
    slots: Vec<u8>,
    slot_len: usize,
    lengths: [usize; BATCH],
    built: u64,
    pub sent: u64,
    backlog: Backlog,
}

impl Sender {
    pub fn new(traffic: &Traffic, port: usize, trial: u8) -> Self {
        let slot_len = traffic.sizes.longest().next_multiple_of(64);
        let (stream, slots) = (Stream::new(traffic, port), vec![0; BATCH * slot_len]);
        let backlog = Backlog::default();
        Self { port, trial, stream, slots, slot_len, lengths: [0; BATCH], built: 0, sent: 0, backlog }
    }

    /// Offers a batch of the frames that are due, and says whether the port took any.
    pub fn send(
        &mut self,
        port: &mut dyn Port,
        context: &mut Context,
        schedule: &Schedule,
    ) -> Result<bool, PortError> {
        let due = schedule.due_by(self.port, context.now);
        let count = (due - self.sent).min(BATCH as u64) as usize;
        Isa::best().run(
            #[inline(always)]
            |_| self.build_up_to(self.sent + count as u64, *schedule),
        );
        // Most batches at a low rate are tiny, and clearing a long array would cost more than they do.
        let taken = match count {
            0 => 0,
            1..=16 => self.offer::<16>(port, context, count)?,
            _ => self.offer::<BATCH>(port, context, count)?,
        };
        self.sent += taken as u64;
        let cause = match taken < count {
            true if port.is_up() => Limit::Device,
            true => Limit::Link,
            false => Limit::Generator,
        };
        self.backlog.note(context.now, (self.sent < due).then_some(cause));
        Ok(taken > 0)
    }

    #[inline(always)]
    fn build_up_to(&mut self, end: u64, schedule: Schedule) {
        for sequence in self.built..end {
            let (slot, due) = (sequence as usize % BATCH, schedule.due(self.port, sequence).0 as u32);
            let stamp = Stamp { trial: self.trial, port: self.port as u8, sequence: sequence as u32, due };
            self.lengths[slot] = self.stream.write(&mut self.slots[slot * self.slot_len..], stamp);
        }
        self.built = self.built.max(end);
    }

    fn offer<const MOST: usize>(
        &self,
        port: &mut dyn Port,
        context: &mut Context,
        count: usize,
    ) -> Result<usize, PortError> {
        let mut frames: [&[u8]; MOST] = [&[]; MOST];
        for (frame, sequence) in frames[..count].iter_mut().zip(self.sent..) {
            let slot = sequence as usize % BATCH;
            *frame = &self.slots[slot * self.slot_len..][..self.lengths[slot]];
        }
        offer(self.port, port, context, &frames[..count])
    }

    /// Whether the port had no room for some of the last batch.
    pub fn was_refused(&self) -> bool {
        self.backlog.cause == Some(Limit::Device)
    }

    /// Why it is behind, if it is.
    pub fn limit(&self) -> Option<Limit> {
        self.backlog.cause.map(|latest| self.backlog.chief_cause(latest))
    }
}

/// Where the time has gone since a sender last kept up.
#[derive(Default)]
struct Backlog {
    noted: Option<Time>,
    /// Why the last batch left frames due.
    cause: Option<Limit>,
    /// Nanoseconds, indexed by [`Limit`].
    spent: [u64; 3],
    /// The part of the device's time for which the generator was off its CPU.
    held_up: u64,
}

impl Backlog {
    fn note(&mut self, now: Time, cause: Option<Limit>) {
        let elapsed = self.noted.map_or(0, |noted| now.0 - noted.0);
        if self.cause == Some(Limit::Device) {
            self.held_up += elapsed.saturating_sub(LONGEST_POLL);
        }
        match cause {
            None => (self.spent, self.held_up) = ([0; 3], 0),
            // Frames that piled up while nothing was refused are the generator's doing.
            Some(_) => self.spent[self.cause.unwrap_or(Limit::Generator) as usize] += elapsed,
        }
        (self.noted, self.cause) = (Some(now), cause);
    }

    fn chief_cause(&self, latest: Limit) -> Limit {
        // Of equals the last wins.
        let causes = [Limit::Device, Limit::Generator, Limit::Link, latest];
        let was_held_up = self.held_up as f64 > MOST_HELD_UP * self.spent[Limit::Device as usize] as f64;
        match causes.into_iter().max_by_key(|&cause| self.spent[cause as usize]).unwrap_or(latest) {
            Limit::Device if was_held_up => Limit::Generator,
            chief => chief,
        }
    }
}
