//! The choice of loads. Classifying a load is dear, so single trials and the forwarding rates of
//! lossy ones first find the pair of loads that is likely to end up as the bounds.
//!
//! A few trials at the maximum aside, every choice is a new load or a full trial at an undecided
//! one, so a search always ends.

use super::grid::Grid;
use super::pool::Pool;
use super::{Class, Goal};
use crate::Trial;

/// A load is given up once its trials lean this many standard deviations towards failing.
const GIVE_UP: f64 = 2.0;
/// The likely upper bound must lean this far towards failing before the load below is classified.
const CONVINCING: f64 = 1.7;
/// The most trials usually spent at the maximum load to learn a forwarding rate.
const OVERLOAD_TRIALS: usize = 11;
/// A limit within this many steps of a hint seems to bear it out.
const NEARBY: i64 = 4;
/// Only this many of the highest loads give hints, or a device that always leaks a little would
/// lead the search down in steps of that leak.
const HINTING_LOADS: usize = 3;
/// After this many loads have passed a trial and then failed, one pass is no longer trusted.
const FALSE_HOPES: usize = 3;
/// A smaller excess loss says nothing of capacity: many devices lose a little far below theirs.
const OVERLOAD: f64 = 0.002;

/// A trial to run.
pub(super) struct Choice {
    pub point: i64,
    pub duration: f64,
}

/// One goal's view of the trials so far.
pub(super) struct Selector<'a> {
    pub goal: &'a Goal,
    pub goals: &'a [Goal],
    pub grid: &'a Grid,
    pub pool: &'a Pool,
}

