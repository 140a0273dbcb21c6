//! Whether a repeat of the search would land near the same result.

use super::Goal;
use super::pool::Pool;
use crate::Trial;

/// How near a repeat should land.
const TOLERANCE: f64 = 0.01;
/// Forwarding rates further apart than this come from different modes of a device.
const MODE_GAP: f64 = 0.05;

/// Whether loads just beyond the tolerance would clearly pass below `lower` and clearly fail above it.
/// Clearly means by half the margin that the exceed ratio allows.
pub(super) fn is_stable(goal: &Goal, pool: &Pool, lower: f64) -> bool {
    let (floor, ceiling) = (lower * (1.0 - TOLERANCE), lower * (1.0 + TOLERANCE));

    // Loads that always fail are left out, since overload can depress a steady device's forwarding rate.
    let passable =
        pool.points(..).filter(|(_, trials)| trials.iter().any(|t| t.load < lower || goal.is_good(t)));
    let near = passable.flat_map(|(_, trials)| trials).filter(|t| t.load >= floor);
    let dips = share(near, |t| goal.implied_limit(t) < floor);

    let above = || pool.trials(..).filter(|t| t.load > ceiling);
    let peaks = share(above(), |t| goal.is_good(t));

    dips <= goal.exceed_ratio / 2.0 && peaks <= (1.0 - goal.exceed_ratio) / 2.0 && !has_modes(above())
}

/// Whether a trial forwarded far more than an overloaded one at no greater load.
/// Bounds found in a device's slow mode look sound from nearby, so only this gives them away.
fn has_modes<'a>(trials: impl Iterator<Item = &'a Trial>) -> bool {
    let mut trials: Vec<_> = trials.collect();
    trials.sort_by(|a, b| a.load.total_cmp(&b.load).then(b.loss_ratio().total_cmp(&a.loss_ratio())));
    let mut slowest = f64::INFINITY;
    trials.iter().any(|trial| {
        if trial.loss_ratio() > MODE_GAP {
            slowest = slowest.min(trial.forwarding_rate());
        }
        slowest < trial.forwarding_rate() * (1.0 - MODE_GAP)
    })
}

/// The share of trial time for which `test` holds.
fn share<'a>(trials: impl Iterator<Item = &'a Trial>, test: impl Fn(&Trial) -> bool) -> f64 {
    let (mut part, mut whole) = (0.0, 0.0);
    for trial in trials {
        whole += trial.duration;
        if test(trial) {
            part += trial.duration;
        }
    }
    if whole > 0.0 { part / whole } else { 0.0 }
}
