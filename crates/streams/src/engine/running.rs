//! A stream's counters, which can be read while it runs.

use std::sync::{Arc, atomic::Ordering::Acquire};

use penstock_traffic::{Latencies, Limit};

use super::{locked, track::Track};
use crate::Tracking;

/// One run of a stream.
pub struct Running {
    pub(super) tracks: Vec<Arc<Track>>,
}

/// What has become of a stream's frames so far. Bytes include the FCS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamCounts {
    /// Taken by its port.
    pub sent: u64,
    /// Their bytes.
    pub sent_bytes: u64,
    /// Due and not sent when it ended.
    pub unsent: u64,
    /// Why it was behind then.
    pub limited_by: Option<Limit>,
    /// Back on a right port. Each counts once.
    pub received: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// Further copies. Of frames that are only counted, any surplus over those sent.
    pub duplicate: u64,
    /// Received after a later frame that took the same queues.
    pub reordered: u64,
    /// So far overtaken that they may be duplicates.
    pub late: u64,
    /// The least, the mean and the greatest latency, in nanoseconds.
    pub latency: Option<[u64; 3]>,
    /// When the first and the last frame were read, in nanoseconds since the Unix epoch.
    pub arrivals: Option<[u64; 2]>,
}

impl Running {
    /// Whether it will send no more.
    pub fn is_over(&self) -> bool {
        self.tracks.iter().all(|track| track.sending.is_over.load(Acquire))
    }

    /// Its counters now.
    pub fn counts(&self) -> StreamCounts {
        let (mut counts, mut least, mut sum, mut most) = (StreamCounts::default(), u64::MAX, 0, 0);
        for track in &self.tracks {
            let (tally, sending) = (locked(&track.tally), &track.sending);
            // A frame can be back before its sender has counted it.
            let possible =
                if sending.is_over.load(Acquire) { sending.sent.get() } else { sending.built.load(Acquire) };
            let received = tally.received.min(possible);
            counts.sent += sending.sent.get().max(received);
            counts.sent_bytes += sending.sent_bytes.get();
            counts.received += received;
            let bytes = u128::from(tally.received_bytes) * u128::from(received);
            counts.received_bytes += bytes.checked_div(tally.received.into()).unwrap_or(0) as u64;
            counts.duplicate += tally.duplicate + (tally.received - received);
            counts.reordered += tally.reordered;
            counts.late += tally.late;
            let (unsent, limit) = *locked(&sending.shortfall);
            (counts.unsent, counts.limited_by) = (counts.unsent + unsent, counts.limited_by.max(limit));
            if let Some([first, last]) = tally.arrivals {
                let [earliest, latest] = counts.arrivals.unwrap_or([first, last]);
                counts.arrivals = Some([earliest.min(first), latest.max(last)]);
            }
            if let Some((min, total, max)) = tally.latencies.as_ref().map(Latencies::extremes) {
                (least, sum, most) = (least.min(min), sum + total, most.max(max));
            }
        }
        if self.tracks.iter().all(|track| track.tracking == Tracking::Full) {
            counts.latency = sum.checked_div(counts.received.into()).map(|mean| [least, mean as u64, most]);
        }
        counts
    }

    /// The latency of every frame, if it is timed. This holds up its receivers for a moment.
    pub fn latencies(&self) -> Option<Latencies> {
        let mut all = Latencies::default();
        for track in &self.tracks {
            all.merge(locked(&track.tally).latencies.as_ref()?);
        }
        Some(all)
    }
}
