//! Takes every node through its pieces, and stores what comes back.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, VecDeque},
    fs::File,
    io::Read,
};

use futures_util::future::join_all;
use kube::api::ListParams;
use penstock_lab::pods::Piece;
use penstock_results::{Heading, Measurement, Store};
use tokio::sync::Mutex;

use super::{
    Lane, Plan,
    api::{Kind, text},
    attempt::{Attempt, Setback},
    harvest,
    manifest::{ATTEMPT_LABEL, BATCH_LABEL, MEASURE, NODE_ANNOTATION, PIECE_ANNOTATION, secret},
    pod::Failure,
    random_word,
    watch::Watch,
};
use crate::Error;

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

struct Dispatcher<'a> {
    plan: &'a Plan,
    store: &'a Store,
    watch: &'a Watch<'a>,
    observer: &'a dyn Fn(&str, Event),
    /// Whoever has a pod on a node holds its lock.
    locks: HashMap<&'a str, Mutex<()>>,
    /// One for each lane, or in a spread one for all.
    queues: Vec<RefCell<VecDeque<usize>>>,
}

/// The number of a piece and the name of an attempt at it, which a `bench` that was killed has left.
type Orphan = (usize, String);

impl Plan {
    /// Measures all that the lanes' runs lack, unless it is stopped first. A run that is whole is marked
    /// finished. Only Jobs that may hold a result which could not be fetched are left.
    pub fn run(&self, store: &Store, observer: &dyn Fn(&str, Event)) -> Result<(), Error> {
        let labels = format!("{BATCH_LABEL}={}", self.name);
        let watch = Watch::new(&self.api, &labels);
        self.runtime.block_on(async {
            let (mut orphans, version) = self.adopt(&watch, &labels).await?;
            let has_token = self.settings.generator_nodes.is_some();
            if has_token {
                let made = self.api.create(Kind::Secrets, &secret(&self.name, &token()?), false).await;
                made.map_err(|refusal| refusal.of("make a Secret for the generators' token"))?;
            }
            let nodes = self.lanes.iter().flat_map(|lane| [&lane.node].into_iter().chain(&lane.generator));
            let locks = nodes.map(|node| (&*node.name, Mutex::new(()))).collect();
            let queue = |lane: &Lane| {
                let is_mine = |node: &str| self.settings.spread || node == lane.node();
                let taken =
                    BTreeSet::from_iter(orphans.iter().filter(|it| is_mine(it.0)).map(|(_, it)| it.0));
                RefCell::new(lane.left.iter().copied().filter(|index| !taken.contains(index)).collect())
            };
            let queues = self.lanes.iter().take(if self.settings.spread { 1 } else { usize::MAX }).map(queue);
            let dispatcher =
                Dispatcher { plan: self, store, watch: &watch, observer, locks, queues: queues.collect() };
            let mut starts =
                Vec::from_iter(self.lanes.iter().map(|lane| orphans.remove(lane.node())).enumerate());
            // Those that have pods already take their nodes' locks first.
            starts.sort_by_key(|(_, orphan)| orphan.is_none());
            let lanes = join_all(starts.into_iter().map(|(at, orphan)| dispatcher.drive(at, orphan)));
            let are_whole = tokio::select! { ends = lanes => ends, () = watch.run(version) => Vec::new() };
            if self.settings.spread && dispatcher.queues.iter().all(|queue| queue.borrow().is_empty()) {
                let finished = self.lanes.iter().try_for_each(|lane| store.finish_run(lane.run));
                finished.map_err(|error| Error::Failed(error.to_string()))?;
            }
            if has_token && (self.api.is_stopped() || are_whole.iter().all(|&is_whole| is_whole)) {
                let deleted = self.api.delete(Kind::Secrets, &labels).await;
                deleted.map_err(|refusal| refusal.of(&format!("delete the Secret {}", self.name)))?;
            }
            Ok(())
        })
    }

    /// Finds for each node an attempt that is worth waiting for, and deletes the rest.
    async fn adopt(&self, watch: &Watch<'_>, labels: &str) -> Result<(HashMap<&str, Orphan>, String), Error> {
        let listed = self.api.list(Kind::Jobs, &ListParams::default().labels(labels)).await;
        let (jobs, _) = listed.map_err(|refusal| refusal.of("list the Jobs"))?;
        let attempt_of = |job: &serde_json::Value| text(&job["metadata"]["labels"][ATTEMPT_LABEL]).to_owned();
        let attempts = BTreeSet::from_iter(jobs.iter().map(attempt_of));
        attempts.iter().for_each(|attempt| drop(watch.follow(attempt)));
        let version = watch.list().await.map_err(|refusal| refusal.of("list the pods"))?;
        let (mut orphans, mut spared) = (HashMap::new(), BTreeSet::new());
        for job in &jobs {
            let (attempt, notes) = (attempt_of(job), &job["metadata"]["annotations"]);
            let Some(lane) = self.lanes.iter().find(|lane| notes[NODE_ANNOTATION] == lane.node()) else {
                // Its node may come back, with a result.
                spared.insert(attempt);
                continue;
            };
            let is_taken = |index| self.settings.spread && orphans.values().any(|it: &Orphan| it.0 == index);
            let index = text(&notes[PIECE_ANNOTATION]).parse::<usize>().ok();
            let index = index.filter(|&index| lane.left.contains(&index) && !is_taken(index));
            let has_pod = watch.follow(&attempt).pod(MEASURE).is_some();
            if let Some(index) = index.filter(|_| has_pod && !orphans.contains_key(lane.node())) {
                spared.insert(attempt.clone());
                orphans.insert(lane.node(), (index, attempt));
            }
        }
        for name in attempts.difference(&spared).cloned() {
            let attempt = Attempt { plan: self, watch, group: Default::default(), name };
            attempt.clear().await.map_err(Error::Failed)?;
        }
        Ok((orphans, version))
    }
}

fn token() -> Result<String, Error> {
    let mut bytes = [0; 32];
    let read = File::open("/dev/urandom").and_then(|mut random| random.read_exact(&mut bytes));
    read.map_err(|error| Error::Failed(format!("cannot make a token: {error}")))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl Dispatcher<'_> {
    /// Says whether the lane came to its end.
    async fn drive(&self, at: usize, orphan: Option<Orphan>) -> bool {
        let lane = &self.plan.lanes[at];
        let outcome = self.work_through(lane, &self.queues[at.min(self.queues.len() - 1)], orphan).await;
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
        let mut queue = queue.borrow_mut();
        let at = queue.iter().position(is_mine)?;
        queue.remove(at)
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
