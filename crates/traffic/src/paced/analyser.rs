use penstock_packet::ethernet::FCS_LEN;
use penstock_runtime::{
    Packet, Time,
    cpu::{Isa, prefetch},
};

use super::{
    Counts,
    latency::Latencies,
    schedule::Schedule,
    window::{Arrival, Window},
};
use crate::stamp::Stamp;

/// Sorts what arrives during one trial.
pub(super) struct Analyser {
    trial: u8,
    /// By the port that sent.
    windows: Vec<Window>,
    pub counts: Counts,
    pub latencies: Latencies,
}

/// The port whose frames should arrive on another.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub port: usize,
    /// How many it has sent so far.
    pub sent: u64,
}

impl Analyser {
    pub fn new(trial: u8, ports: usize) -> Self {
        let windows = (0..ports).map(|_| Window::new()).collect();
        Self { trial, windows, counts: Counts::default(), latencies: Latencies::new() }
    }

    /// How many frames `source` has sent after the last one that has come back.
    pub fn in_flight(&self, source: Source) -> u64 {
        source.sent - self.windows[source.port].reached()
    }

    /// Counts `packets`, which were read at `now` from the partner of `source`.
    pub fn count(&mut self, packets: &[Packet], source: Source, schedule: &Schedule, now: Time) {
        Isa::best().run(
            #[inline(always)]
            |_| self.count_each(packets, source, *schedule, now),
        );
    }

    #[inline(always)]
    fn count_each(&mut self, packets: &[Packet], source: Source, schedule: Schedule, now: Time) {
        const AHEAD: usize = 8;
        let (mut counts, window) = (self.counts, &mut self.windows[source.port]);
        for (index, packet) in packets.iter().enumerate() {
            if let Some(later) = packets.get(index + AHEAD) {
                prefetch(later.start().as_ptr());
            }
            let Some(stamp) = Stamp::find(packet.head(), packet.len()) else {
                counts.foreign += 1;
                continue;
            };
            if stamp.trial == self.trial && usize::from(stamp.port) != source.port {
                counts.foreign += 1;
                continue;
            }
            let sequence = restore(stamp.sequence, source.sent).filter(|_| stamp.trial == self.trial);
            let timed = sequence.map(|sequence| (sequence, schedule.due(source.port, sequence)));
            let Some((sequence, due)) = timed.filter(|(_, due)| due.0 as u32 == stamp.due) else {
                counts.late += 1;
                continue;
            };
            match window.note(sequence) {
                Arrival::Duplicate => counts.duplicate += 1,
                Arrival::Forgotten => counts.late += 1,
                first => {
                    counts.received += 1;
                    counts.received_bytes += (packet.len() + FCS_LEN) as u64;
                    counts.reordered += u64::from(first == Arrival::Reordered);
                    self.latencies.record(now.0.saturating_sub(due.0));
                }
            }
        }
        self.counts = counts;
    }
}

/// The latest of the `sent` sequence numbers that ends in `low_bits`.
#[inline(always)]
fn restore(low_bits: u32, sent: u64) -> Option<u64> {
    let latest = sent.checked_sub(1)?;
    latest.checked_sub((latest as u32).wrapping_sub(low_bits).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequence_numbers_are_restored_past_32_bits() {
        assert_eq!([restore(0, 0), restore(4, 5), restore(5, 5)], [None, Some(4), None]);
        let sent = (3 << 32) + 2;
        assert_eq!([restore(1, sent), restore(u32::MAX, sent)], [Some(sent - 1), Some(sent - 3)]);
    }
}