impl Selector<'_> {
    /// The next trial, or none if the goal has its result.
    pub fn next(&self) -> Option<Choice> {
        let (goal, pool, top) = (self.goal, self.pool, self.grid.top);
        if pool.at(top).is_empty() {
            return Some(self.probe(top));
        }
        let stride = self.grid.steps_within(goal.width);
        let (lower, upper) = pool.bounds(goal);
        // A missing bound lies just off the grid.
        let (lower, upper) = (lower.unwrap_or(-1), upper.unwrap_or(top + 1));
        if lower == top || upper == 0 || (lower >= 0 && upper <= top && upper - lower <= stride) {
            return None;
        }

        let low = self.hope().unwrap_or(lower);
        let Some((high, _)) = pool.points(low + 1..).next() else { return Some(self.confirm(top)) };
        if high == 0 {
            return Some(self.confirm(0));
        }

        if low > lower && self.false_hopes() >= FALSE_HOPES {
            return Some(self.confirm(low));
        }

        let hints = self.hints();
        let hint = hints.iter().rev().find(|&&point| self.is_plausible(point)).or(hints.first()).copied();
        if let Some(hint) = hint.filter(|&hint| low < hint && hint < upper && pool.at(hint).is_empty()) {
            return Some(self.probe(hint));
        }
        if hints.last().is_some_and(|&best| self.should_repeat_overload(best)) {
            return Some(Choice { point: top, duration: goal.initial_trial_duration });
        }
        if low < 0 || high - low > stride {
            return Some(self.probe(between(low, high, hint.unwrap_or(top), stride)));
        }
        Some(self.confirm(self.pick(low, high)))
    }

    /// The undecided load that is likely to become the lower bound.
    fn hope(&self) -> Option<i64> {
        let (lower, upper) = self.pool.bounds(self.goal);
        let undecided = self.pool.points(lower.unwrap_or(-1) + 1..upper.unwrap_or(i64::MAX));
        undecided.map(|(point, _)| point).rfind(|&point| self.may_pass(point))
    }

    /// Whether a load has passed a trial and is still worth more of them.
    fn may_pass(&self, point: i64) -> bool {
        let own = self.pool.at(point);
        own.iter().any(|trial| self.goal.is_good(trial))
            && (self.lean(own.iter(), point) >= 0.0 || self.is_plausible(point))
    }

    /// Trials at lower loads have no say: their passes tell nothing here, so their failures would bias.
    fn is_plausible(&self, point: i64) -> bool {
        self.lean(self.pool.trials(point..), point) >= -GIVE_UP
    }

    /// By how many standard deviations trials at or above a point favour its passing.
    fn lean<'t>(&self, trials: impl Iterator<Item = &'t Trial>, point: i64) -> f64 {
        let (goal, load) = (self.goal, self.grid.load(point));
        let exceed = goal.exceed_ratio;
        let (mut lead, mut variance) = (0.0, 0.0);
        for trial in trials {
            let passes = goal.is_good(trial) || (trial.load > load && goal.implied_limit(trial) >= load);
            lead += trial.duration * if passes { exceed } else { exceed - 1.0 };
            variance += trial.duration.powi(2) * exceed * (1.0 - exceed);
        }
        lead / variance.sqrt().max(f64::MIN_POSITIVE)
    }

    /// The limits that overloaded trials imply, rising.
    fn hints(&self) -> Vec<i64> {
        let trials = self.pool.points(..).rev().take(HINTING_LOADS).flat_map(|(_, trials)| trials);
        let limits = trials.map(|trial| (trial.load, self.goal.implied_limit(trial)));
        let overloaded = limits.filter(|&(load, limit)| limit < load * (1.0 - OVERLOAD));
        let mut points: Vec<_> = overloaded.map(|(_, limit)| self.grid.point_below(limit)).collect();
        points.sort_unstable();
        points.dedup();
        points
    }

    fn false_hopes(&self) -> usize {
        let hopes = self.pool.points(..).filter(|(_, trials)| trials.iter().any(|t| self.goal.is_good(t)));
        hopes.filter(|(_, trials)| self.goal.classify(trials) == Class::Upper).count()
    }

    /// A pass above every hint suggests that the overload trials caught the device at a bad moment.
    /// If they all agree and the limit seems close above them, nothing else would reveal a slow mode.
    fn should_repeat_overload(&self, best_hint: i64) -> bool {
        let overloads = self.pool.at(self.grid.top);
        let passed_from = |point: i64| self.pool.trials(point..).any(|trial| self.goal.is_good(trial));
        let agrees = |trial| self.grid.point_below(self.goal.implied_limit(trial)) == best_hint;
        let beyond = best_hint + NEARBY;
        let fails_nearby = self.pool.trials(best_hint..beyond).any(|trial| !self.goal.is_good(trial));
        let is_hidden = overloads.iter().all(agrees) && fails_nearby && !passed_from(beyond);
        overloads.len() < OVERLOAD_TRIALS * if is_hidden { 2 } else { 1 } && passed_from(best_hint + 1)
    }

    /// Which of two neighbouring loads to classify next. It is the lower, which a device that tires
    /// would fail later, unless the higher is in doubt and may make that work needless, or serves two goals.
    fn pick(&self, low: i64, high: i64) -> i64 {
        let lean = |point| self.lean(self.pool.at(point).iter(), point);
        let undecided = |point| self.goal.classify(self.pool.at(point)) == Class::Undecided;
        let doubtful =
            self.lean(self.pool.trials(high..), high) > -CONVINCING && lean(high).abs() < lean(low) + 0.5;
        if !undecided(low) || (undecided(high) && (doubtful || self.serves_two(high))) { high } else { low }
    }

    /// Whether a load only just fails this goal and is likely to be another's lower bound, which
    /// should not wait while a device tires.
    fn serves_two(&self, point: i64) -> bool {
        let near_miss = self.goal.loss_ratio + self.goal.width / 2.0;
        self.pool.at(point).iter().any(|trial| trial.loss_ratio() < near_miss)
            && self.goals.iter().any(|goal| Selector { goal, ..*self }.hope() == Some(point))
    }

    /// A first trial at a load: short, unless short trials have passed where full ones failed.
    fn probe(&self, point: i64) -> Choice {
        let goal = self.goal;
        let misled = self.pool.points(..).any(|(_, trials)| {
            trials.iter().any(|t| !goal.is_full(t) && goal.is_good(t))
                && trials.iter().any(|t| goal.is_full(t) && !goal.is_good(t))
        });
        if misled { self.confirm(point) } else { Choice { point, duration: goal.initial_trial_duration } }
    }

    fn confirm(&self, point: i64) -> Choice {
        Choice { point, duration: self.goal.final_trial_duration }
    }
}

/// A point strictly between two others: twice as far from the hint as the nearer, or halfway if less.
fn between(low: i64, high: i64, hint: i64, stride: i64) -> i64 {
    let middle = low + (high - low) / 2;
    let point = if hint <= low {
        (low + stride.max(low - hint)).min(middle)
    } else if low < 0 {
        high - stride.max(hint - high)
    } else {
        (high - stride.max(hint - high)).max(middle)
    };
    point.max(low + 1).min(high - 1)
}
