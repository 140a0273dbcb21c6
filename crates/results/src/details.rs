//! The parts of a row that only some methods have.

use penstock_host::counters::{Bandwidth, CoreFigures};
use serde::{Deserialize, Serialize};

use crate::Limit;

/// Where the workers' time went under full load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct WhiteBox {
    pub workers: Vec<WorkerCost>,
    pub bandwidth: Bandwidth,
    /// Why hardware counts are missing, if any are.
    pub absent: Option<String>,
}

/// One worker's cost. For the compute reference, a packet is an iteration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct WorkerCost {
    pub cpu: u32,
    /// Time-stamp counter cycles.
    pub cycles_per_packet: Option<f64>,
    #[serde(flatten)]
    pub counted: CoreFigures,
    /// Only penstock reports these.
    pub stages: Vec<StageCost>,
}

/// A stage's cycles over all the packets of its worker, so that the stages add up to the whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StageCost {
    pub name: String,
    pub cycles_per_packet: f64,
}

/// One-way latency at some shares of a throughput.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    /// The method whose throughput is 100%, such as `pdr`.
    pub of: String,
    /// One for each load and direction.
    pub points: Vec<LatencyPoint>,
    /// What the generator measures through no device: one for each load, from and to port 0.
    pub floor: Vec<LatencyPoint>,
}

/// Nanoseconds from when frames were due to be sent to when they were read back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LatencyPoint {
    pub percent: f64,
    /// The load over all directions.
    pub mpps: f64,
    pub from_port: u32,
    pub to_port: u32,
    /// How many were timed.
    pub frames: u64,
    /// Over all directions.
    pub loss_ratio: f64,
    /// The share of the time for which the generator itself was behind. About as great a share of the
    /// frames, at the slow end, may owe their latency to it.
    pub generator_lag: f64,
    pub min: u64,
    pub mean: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
    /// Pairs of a percentile below 100 and its latency, rising, and closer towards the tail.
    pub percentiles: Vec<(f64, u64)>,
    /// The whole histogram in HdrHistogram's compressed V2 encoding, as Base64.
    pub histogram: String,
}

/// One load of RFC 2544's frame loss test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LossPoint {
    /// Of the maximum load.
    pub percent: f64,
    pub mpps: f64,
    pub loss_ratio: f64,
    pub limited_by: Option<Limit>,
}

/// The longest burst that is forwarded whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Burst {
    /// The rate within a burst.
    pub mpps: f64,
    /// The mean of the repetitions, over all directions.
    pub frames: f64,
    pub frames_stdev: Option<f64>,
    pub repetitions: u32,
    /// Whether the longest burst tried was forwarded whole, so that the limit is unknown.
    pub unbounded: bool,
    /// RFC 9004's corrected buffer time, if a lossless throughput was measured before.
    pub buffer_seconds: Option<f64>,
}

/// The compute reference's speed on one CPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Score {
    pub iterations_per_second: f64,
    pub stdev: Option<f64>,
}
