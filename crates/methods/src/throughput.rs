//! The result that all throughput searches share.

use crate::Trial;

/// The rate that a device sustains at one loss ratio. Rates are in packets a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throughput {
    /// The loss ratio that was sought or, by MRR, measured.
    pub loss_ratio: f64,
    /// The lower bound; none if it may be under the minimum load.
    pub lower: Option<f64>,
    /// The upper bound; none if it may be over the maximum load.
    pub upper: Option<f64>,
    /// The figure to quote; none if no load is known to pass.
    pub throughput: Option<f64>,
    /// Whether both bounds exist within the width.
    pub regular: bool,
    /// Whether the trials agree well enough for a repeat to land within 1%.
    pub stable: bool,
}

/// What a search for one throughput found.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every trial, in order.
    pub trials: Vec<Trial>,
    /// What they come to.
    pub result: Throughput,
}
