//! One watch on all of a batch's pods, so that following an attempt takes no request of its own.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures_util::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    api::{Api, Kind, Refusal, text},
    manifest::ATTEMPT_LABEL,
    pod::Pod,
};

/// The server ends a watch after this, and one that outlasts it by much is on a dead connection.
const WATCH_SECONDS: u32 = 60;
/// How often a waiter looks at the clock, and for an interruption.
const TICK: Duration = Duration::from_millis(200);

/// The pods of one attempt.
#[derive(Default)]
pub struct Group {
    /// By role.
    pub pods: RefCell<BTreeMap<String, Pod>>,
    changed: Notify,
}

impl Group {
    pub fn pod(&self, role: &str) -> Option<Pod> {
        self.pods.borrow().get(role).cloned()
    }

    /// Returns at a change, or soon anyway.
    pub async fn tick(&self) {
        let _ = timeout(TICK, self.changed.notified()).await;
    }
}

pub struct Watch<'a> {
    api: &'a Api,
    labels: &'a str,
    groups: RefCell<HashMap<String, Rc<Group>>>,
    /// Why the pods cannot be listed, for as long as that is so.
    outage: RefCell<Option<String>>,
    /// Whether the watch has broken off, so that a pod may be further than it seems.
    pub is_behind: Cell<bool>,
}

impl<'a> Watch<'a> {
    pub fn new(api: &'a Api, labels: &'a str) -> Self {
        Self {
            api,
            labels,
            groups: RefCell::default(),
            outage: RefCell::default(),
            is_behind: Cell::new(false),
        }
    }

    pub fn outage(&self) -> Option<String> {
        self.outage.borrow().clone()
    }

    /// It must come before the attempt's Jobs are made, or before [`list`](Self::list).
    pub fn follow(&self, attempt: &str) -> Rc<Group> {
        self.groups.borrow_mut().entry(attempt.into()).or_default().clone()
    }

    pub fn forget(&self, attempt: &str) {
        self.groups.borrow_mut().remove(attempt);
    }

    fn note(&self, pod: &Value, is_gone: bool) {
        let groups = self.groups.borrow();
        let Some(group) = groups.get(text(&pod["metadata"]["labels"][ATTEMPT_LABEL])) else { return };
        let (mut read, role) = (Pod::read(pod), text(&pod["spec"]["containers"][0]["name"]));
        if is_gone {
            read.vanish();
        }
        group.pods.borrow_mut().insert(role.into(), read);
        group.changed.notify_one();
    }

    /// Catches up, and gives the version to watch from.
    pub async fn list(&self) -> Result<String, Refusal> {
        let (pods, version) = self.api.list(Kind::Pods, &ListParams::default().labels(self.labels)).await?;
        let names: HashSet<_> = pods.iter().map(|pod| text(&pod["metadata"]["name"])).collect();
        for group in self.groups.borrow().values() {
            let mut known = group.pods.borrow_mut();
            known.values_mut().filter(|pod| !names.contains(&*pod.name)).for_each(Pod::vanish);
        }
        pods.iter().for_each(|pod| self.note(pod, false));
        Ok(version)
    }

    /// Never returns.
    pub async fn run(&self, mut version: String) {
        loop {
            let limit = Duration::from_secs((WATCH_SECONDS + 15).into());
            if timeout(limit, self.watch(&mut version)).await == Ok(Some(())) {
                continue;
            }
            self.is_behind.set(true);
            sleep(Duration::from_secs(1)).await;
            let listed = self.list().await;
            self.is_behind.set(false);
            self.outage.replace(listed.map(|latest| version = latest).err().map(|refusal| refusal.words));
            // Where pods may be listed but not watched, waiters still get to see them up to date.
            sleep(2 * TICK).await;
        }
    }

    /// None if events may have been missed.
    async fn watch(&self, version: &mut String) -> Option<()> {
        let which = WatchParams::default().labels(self.labels).timeout(WATCH_SECONDS);
        let request = self.api.requests_for(Kind::Pods).watch(&which, version).ok()?;
        let events = self.api.client.request_events::<Value>(request).await.ok()?;
        let (mut events, mut has_news) = (pin!(events), false);
        while let Some(event) = events.next().await {
            let (pod, is_gone) = match event.ok()? {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, false),
                WatchEvent::Deleted(pod) => (pod, true),
                WatchEvent::Bookmark(mark) => {
                    (*version, has_news) = (mark.metadata.resource_version, true);
                    continue;
                }
                WatchEvent::Error(_) => return None,
            };
            self.note(&pod, is_gone);
            (*version, has_news) = (text(&pod["metadata"]["resourceVersion"]).into(), true);
        }
        // A server that ends every watch at once must not be asked in a tight loop.
        has_news.then_some(())
    }
}
