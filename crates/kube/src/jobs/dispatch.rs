//! Takes every node through its pieces, and stores what comes back.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap, VecDeque},
};

use penstock_lab::pods::Piece;
use penstock_results::{Heading, Measurement, Store};
use tokio::sync::Mutex;

use super::{
    Lane, Plan,
    attempt::{Attempt, Setback},
    batch::Orphan,
    harvest,
    pod::Failure,
    random_word,
    watch::Watch,
};

const MOST_ATTEMPTS: u32 = 3;
/// A node on which so many pieces fail in a row is unlikely to do the next.
const MOST_FAILURES: u32 = 3;

/// What has happened on a node.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// An attempt failed for this reason, and another follows.
    Retrying(&'a Piece, &'a str),
    /// These have been stored.
    Stored(&'a Piece, &'a [Measurement]),
    /// Its run stays unfinished, for this reason.
    GivenUp(&'a str),
}

pub struct Dispatcher<'a> {
    pub plan: &'a Plan,
    pub store: &'a Store,
    pub watch: &'a Watch<'a>,
    pub observer: &'a dyn Fn(&str, Event),
    /// Whoever has a pod on a node holds its lock.
    pub locks: HashMap<&'a str, Mutex<()>>,
    /// One for each lane, or in a spread one for all.
    pub queues: Vec<RefCell<VecDeque<usize>>>,
    /// The lanes that have not ended.
    pub at_work: Cell<usize>,
    /// In a spread, the node on which a piece failed before it was left to the others.
    pub handed_on: RefCell<HashMap<usize, String>>,
}

