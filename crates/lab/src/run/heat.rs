//! One method on all of a contest's devices, with their trials taking turns.

use std::{panic, thread};

use penstock_methods::statistics::paired_ratio;
use penstock_results::{Ratio, Row, StoreError, Trial};

use super::{
    Bench, Observer, Placement,
    journal::Journal,
    measure::{self, Brief},
    rig::Rig,
    session::Session,
    turns::Turns,
};
use crate::suite::Method;

pub(super) struct Heat<'a, 'store> {
    pub bench: &'a Bench,
    pub method: Method,
    pub placement: &'a Placement,
    pub journal: &'a Journal<'store>,
    pub observer: Observer<'a>,
    /// Whether other devices want the same CPUs.
    pub is_shared: bool,
}

/// A device in a heat.
pub(super) struct Runner<'a, 'rig> {
    pub rig: &'a mut Rig<'rig>,
    pub configuration: &'a str,
    pub brief: Brief<'a>,
}

/// How a runner did. Its measurement is still open in the store.
pub(super) struct Finish {
    pub measurement: i64,
    /// Or the symptom of its failure.
    pub rows: Result<Vec<Row>, String>,
    trials: Vec<Trial>,
}

impl Heat<'_, '_> {
    /// One finish for each of `runners`, in order.
    pub fn run(&self, runners: Vec<Runner>) -> Result<Vec<Finish>, StoreError> {
        let (turns, mut sessions) = (Turns::default(), Vec::new());
        for Runner { rig, configuration, brief } in runners {
            let Self { bench, placement, journal, observer, .. } = *self;
            let (cell, name) = (&brief.blank.cell, self.method.name());
            let (measurement, stored) = match journal.take_interrupted(cell, name) {
                Some(interrupted) if measure::can_resume(self.method) => interrupted,
                _ => (journal.begin(cell, name, configuration)?, Vec::new()),
            };
            let (seat, stored, trials) = (turns.seat(), stored.into(), Vec::new());
            let session = Session {
                bench,
                rig,
                placement,
                seat,
                journal,
                observer,
                measurement,
                stored,
                trials,
                store_error: None,
            };
            sessions.push((session, brief));
        }
        let mut finishes = thread::scope(|scope| {
            let start = |(session, brief)| scope.spawn(move || self.run_one(session, &brief));
            let threads: Vec<_> = sessions.into_iter().map(start).collect();
            let join = |thread: thread::ScopedJoinHandle<_>| {
                thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
            };
            threads.into_iter().map(join).collect::<Result<Vec<_>, _>>()
        })?;
        if let Some((first, others)) = finishes.split_first_mut() {
            others.iter_mut().for_each(|other| other.compare_with(first, self.method));
        }
        Ok(finishes)
    }

    fn run_one(&self, mut session: Session, brief: &Brief) -> Result<Finish, StoreError> {
        session.seat.wait();
        let checked_before = session.rig.checked;
        let mut rows = measure::measure(self.method, &mut session, brief);
        rows = rows.and_then(|rows| session.rig.verify().map(|()| rows));
        // Even one that has failed, or it would spin through the others' turns.
        let suspended = if self.is_shared { session.rig.suspend() } else { Ok(()) };
        rows = rows.and_then(|rows| suspended.map(|()| rows));
        rows.iter_mut().flatten().for_each(|row| row.checked = Some(session.rig.checked - checked_before));
        let Session { measurement, trials, store_error, .. } = session;
        store_error.map_or(Ok(Finish { measurement, rows, trials }), Err)
    }
}

impl Finish {
    /// The trials of `mrr` pair up round by round. Those of a search are at different loads, so only
    /// its bounds can be compared.
    fn compare_with(&mut self, first: &Self, method: Method) {
        let (Ok(theirs), Ok(ours)) = (&first.rows, &mut self.rows) else { return };
        let rates = |trials: &[Trial]| trials.iter().map(Trial::mpps).collect::<Vec<_>>();
        for (theirs, ours) in theirs.iter().zip(ours) {
            let of = theirs.cell.device.clone();
            let over =
                |theirs: Option<f64>, ours: Option<f64>| Some(theirs? / ours.filter(|&ours| ours > 0.0)?);
            ours.ratio = if method == Method::Mrr {
                paired_ratio(&rates(&first.trials), &rates(&self.trials)).map(|paired| {
                    let (lower, upper) = paired.interval.unzip();
                    Ratio { of, value: paired.value, lower, upper, pairs: paired.pairs as u32 }
                })
            } else {
                over(theirs.mpps, ours.mpps).map(|value| Ratio {
                    of,
                    value,
                    lower: None,
                    upper: None,
                    pairs: 1,
                })
            };
        }
    }
}
