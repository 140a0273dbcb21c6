//! What comes before and after the nodes' work: Jobs that were left, and the generators' token.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    fs::File,
    io::Read,
};

use futures_util::future::join_all;
use kube::api::ListParams;
use penstock_results::Store;
use tokio::sync::Mutex;

use super::{
    Event, Lane, Plan,
    api::{Kind, text},
    attempt::Attempt,
    dispatch::Dispatcher,
    manifest::{ATTEMPT_LABEL, BATCH_LABEL, MEASURE, NODE_ANNOTATION, PIECE_ANNOTATION, secret},
    watch::Watch,
};
use crate::Error;

/// The number of a piece and the name of an attempt at it, which a `bench` that was killed has left.
pub type Orphan = (usize, String);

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
            let dispatcher = Dispatcher {
                plan: self,
                store,
                watch: &watch,
                observer,
                locks,
                queues: queues.collect(),
                at_work: self.lanes.len().into(),
                handed_on: RefCell::default(),
            };
            let mut starts =
                Vec::from_iter(self.lanes.iter().map(|lane| orphans.remove(lane.node())).enumerate());
            // Those that have pods already take their nodes' locks first.
            starts.sort_by_key(|(_, orphan)| orphan.is_none());
            let lanes = join_all(starts.into_iter().map(|(at, orphan)| dispatcher.drive(at, orphan)));
            let are_whole = tokio::select! { ends = lanes => ends, () = watch.run(version) => Vec::new() };
            if self.settings.spread && dispatcher.queues.iter().all(|queue| queue.borrow().is_empty()) {
                let mut runs = self.lanes.iter().map(|lane| &lane.run).chain(&self.absent_runs);
                let finished = runs.try_for_each(|&run| store.finish_run(run));
                finished.map_err(|error| Error::Failed(error.to_string()))?;
                // Another node has measured what one that was given up, or is gone, may have left.
                if are_whole.contains(&false) || !self.absent_runs.is_empty() {
                    let deleted = self.api.delete(Kind::Jobs, &labels).await;
                    deleted.map_err(|refusal| refusal.of("delete the Jobs that were left"))?;
                }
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