impl Dispatcher<'_> {
    /// Says whether the lane came to its end.
    pub async fn drive(&self, at: usize, orphan: Option<Orphan>) -> bool {
        let lane = &self.plan.lanes[at];
        let outcome = self.work_through(lane, &self.queues[at.min(self.queues.len() - 1)], orphan).await;
        self.at_work.set(self.at_work.get() - 1);
        outcome.inspect_err(|why| (self.observer)(lane.node(), Event::GivenUp(why))).unwrap_or(false)
    }

    async fn work_through(
        &self,
        lane: &Lane,
        queue: &RefCell<VecDeque<usize>>,
        mut orphan: Option<Orphan>,
    ) -> Result<bool, String> {
        let Self { plan, store, .. } = *self;
        let mut heading = store.run(lane.run).map_err(|error| error.to_string())?.heading;
        let mut failures = 0;
        while let Some(index) = orphan.as_ref().map(|it| it.0).or_else(|| self.next_for(lane, queue)) {
            let outcome = match failures {
                MOST_FAILURES => Err(format!("{MOST_FAILURES} cells in a row failed there")),
                _ => self.measure(lane, index, orphan.take().map(|it| it.1), &mut heading).await,
            };
            match outcome {
                Ok(Some(has_failed)) => failures = if has_failed { failures + 1 } else { 0 },
                unfinished => {
                    queue.borrow_mut().push_front(index);
                    return unfinished.map(|_| false);
                }
            }
        }
        if !plan.settings.spread {
            store.finish_run(lane.run).map_err(|error| error.to_string())?;
        }
        Ok(true)
    }

    /// In a spread, a piece that is beyond the node is left to a larger one, if there is any.
    fn next_for(&self, lane: &Lane, queue: &RefCell<VecDeque<usize>>) -> Option<usize> {
        let Plan { pieces, lanes, settings, .. } = self.plan;
        let fits = |lane: &Lane, index: usize| lane.cpus_for(&pieces[index]).is_ok();
        let is_mine =
            |&index: &usize| !settings.spread || fits(lane, index) || !lanes.iter().any(|it| fits(it, index));
        let has_failed_here = |index| self.handed_on.borrow().get(&index).is_some_and(|it| it == lane.node());
        let is_mine = |index: &usize| is_mine(index) && (self.at_work.get() == 1 || !has_failed_here(*index));
        let mut queue = queue.borrow_mut();
        let at = queue.iter().position(is_mine)?;
        queue.remove(at)
    }

    /// Leaves a piece that failed to the other nodes of a spread, if there are any and it has not been before.
    fn hand_on(&self, lane: &Lane, index: usize) -> bool {
        let mut handed_on = self.handed_on.borrow_mut();
        let is_possible =
            self.plan.settings.spread && self.at_work.get() > 1 && !handed_on.contains_key(&index);
        if is_possible {
            handed_on.insert(index, lane.node().into());
            self.queues[0].borrow_mut().push_back(index);
        }
        is_possible
    }

    /// Stores the piece's rows, and says whether the cluster failed it. None if it was interrupted.
    async fn measure(
        &self,
        lane: &Lane,
        index: usize,
        mut adopted: Option<String>,
        heading: &mut Heading,
    ) -> Result<Option<bool>, String> {
        let (Self { plan, watch, .. }, piece) = (self, &self.plan.pieces[index]);
        let keep = |heading: &Heading, measurements: &[Measurement]| {
            self.store
                .add_measurements(lane.run, heading, measurements)
                .map_err(|error| error.to_string())?;
            (self.observer)(lane.node(), Event::Stored(piece, measurements));
            Ok::<_, String>(())
        };
        let cpus = match lane.cpus_for(piece) {
            Ok(cpus) => cpus,
            Err(why) => {
                let skipped = harvest::without_figures(piece, |row| row.skipped = Some(why.clone()));
                return keep(heading, &skipped).map(|()| Some(false));
            }
        };
        let mut held = Vec::new();
        // In one order, so that two lanes cannot each wait for the other.
        for node in BTreeSet::from_iter(lane.generator_of(piece).into_iter().chain([lane.node()])) {
            held.push(self.locks[node].lock().await);
        }
        let generator = lane.generator.as_ref().filter(|_| lane.generator_of(piece).is_some());
        for number in 1.. {
            if adopted.is_none() && plan.api.is_stopped() {
                break;
            }
            let is_new = adopted.is_none();
            let name = adopted.take().unwrap_or_else(|| format!("{}-{index}-{}", plan.name, random_word(6)));
            let attempt = Attempt { plan, watch, group: watch.follow(&name), name };
            let started =
                if is_new { attempt.start(index, &lane.node, cpus, generator).await } else { Ok(()) };
            let result = match started {
                Ok(()) => attempt.result().await,
                Err(setback) => Err(setback),
            };
            let stray =
                || Setback::Failed(Failure::lasting("its pod measured something other than this cell"));
            let outcome =
                match result.and_then(|run| harvest::answers(&run, piece).then_some(run).ok_or_else(stray)) {
                    Ok(run) => match harvest::learn(heading, run.heading) {
                        Ok(()) => keep(heading, &run.measurements).map(|()| Some(false))?,
                        Err(why) => return attempt.clear().await.and(Err(why)),
                    },
                    Err(Setback::OutOfReach(why)) => return Err(why),
                    Err(Setback::Failed(failure))
                        if (!failure.may_retry || number == MOST_ATTEMPTS) && self.hand_on(lane, index) =>
                    {
                        (self.observer)(lane.node(), Event::Retrying(piece, &failure.reason));
                        Some(true)
                    }
                    Err(Setback::Failed(Failure { reason, log, may_retry }))
                        if !may_retry || number == MOST_ATTEMPTS =>
                    {
                        let reason =
                            if number > 1 { format!("after {number} attempts, {reason}") } else { reason };
                        let failed = harvest::without_figures(piece, |row| {
                            (row.error, row.log) = (Some(reason.clone()), log.clone());
                        });
                        keep(heading, &failed).map(|()| Some(true))?
                    }
                    Err(Setback::Failed(failure)) => {
                        (self.observer)(lane.node(), Event::Retrying(piece, &failure.reason));
                        None
                    }
                    Err(Setback::Interrupted) => None,
                };
            // What is stored must not go back in the queue, so this is no reason to give up.
            attempt.clear().await.unwrap_or_else(|why| tracing::warn!("{why}"));
            if outcome.is_some() {
                return Ok(outcome);
            }
        }
        Ok(None)
    }
}
