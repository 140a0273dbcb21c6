//! All trials so far, by load.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use super::Goal;
use crate::Trial;

/// Trials under the grid points that they ran at.
#[derive(Default)]
pub(super) struct Pool(BTreeMap<i64, Vec<Trial>>);

impl Pool {
    pub fn add(&mut self, point: i64, trial: Trial) {
        self.0.entry(point).or_default().push(trial);
    }

    pub fn at(&self, point: i64) -> &[Trial] {
        self.0.get(&point).map_or(&[], Vec::as_slice)
    }

    /// The measured points in a range, rising, each with its trials.
    pub fn points(&self, range: impl RangeBounds<i64>) -> impl DoubleEndedIterator<Item = (i64, &[Trial])> {
        self.0.range(range).map(|(&point, trials)| (point, trials.as_slice()))
    }

    pub fn trials(&self, range: impl RangeBounds<i64>) -> impl Iterator<Item = &Trial> {
        self.points(range).flat_map(|(_, trials)| trials)
    }

    /// A goal's relevant lower and upper bounds.
    pub fn bounds(&self, goal: &Goal) -> (Option<i64>, Option<i64>) {
        goal.relevant_bounds(self.points(..))
    }
}
