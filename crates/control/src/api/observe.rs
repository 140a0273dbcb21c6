//! Traces and captures, each a stream that lasts until its client leaves or the data plane ends.

use std::{
    collections::HashMap,
    io::{self, Write},
    num::{NonZeroU32, NonZeroU64},
    time::{Duration, UNIX_EPOCH},
};

use axum::{
    extract::{Query, State},
    http::Method,
    response::Response,
};
use penstock_dataplane::{
    Handle,
    observe::{Capture, Direction, Frames, Interest, Journey, Watch},
};
use penstock_packet::pcap::{LONGEST_RECORD, NgWriter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, Sink, blocking, stream};

/// Takes a [`TraceQuery`], and gives a [`TraceLine`] on each line.
pub const TRACE: &str = "/v1/trace";
/// Takes a [`CaptureQuery`], and gives pcapng.
pub const CAPTURE: &str = "/v1/capture";

const PCAPNG: &str = "application/x-pcapng";

/// Which packets to trace.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceQuery {
    /// A filter in tcpdump's syntax, for packets as a device receives them.
    pub filter: Option<String>,
    /// Only packets that come in by one of these ports, whose names are parted by commas.
    pub ports: Option<String>,
    /// End after this many.
    pub count: Option<NonZeroU64>,
    /// Only those that are dropped, or whose copies or answers are.
    #[serde(default)]
    pub dropped: bool,
}

/// One line of a trace.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TraceLine {
    /// A packet that was traced.
    Packet(Journey),
    /// How many have matched since the start, but came too fast to be traced.
    Missed(u64),
}

/// Which frames to capture.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaptureQuery {
    /// A filter in tcpdump's syntax.
    pub filter: Option<String>,
    /// Only at these ports, whose names are parted by commas.
    pub ports: Option<String>,
    /// Only those that ports receive, or those that they send.
    pub direction: Option<Direction>,
    /// End after this many.
    pub count: Option<NonZeroU64>,
    /// End after this long.
    pub seconds: Option<f64>,
    /// Keep only this many bytes of each.
    pub snap: Option<NonZeroU32>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, TRACE, "The ways of packets through the stages, as they come", trace)
            .query::<TraceQuery>()
            .gives_lines::<TraceLine>(),
        Endpoint::new(Method::GET, CAPTURE, "The frames that cross ports, as they come", capture)
            .query::<CaptureQuery>()
            .gives_media(PCAPNG),
    ]
}

fn interest(
    filter: Option<&str>,
    ports: Option<&str>,
    count: Option<NonZeroU64>,
) -> Result<Interest, Refusal> {
    Ok(Interest {
        filter: filter.unwrap_or_default().parse().map_err(Refusal::input)?,
        ports: ports.iter().flat_map(|names| names.split(',')).map(str::to_owned).collect(),
        count: count.map(NonZeroU64::get),
        duration: None,
    })
}

async fn trace(State(handle): State<Handle>, Query(query): Query<TraceQuery>) -> Result<Response, Refusal> {
    let interest = interest(query.filter.as_deref(), query.ports.as_deref(), query.count)?;
    let mut watch = blocking(move || Ok(handle.trace(interest, query.dropped)?)).await?;
    stream(Sink::LINES, move |sink| {
        let mut told = 0;
        while let Some(journeys) = next(&mut watch, sink) {
            journeys.into_iter().try_for_each(|journey| sink.line(&TraceLine::Packet(journey)))?;
            let missed = watch.missed().iter().map(|(_, missed)| missed).sum();
            if missed > std::mem::replace(&mut told, missed) {
                sink.line(&TraceLine::Missed(missed))?;
            }
        }
        Ok(())
    })
}

async fn capture(
    State(handle): State<Handle>,
    Query(query): Query<CaptureQuery>,
) -> Result<Response, Refusal> {
    let duration = query.seconds.map(Duration::try_from_secs_f64).transpose();
    let duration = duration.map_err(|error| Refusal::input(format!("bad `seconds`: {error}")))?;
    let interest =
        Interest { duration, ..interest(query.filter.as_deref(), query.ports.as_deref(), query.count)? };
    let snap = query.snap.map_or(u32::MAX, NonZeroU32::get).min(LONGEST_RECORD as u32);
    let capture = Capture { direction: query.direction, snap: snap as usize };
    let watch = blocking(move || Ok(handle.capture(interest, capture)?)).await?;
    let comment = query.filter.map(|filter| format!("filter: {filter}"));
    stream(PCAPNG, move |sink| write_pcapng(watch, NgWriter::new(snap, comment.as_deref())?, sink))
}

fn write_pcapng(mut watch: Watch<Frames>, mut writer: NgWriter, sink: &mut Sink) -> io::Result<()> {
    watch.missed().iter().try_for_each(|(port, _)| writer.interface(port).map(drop))?;
    let mut told = HashMap::new();
    while let Some(batches) = next(&mut watch, sink) {
        for frames in batches {
            let is_sent = frames.direction == Direction::Out;
            frames.records().try_for_each(|record| writer.packet(&frames.port, is_sent, record))?;
        }
        for (port, missed) in watch.missed() {
            if missed > 0 && told.insert(port.clone(), missed) != Some(missed) {
                writer.missed(&port, UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64, missed)?;
            }
        }
        sink.write_all(&writer.take())?;
    }
    sink.write_all(&writer.take())
}

fn next<T>(watch: &mut Watch<T>, sink: &Sink) -> Option<Vec<T>> {
    if sink.is_abandoned() { None } else { watch.take() }
}
