//! One method on all of a contest's devices, with their trials taking turns.

use std::{panic, sync::Mutex, thread};

use penstock_host::counters::pinned_threads;
use penstock_methods::statistics::paired_ratio;
use penstock_results::{Measurement, Ratio, Row, StoreError, Trial};

use super::{
    Bench, Observer, Placement,
    caveats::Watch,
    crew::Crew,
    journal::Journal,
    measure::{self, Brief},
    session::Session,
    turns::{Lent, Turns},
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
    /// Whether the contest's first device, which the others are compared with, is in it.
    pub has_first: bool,
}

/// A device in a heat.
pub(super) struct Runner<'a, 'rig> {
    pub crew: &'a mut Crew<'rig>,
    pub configuration: &'a str,
    /// One for each condition.
    pub briefs: Vec<Brief<'a>>,
}

/// How a runner did. Its measurement is still open in the store.
pub(super) struct Finish {
    pub measurement: i64,
    /// Or the symptom of its failure.
    pub rows: Result<Vec<Row>, String>,
    trials: Vec<Trial>,
}

impl Heat<'_, '_> {
    /// One finish for each brief of each of `runners`, in order.
    pub fn run(&self, runners: Vec<Runner>) -> Result<Vec<Finish>, StoreError> {
        let conditions = runners.first().map_or(1, |runner| runner.briefs.len());
        let (mut shelves, mut lanes) = (Vec::new(), Vec::new());
        for Runner { crew, configuration, briefs } in runners {
            let (shelf, processes) = (shelves.len(), crew.processes());
            lanes.extend(briefs.into_iter().map(|brief| (shelf, processes.clone(), configuration, brief)));
            shelves.push(Mutex::new(Some(crew)));
        }
        let turns = Turns::default();
        let mut sessions = Vec::new();
        for (shelf, processes, configuration, brief) in lanes {
            let Self { bench, placement, journal, observer, .. } = *self;
            let (cell, name) = (&brief.blank.cell, self.method.name());
            let earlier = match journal.take_interrupted(cell, name) {
                Some(interrupted) if measure::can_resume(self.method) => interrupted,
                _ => Measurement { id: journal.begin(cell, name, configuration)?, ..Measurement::default() },
            };
            let session = Session {
                bench,
                crew: Lent::from(&shelves[shelf]),
                condition: cell.condition,
                placement,
                threads: placement.workers.iter().map(|&cpu| pinned_threads(&processes, cpu)).collect(),
                seat: turns.seat(),
                journal,
                observer,
                measurement: earlier.id,
                stored: earlier.trials.into(),
                stored_max_load: earlier.max_load,
                trials: Vec::new(),
                checked: 0,
                core_shares: Vec::new(),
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
        if let Some((firsts, others)) = finishes.split_at_mut_checked(conditions).filter(|_| self.has_first) {
            let pairs = others.iter_mut().zip(firsts.iter().cycle());
            pairs.for_each(|(other, first)| other.compare_with(first, self.method));
        }
        Ok(finishes)
    }

    fn run_one(&self, mut session: Session, brief: &Brief) -> Result<Finish, StoreError> {
        session.seat.wait();
        session.crew.take();
        session.crew.favour_generator();
        let watch = Watch::start(&session);
        let mut rows = measure::measure(self.method, &mut session, brief);
        rows = rows.and_then(|rows| session.verify().map(|()| rows));
        // Even one that has failed, or it would spin through the others' turns.
        let suspended = if self.is_shared { session.crew.suspend() } else { Ok(()) };
        rows = rows.and_then(|rows| suspended.map(|()| rows));
        for row in rows.iter_mut().flatten().filter(|row| row.skipped.is_none()) {
            (row.checked, row.core_share) = (Some(session.checked), session.core_share());
            row.caveats.extend(watch.caveats(&session, row));
        }
        let Session { measurement, trials, store_error, .. } = session;
        store_error.map_or(Ok(Finish { measurement, rows, trials }), Err)
    }
}

/// The ratio of the rates of the device `of` to `ours`, round by round.
pub(super) fn paired(of: &str, theirs: &[f64], ours: &[f64]) -> Option<Ratio> {
    let paired = paired_ratio(theirs, ours)?;
    let (lower, upper) = paired.interval.unzip();
    Some(Ratio { of: of.into(), value: paired.value, lower, upper, pairs: paired.pairs as u32 })
}

impl Finish {
    /// The trials of `mrr` pair up round by round. Those of a search are at different loads, so only
    /// its result can be compared.
    fn compare_with(&mut self, first: &Self, method: Method) {
        let (Ok(theirs), Ok(ours)) = (&first.rows, &mut self.rows) else { return };
        let rates = |trials: &[Trial]| trials.iter().map(Trial::mpps).collect::<Vec<_>>();
        for (theirs, ours) in theirs.iter().zip(ours) {
            let of = theirs.cell.device.clone();
            let over =
                |theirs: Option<f64>, ours: Option<f64>| Some(theirs? / ours.filter(|&ours| ours > 0.0)?);
            ours.ratio = if method == Method::Mrr {
                paired(&of, &rates(&first.trials), &rates(&self.trials))
            } else {
                over(theirs.mpps, ours.mpps).map(|value| Ratio {
                    of,
                    value,
                    lower: None,
                    upper: None,
                    pairs: 0,
                })
            };
        }
    }
}
