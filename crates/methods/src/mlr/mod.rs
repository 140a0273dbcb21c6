//! Multiple Loss Ratio search: one pool of trials serves any number of goals.

mod goal;

use crate::{Error, Loads, Measurer, Trial};
pub use goal::Goal;

/// What a search measured and found.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every trial, in the order run.
    pub trials: Vec<Trial>,
    /// One result for each goal, in the order given.
    pub results: Vec<GoalResult>,
    /// Whether the time limit ended the search.
    pub timed_out: bool,
}

/// The answer to one goal. Loads are in packets a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GoalResult {
    /// The goal's loss ratio.
    pub loss_ratio: f64,
    /// The highest load that passed below `upper`; none if the minimum load failed.
    pub lower: Option<f64>,
    /// The lowest load that failed; none if the maximum load passed.
    pub upper: Option<f64>,
    /// The conditional throughput at `lower`.
    pub throughput: Option<f64>,
    /// Whether both bounds exist within the goal's width.
    pub regular: bool,
    /// Whether the trials agree well enough for a repeat to land within 1%.
    pub stable: bool,
}

/// Finds every goal's bounds, in at most `time_limit` seconds of trials if that is given.
pub fn search(
    _measurer: &mut dyn Measurer,
    loads: Loads,
    goals: &[Goal],
    _time_limit: Option<f64>,
) -> Result<Outcome, Error> {
    loads.check()?;
    goals.iter().try_for_each(Goal::check)?;
    Err(Error::BadSettings("MLRsearch cannot choose loads yet".into()))
}
