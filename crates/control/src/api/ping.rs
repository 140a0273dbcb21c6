//! Echo requests from the data plane.

use std::{
    collections::BTreeMap,
    io,
    net::IpAddr,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use axum::{Json, extract::State, http::Method, response::Response};
use penstock_dataplane::{Handle, Outcome, Pinger, Probe, Settings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, Sink, blocking, find_vrf, stream};

/// Takes a [`Ping`], and gives an [`Echo`] on each line.
pub const PATH: &str = "/v1/ping";

const TIMES_MS: RangeInclusive<u64> = 1..=3_600_000;
/// How soon it notices that its client has left.
const GLANCE: Duration = Duration::from_millis(200);

/// What to send.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ping {
    /// The destination.
    pub address: IpAddr,
    /// How many requests; by default 5.
    pub count: Option<u16>,
    /// The time between them; by default 1000.
    pub interval_ms: Option<u64>,
    /// How long each waits for its answer; by default 4000.
    pub timeout_ms: Option<u64>,
    /// The bytes of data in each; by default 56.
    pub size: Option<u16>,
    /// Their TTL or hop limit; by default 64.
    pub ttl: Option<u8>,
    /// By default that of `port`, or else `default`.
    pub vrf: Option<String>,
    /// The port on whose link the destination is, in place of a route.
    pub port: Option<String>,
}

/// What became of one request. There is one for each.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Echo {
    /// Counted from 1.
    pub sequence: u16,
    /// Who answered, with a reply or an ICMP error.
    pub from: Option<IpAddr>,
    /// Of a reply.
    pub ttl: Option<u8>,
    /// The time until the answer.
    pub time_ns: Option<u64>,
    /// None for a reply. Otherwise `timeout`, the ICMP error, or the reason that it was dropped.
    pub error: Option<String>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "Send echo requests, and tell of each as it is answered";
    vec![Endpoint::new(Method::POST, PATH, summary, start).takes::<Ping>().gives_lines::<Echo>()]
}

async fn start(State(handle): State<Handle>, Json(ping): Json<Ping>) -> Result<Response, Refusal> {
    let time = |name, given: Option<u64>, default| match given.unwrap_or(default) {
        millis if TIMES_MS.contains(&millis) => Ok(Duration::from_millis(millis)),
        _ => Err(Refusal::input(format!("the {name} must be from 1 ms to 1 hour"))),
    };
    let (interval, timeout) =
        (time("interval", ping.interval_ms, 1000)?, time("timeout", ping.timeout_ms, 4000)?);
    if ping.count == Some(0) || ping.ttl == Some(0) {
        return Err(Refusal::input("the count and the TTL must be at least 1"));
    }
    let work = move || {
        let settings = handle.control().settings().clone();
        let pinger = handle.ping(&settings.vrfs[choose_vrf(&settings, &ping)?].name)?;
        let probe = Probe { size: ping.size.unwrap_or(56), ttl: ping.ttl.unwrap_or(64), port: ping.port };
        // Before the answer begins, so that a bad destination can still be refused.
        pinger.send(ping.address, 1, probe.clone())?;
        let series =
            Series { pinger, to: ping.address, probe, count: ping.count.unwrap_or(5), interval, timeout };
        stream(Sink::LINES, move |sink| series.go_on(sink))
    };
    blocking(work).await
}

fn choose_vrf(settings: &Settings, ping: &Ping) -> Result<usize, Refusal> {
    let named = find_vrf(settings, ping.vrf.as_deref())?;
    let Some(name) = &ping.port else { return Ok(named) };
    let mut vrfs = (0..settings.vrfs.len()).filter(|&vrf| ping.vrf.is_none() || vrf == named);
    let ports_of =
        |vrf: usize| settings.vrfs[vrf].ports.iter().map(|&port| settings.ports[port].name.as_str());
    let known: Vec<_> = vrfs.clone().flat_map(ports_of).collect();
    vrfs.find(|&vrf| ports_of(vrf).any(|known| known == name)).ok_or_else(|| {
        Refusal::input(format!("unknown routed port `{}`", name.escape_debug()))
            .hint(penstock_ports::suggest(name, &known))
    })
}

/// Requests of which the first has just been sent.
struct Series {
    pinger: Pinger,
    to: IpAddr,
    probe: Probe,
    count: u16,
    interval: Duration,
    timeout: Duration,
}

impl Series {
    fn go_on(self, sink: &mut Sink) -> io::Result<()> {
        let (mut sent, mut last_sent_at) = (1, Instant::now());
        let mut deadlines = BTreeMap::from([(sent, last_sent_at + self.timeout)]);
        while !sink.is_abandoned() {
            let next_send = (sent < self.count).then_some(last_sent_at + self.interval);
            let Some(due) = deadlines.values().next().copied().into_iter().chain(next_send).min() else {
                break;
            };
            let echo = self.pinger.next(due.saturating_duration_since(Instant::now()).min(GLANCE));
            let now = Instant::now();
            if let Some(echo) = echo {
                // A duplicate or a late answer has no deadline left.
                deadlines
                    .remove(&echo.sequence)
                    .map(|_| sink.line(&describe(echo.sequence, echo.outcome)))
                    .transpose()?;
            } else if let Some(oldest) = deadlines.first_entry().filter(|oldest| *oldest.get() <= now) {
                sink.line(&failure(oldest.remove_entry().0, "timeout"))?;
            }
            if next_send.is_some_and(|time| time <= now) {
                (sent, last_sent_at) = (sent + 1, now);
                match self.pinger.send(self.to, sent, self.probe.clone()) {
                    Ok(()) => _ = deadlines.insert(sent, now + self.timeout),
                    Err(_) => sink.line(&failure(sent, "too-many-requests"))?,
                }
            }
        }
        Ok(())
    }
}

fn failure(sequence: u16, error: impl ToString) -> Echo {
    Echo { sequence, error: Some(error.to_string()), ..Echo::default() }
}

fn describe(sequence: u16, outcome: Outcome) -> Echo {
    let nanos = |time: Duration| Some(time.as_nanos() as u64);
    match outcome {
        Outcome::Reply { from, ttl, time } => {
            Echo { sequence, from: Some(from), ttl: Some(ttl), time_ns: nanos(time), error: None }
        }
        Outcome::Error { from, kind, code, time } => Echo {
            from: Some(from),
            time_ns: nanos(time),
            ..failure(sequence, icmp_error(from.is_ipv6(), kind, code))
        },
        Outcome::Unsent(reason) => failure(sequence, reason),
    }
}

/// By RFC 792, RFC 1812 and RFC 4443.
fn icmp_error(is_ipv6: bool, kind: u8, code: u8) -> String {
    let name = match (is_ipv6, kind, code) {
        (false, 3, 0) | (true, 1, 0) => "network-unreachable",
        (false, 3, 1) | (true, 1, 3) => "host-unreachable",
        (false, 3, 9 | 10 | 13) | (true, 1, 1) => "prohibited",
        (false, 3, 4) | (true, 2, _) => "too-big",
        (false, 11, _) | (true, 3, _) => "time-exceeded",
        _ => return format!("icmp-type-{kind}-code-{code}"),
    };
    name.into()
}
