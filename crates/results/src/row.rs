use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Blocked, Burst, Condition, Latency, LossPoint, Score, ServiceRate, SpeedUp, WhiteBox};

/// One point in a suite's cross product.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Cell {
    pub workload: String,
    pub device: String,
    /// As `gen --size` takes it: `64`, `imix` or `64:7,1518:1`. The compute reference has none.
    pub size: Option<String>,
    /// The entries in the workload's table, if it has one.
    pub scale: Option<u32>,
    pub ports: u32,
    pub workers: u32,
    /// Whether workers are paired on the hardware threads of a core.
    pub smt: bool,
    /// What the workers' cores were held at, if anything.
    pub frequency_mhz: Option<u32>,
    /// The speed of each link in bits a second, if the load was held to it.
    pub line_rate_bps: Option<u64>,
    /// What joined the generator to the device: `memif`, `veth-packet`, `veth-xdp`, or `own` for the
    /// ports that a suite lists. Linux's TCP and UDP have `veth` or `own`, and the compute reference none.
    pub cabling: Option<String>,
    /// Only a study of isolation has this and the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<Condition>,
    /// Whether the device had namespaces and a cgroup of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<bool>,
    /// How many copies of the device ran at once. Rates are their sum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// `three-node`, or one that a suite describes. None is a generator and one device on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
    /// In a study of density, how many chains or pipelines the device fed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub services: Option<u32>,
    /// How many network functions each of those had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub functions: Option<u32>,
}

/// What kept a rate from being higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// The figure is the device's own limit.
    Device,
    /// The generator could offer no more, so the figure is a lower bound.
    Generator,
    /// The link could carry no more, so the figure is a lower bound.
    Link,
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Device => "device",
            Self::Generator => "generator",
            Self::Link => "link",
        })
    }
}

/// One result. It has figures, or `error`, or `skipped`. Rates are over all directions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    #[serde(flatten)]
    pub cell: Cell,
    /// The measurement's method, but for `mlr` the goal's name, such as `ndr` or `pdr`.
    pub method: String,
    /// The mean size of a frame, FCS included.
    pub frame_size: Option<f64>,
    /// The throughput. `latency`, `frame-loss`, `back-to-back` and `compute` have none.
    pub mpps: Option<f64>,
    /// Over the trials of `mrr`.
    pub mpps_stdev: Option<f64>,
    /// A search's bounds, or the 95% interval of `mrr` and `plr`.
    pub mpps_lower: Option<f64>,
    pub mpps_upper: Option<f64>,
    /// `mpps` in bits of frames, without preamble and gap.
    pub gbps: Option<f64>,
    /// The loss that a search allowed.
    pub loss_ratio: Option<f64>,
    pub regular: Option<bool>,
    pub stable: Option<bool>,
    /// The time-stamp counter cycles that the workers have for each frame when they are flooded.
    pub cycles_per_packet: Option<f64>,
    pub limited_by: Option<Limit>,
    /// How many forwarded frames were compared with what had to come out.
    pub checked: Option<u64>,
    /// How the device was set up, where that bears on its speed: its pages, whether it copies.
    pub setup: Option<String>,
    /// Where the busy threads ran.
    pub cpus: Option<Cpus>,
    /// Why its figures may not be the device's best, or may not repeat: a sentence each.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// In a study of isolation, the time for which the device ran over that of the cores meant for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub core_share: Option<f64>,
    /// For Linux's TCP and UDP, half of the mean round trip. qperf tells no more than that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ratio: Option<Ratio>,
    /// It is not stored, but worked out when a run is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_up: Option<SpeedUp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub white_box: Option<WhiteBox>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<Latency>,
    /// From the highest load down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame_loss: Option<Vec<LossPoint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub back_to_back: Option<Burst>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compute: Option<Score>,
    /// What stateful traffic or the hosts' own stacks got done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_rate: Option<ServiceRate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Blocked>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The end of what a failed device printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// Why this machine or device cannot run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}

/// The CPUs of a measurement, by Linux's numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Cpus {
    pub workers: Vec<usize>,
    /// That of the first instance. Linux's TCP and UDP have none.
    pub generator: Option<usize>,
    /// The workers of a second device, or of each network function.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<usize>,
    /// Whether some of those had to take turns on a CPU.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub oversubscribed: bool,
}

/// Another device's rate over this row's, from trials that took turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    /// The other device: the first of those measured side by side.
    pub of: String,
    /// For `mrr`, the middle of the ratios within each round. For a search, that of the results.
    pub value: f64,
    /// The 95% interval's lower end, if there were enough pairs.
    pub lower: Option<f64>,
    /// Its upper end.
    pub upper: Option<f64>,
    /// How many ratios it rests on. A search has none, as its trials are not paired.
    pub pairs: u32,
}
