//! Each stream's part of a result.

use std::fmt::Display;

use penstock_streams::{Content, Stream, StreamReport, Tracking};
use penstock_traffic::{Latency, Limit};
use serde::Serialize;

use crate::output::Table;

/// What was not measured is `None`.
#[derive(Serialize)]
pub struct StreamOutcome {
    pub name: String,
    from_port: usize,
    to_port: usize,
    frame_size: f64,
    frame_mix: Option<String>,
    sent: u64,
    unsent: Option<u64>,
    received: Option<u64>,
    lost: Option<u64>,
    #[serde(skip)]
    is_one_way: bool,
    duplicate: Option<u64>,
    reordered: Option<u64>,
    sent_bytes: u64,
    received_bytes: Option<u64>,
    /// Records of its capture.
    skipped: Option<u64>,
    pub latency_ns: Option<Latency>,
    limited_by: Option<Limit>,
}

impl StreamOutcome {
    pub fn new(stream: &Stream, report: &StreamReport, is_paced: bool) -> Self {
        let (counts, is_known) = (report.counts, report.is_told_apart);
        let is_numbered = stream.content.tracking() == Tracking::Full;
        let (frame_mix, skipped) = match &stream.content {
            Content::Built(template) => (Some(template.mix().into()), None),
            Content::Recorded(recording) => (None, Some(recording.skipped)),
        };
        Self {
            name: stream.name.clone(),
            from_port: stream.from,
            to_port: stream.to[0],
            frame_size: stream.content.mean_size(),
            frame_mix,
            sent: counts.sent,
            unsent: is_paced.then_some(counts.unsent),
            received: is_known.then_some(counts.received),
            lost: is_known.then_some(counts.sent - counts.received),
            is_one_way: report.is_one_way,
            duplicate: is_numbered.then_some(counts.duplicate),
            reordered: is_numbered.then_some(counts.reordered),
            sent_bytes: counts.sent_bytes,
            received_bytes: is_known.then_some(counts.received_bytes),
            skipped,
            latency_ns: report.latency,
            limited_by: counts.limited_by,
        }
    }
}

pub fn table(streams: &[StreamOutcome]) -> impl Display {
    let mut table = Table::new(&[
        "stream",
        "ports",
        "sent",
        "unsent",
        "received",
        "lost",
        "duplicate",
        "reordered",
        "size",
    ]);
    for stream in streams {
        let lost = stream.lost.filter(|_| !stream.is_one_way);
        let [unsent, received, lost, duplicate, reordered] =
            [stream.unsent, stream.received, lost, stream.duplicate, stream.reordered]
                .map(|count| count.map_or("-".into(), |count| count.to_string()));
        let size = match &stream.frame_mix {
            Some(mix) if mix.parse::<u16>().is_ok() => mix.clone(),
            Some(mix) => format!("{mix} (mean {:.2})", stream.frame_size),
            None => format!("(mean {:.2})", stream.frame_size),
        };
        let ports = format!("{} to {}", stream.from_port, stream.to_port);
        table.row(&[
            &stream.name,
            &ports,
            &stream.sent,
            &unsent,
            &received,
            &lost,
            &duplicate,
            &reordered,
            &size,
        ]);
    }
    table
}
