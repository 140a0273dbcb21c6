use std::time::Duration;

use penstock_traffic::{Counts, Latencies, Latency, Limit};

use crate::{Engine, PortCounts, Running, Stream, StreamCounts, Tracking};

/// The outcome of a [`Trial`](crate::Trial).
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// From the start to the end of the last stream.
    pub duration: Duration,
    /// Of all streams.
    pub counts: Counts,
    /// Of all frames that were timed.
    pub latency: Option<Latency>,
    /// Why frames were unsent or slow. If none were, it is the generator if its reading can explain the loss.
    pub limited_by: Option<Limit>,
    /// In the trial's order.
    pub streams: Vec<StreamReport>,
}

/// One stream's part of a [`Report`].
#[derive(Clone, Debug, PartialEq)]
pub struct StreamReport {
    /// What became of its frames.
    pub counts: StreamCounts,
    /// Whether `received` is known: not if another stream with no stamps goes to the same port.
    pub is_told_apart: bool,
    /// Whether its frames had no way back.
    pub is_one_way: bool,
    /// If it is timed, and any came back.
    pub latency: Option<Latency>,
}

impl Report {
    pub(super) fn new(
        duration: Duration,
        streams: &[Stream],
        running: &[Running],
        engine: &Engine,
        before: &[PortCounts],
    ) -> Self {
        let (mut counts, mut latencies, mut piled_up) = (Counts::default(), Latencies::default(), 0);
        let report = |(stream, running): (&Stream, &Running)| {
            let own = running.latencies().inspect(|own| latencies.merge(own));
            let is_one_way = stream.to.iter().all(|&port| !engine.can_receive[port]);
            let latency = own.and_then(|own| own.summary());
            StreamReport { counts: running.counts(), is_told_apart: true, is_one_way, latency }
        };
        let mut reports: Vec<_> = streams.iter().zip(running).map(report).collect();
        for (port, (after, before)) in engine.ports().into_iter().zip(before).enumerate() {
            // Frames with no stamp are only counted, at the first port that they may come to.
            let is_due_here = |stream: &Stream| {
                stream.content.tracking() == Tracking::None && stream.to.first() == Some(&port)
            };
            let mut due: Vec<_> =
                streams.iter().zip(&mut reports).filter(|(stream, _)| is_due_here(stream)).collect();
            let (arrived, bytes) =
                (after.unstamped - before.unstamped, after.unstamped_bytes - before.unstamped_bytes);
            let received = arrived.min(due.iter().map(|(_, report)| report.counts.sent).sum());
            let received_bytes =
                (u128::from(bytes) * u128::from(received) / u128::from(arrived.max(1))) as u64;
            if let [(_, only)] = &mut due[..] {
                (only.counts.received, only.counts.received_bytes) = (received, received_bytes);
            } else {
                due.iter_mut().for_each(|(_, report)| report.is_told_apart = false);
                counts.received += received;
                counts.received_bytes += received_bytes;
            }
            counts.foreign += arrived - received + after.stray - before.stray;
            counts.late += after.late - before.late;
            piled_up += after.piled_up - before.piled_up;
        }
        for StreamReport { counts: own, is_one_way, .. } in &reports {
            counts.sent += own.sent;
            counts.sent_bytes += own.sent_bytes;
            counts.unsent += own.unsent;
            counts.received += own.received;
            counts.received_bytes += own.received_bytes;
            counts.one_way += if *is_one_way { own.sent } else { 0 };
            counts.duplicate += own.duplicate;
            counts.reordered += own.reordered;
            counts.late += own.late;
        }
        counts.lost = counts.sent - counts.received;
        let may_be_ours = (1..=piled_up).contains(&counts.lost.saturating_sub(counts.one_way));
        let behind = reports.iter().filter_map(|report| report.counts.limited_by).max();
        let limited_by = behind.or(may_be_ours.then_some(Limit::Generator));
        Self { duration, counts, latency: latencies.summary(), limited_by, streams: reports }
    }
}
