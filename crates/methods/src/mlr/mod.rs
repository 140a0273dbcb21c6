//! Multiple Loss Ratio search: one pool of trials serves any number of goals.

mod classify;
mod goal;
mod grid;
mod pool;
mod select;
mod stability;

use crate::{Error, Loads, Measurer, Throughput, Trial};
pub use classify::Class;
pub use goal::Goal;
use grid::Grid;
use pool::Pool;
use select::Selector;

/// The trials that it typically takes to find where a goal's bounds lie.
const PROBES: f64 = 5.0;

/// What a search measured and found.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every trial, in the order run.
    pub trials: Vec<Trial>,
    /// One result for each goal, in the order given: its relevant bounds and conditional throughput.
    pub results: Vec<Throughput>,
    /// Whether the time limit ended the search.
    pub timed_out: bool,
}

/// The trials for a somewhat noisy device: a few to find each goal's bounds, and then those that
/// classify them.
pub fn expected_trials(goals: &[Goal]) -> u32 {
    goals.iter().map(|goal| PROBES + goal.expected_full_trials()).sum::<f64>() as u32
}

/// The trial time for such a device.
pub fn expected_seconds(goals: &[Goal]) -> f64 {
    let seconds = |goal: &Goal| {
        PROBES * goal.initial_trial_duration + goal.expected_full_trials() * goal.final_trial_duration
    };
    goals.iter().map(seconds).sum()
}

/// Finds every goal's bounds, in at most `time_limit` seconds of trials if that is given.
pub fn search(
    measurer: &mut dyn Measurer,
    loads: Loads,
    goals: &[Goal],
    time_limit: Option<f64>,
) -> Result<Outcome, Error> {
    loads.check()?;
    goals.iter().try_for_each(Goal::check)?;
    let Some(width) = goals.iter().map(|goal| goal.width).reduce(f64::min) else {
        return Err(Error::BadSettings("a search needs at least one goal".into()));
    };
    let time_limit = time_limit.unwrap_or(f64::INFINITY);
    if time_limit.is_nan() || time_limit <= 0.0 {
        return Err(Error::BadSettings(format!("the time limit must be above zero, not {time_limit} s")));
    }

    let grid = Grid::new(loads, width);
    let (mut pool, mut trials, mut seconds) = (Pool::default(), Vec::new(), 0.0);
    let timed_out = loop {
        // Low loads go first: their failures bound the goals above too, and they strain a device least.
        let choices =
            goals.iter().filter_map(|goal| Selector { goal, goals, grid: &grid, pool: &pool }.next());
        let Some(choice) = choices.min_by_key(|choice| choice.point) else { break false };
        seconds += choice.duration;
        if seconds > time_limit {
            break true;
        }
        let trial = Trial::run(measurer, grid.load(choice.point), choice.duration)?;
        pool.add(choice.point, trial);
        trials.push(trial);
    };
    let results = goals.iter().map(|goal| result(goal, &grid, &pool)).collect();
    Ok(Outcome { trials, results, timed_out })
}

fn result(goal: &Goal, grid: &Grid, pool: &Pool) -> Throughput {
    let (low, high) = pool.bounds(goal);
    let (lower, upper) = (low.map(|point| grid.load(point)), high.map(|point| grid.load(point)));
    let regular = lower.zip(upper).is_some_and(|(lower, upper)| (upper - lower) / upper <= goal.width);
    let finished = regular || low == Some(grid.top);
    Throughput {
        loss_ratio: goal.loss_ratio,
        lower,
        upper,
        throughput: low.map(|point| goal.conditional_throughput(pool.at(point))),
        regular,
        stable: finished && lower.is_some_and(|lower| stability::is_stable(goal, pool, lower)),
    }
}
