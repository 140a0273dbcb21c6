//! Multiple Loss Ratio search: one pool of trials serves any number of goals.

mod classify;
mod goal;
mod grid;
mod pool;
mod select;
mod stability;

use crate::{Error, Loads, Measurer, Trial};
pub use classify::Class;
pub use goal::Goal;
use grid::Grid;
use pool::Pool;
use select::Selector;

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
        let choices = goals.iter().filter_map(|goal| Selector { goal, grid: &grid, pool: &pool }.next());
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

fn result(goal: &Goal, grid: &Grid, pool: &Pool) -> GoalResult {
    let (low, high) = pool.bounds(goal);
    let (lower, upper) = (low.map(|point| grid.load(point)), high.map(|point| grid.load(point)));
    let regular = lower.zip(upper).is_some_and(|(lower, upper)| (upper - lower) / upper <= goal.width);
    let finished = regular || low == Some(grid.top);
    GoalResult {
        loss_ratio: goal.loss_ratio,
        lower,
        upper,
        throughput: low.map(|point| goal.conditional_throughput(pool.at(point))),
        regular,
        stable: finished && lower.is_some_and(|lower| stability::is_stable(goal, pool, lower)),
    }
}
