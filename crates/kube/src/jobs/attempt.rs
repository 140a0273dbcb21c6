//! One try at a piece on a node: its Jobs, from their making to their end.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use kube::api::ListParams;
use penstock_results::Run;
use serde_json::Value;
use tokio::time::sleep;

use super::{
    ANNOUNCEMENT_MARK, Announcement, Plan, RESULT_MARK,
    api::{Kind, condition, explanation},
    manifest::{ATTEMPT_LABEL, GENERATE, MEASURE, Manifests},
    marked,
    nodes::Node,
    pod::{DELETED, Failure, Pod, State},
    watch::{Group, Watch},
};

/// A pod's eviction may be told a little after another pod has felt it.
const LATE_NEWS: Duration = Duration::from_secs(3);

/// Why an attempt has no result.
pub enum Setback {
    Failed(Failure),
    Interrupted,
    /// Nothing can be known of its Jobs, so they are left for `--resume`.
    OutOfReach(String),
}

pub struct Attempt<'a> {
    pub plan: &'a Plan,
    pub watch: &'a Watch<'a>,
    pub name: String,
    pub group: Rc<Group>,
}

impl Attempt<'_> {
    /// Makes the Jobs. The one that measures comes last, once the others run.
    pub async fn start(
        &self,
        index: usize,
        node: &Node,
        cpus: u32,
        generator: Option<&Node>,
    ) -> Result<(), Setback> {
        let manifests = Manifests { plan: self.plan, attempt: &self.name, index, node };
        let mut others = manifests.tenants();
        others.extend(generator.map(|node| (GENERATE.into(), manifests.generator(node))));
        for (_, job) in &others {
            self.create(job).await?;
        }
        let since = Instant::now();
        for (role, _) in &others {
            self.wait(role, since, |state| matches!(state, State::Running)).await?;
        }
        let announcement = match generator {
            Some(_) => Some(self.announcement().await?),
            None => None,
        };
        self.create(&manifests.measurer(cpus, announcement.as_ref())).await
    }

    async fn create(&self, job: &Value) -> Result<(), Setback> {
        self.plan.api.create(Kind::Jobs, job, false).await.map_err(|refusal| match refusal.status {
            Some(403 | 422) => Setback::Failed(Failure::lasting(format!("its Job was refused: {refusal}"))),
            _ => Setback::OutOfReach(format!("cannot make a Job: {refusal}")),
        })
    }

    async fn announcement(&self) -> Result<Announcement, Setback> {
        let since = Instant::now();
        loop {
            let pod = self.wait(GENERATE, since, |_| self.first_failure().is_none()).await?;
            if let Some(announcement) = marked(&self.log(&pod).await?, ANNOUNCEMENT_MARK) {
                return Ok(announcement);
            } else if self.plan.api.is_stopped() {
                return Err(Setback::Interrupted);
            } else if since.elapsed() > self.plan.settings.patience {
                return Err(Setback::Failed(Failure::lasting("the generator's pod did not begin to listen")));
            }
            sleep((since.elapsed() / 2).max(Duration::from_millis(200))).await;
        }
    }

    /// Waits for what the measuring pod prints.
    pub async fn result(&self) -> Result<Run, Setback> {
        let pod = match self.wait(MEASURE, Instant::now(), |state| matches!(state, State::Succeeded)).await {
            Ok(pod) => pod,
            Err(setback @ (Setback::Failed(_) | Setback::Interrupted)) => {
                return self.salvage().await.ok_or(setback);
            }
            Err(setback) => return Err(setback),
        };
        let no_result =
            || Setback::Failed(Failure::passing("its pod ended without a whole result in its log"));
        let run: Run = marked(&self.log(&pod).await?, RESULT_MARK).ok_or_else(no_result)?;
        if run.rows().any(|row| row.error.is_some()) && self.group.pods.borrow().len() > 1 {
            // The cluster may have taken a device's pod away, which is not the device's failure.
            sleep(LATE_NEWS).await;
            self.first_failure().map_or(Ok(()), |(_, failure)| Err(Setback::Failed(failure)))?;
        }
        Ok(run)
    }

    /// A sound result that the pod printed just before it was ended.
    async fn salvage(&self) -> Option<Run> {
        let pod = self.group.pod(MEASURE).filter(|pod| !matches!(pod.state, State::Waiting(_)))?;
        let log = tokio::time::timeout(LATE_NEWS, self.plan.api.log(&pod.name)).await.ok()?.ok()?;
        marked(&log, RESULT_MARK).filter(|run: &Run| run.rows().all(|row| row.error.is_none()))
    }

    async fn log(&self, pod: &Pod) -> Result<String, Setback> {
        self.plan.api.log(&pod.name).await.map_err(|refusal| {
            let why = format!("cannot read the log of pod {}: {refusal}", pod.name);
            match refusal.status {
                Some(400 | 404) => Setback::Failed(Failure::passing(why)),
                _ => Setback::OutOfReach(why),
            }
        })
    }

    fn first_failure(&self) -> Option<(String, Failure)> {
        self.group.pods.borrow().iter().find_map(|(role, pod)| {
            let State::Failed(failure) = &pod.state else { return None };
            let reason = format!("pod {} failed: {}", pod.name, failure.reason);
            Some((role.clone(), Failure { reason, ..failure.clone() }))
        })
    }

    /// Waits until the pod of `role` is as wanted. It has the patience, from `since`, to start.
    async fn wait(
        &self,
        role: &str,
        since: Instant,
        is_wanted: impl Fn(&State) -> bool,
    ) -> Result<Pod, Setback> {
        let patience = self.plan.settings.patience;
        let why = loop {
            let pod = self.group.pod(role);
            if let Some(pod) = pod.clone().filter(|pod| is_wanted(&pod.state)) {
                return Ok(pod);
            } else if let Some((role, failure)) = self.first_failure() {
                return Err(Setback::Failed(self.with_the_jobs_reason(&role, failure).await));
            } else if self.plan.api.is_stopped() {
                return Err(Setback::Interrupted);
            } else if let Some(why) = self.watch.outage() {
                return Err(Setback::OutOfReach(format!("cannot follow the pods: {why}")));
            }
            match pod.map(|pod| pod.state) {
                Some(State::Succeeded) => {
                    return Err(Setback::Failed(Failure::passing(format!("its pod {role} ended early"))));
                }
                Some(State::Running) => {}
                _ if since.elapsed() <= patience || self.watch.is_behind.get() => {}
                Some(State::Waiting(why)) => break why,
                _ => break self.why_no_pod(role).await,
            }
            self.group.tick().await;
        };
        let reason = format!("the pod of Job {}-{role} did not start within {patience:?}: {why}", self.name);
        Err(Setback::Failed(Failure::lasting(reason)))
    }

    /// A Job that is past its deadline deletes its pod, which then does not say why it went.
    async fn with_the_jobs_reason(&self, role: &str, failure: Failure) -> Failure {
        if !failure.reason.ends_with(DELETED) {
            return failure;
        }
        let api = &self.plan.api;
        let job = api.get(Kind::Jobs, &api.namespace, &format!("{}-{role}", self.name)).await.ok();
        let ends =
            job.iter().flat_map(|job| ["FailureTarget", "Failed"].map(|kind| condition(job, kind, "True")));
        match ends.flatten().find(|end| end["reason"] == "DeadlineExceeded").and_then(explanation) {
            Some(why) => Failure::lasting(format!("Job {}-{role} failed: {why}", self.name)),
            None => failure,
        }
    }

    /// A pod that a quota or a policy refuses leaves only an event.
    async fn why_no_pod(&self, role: &str) -> String {
        let which =
            ListParams::default().fields(&format!("involvedObject.name={}-{role},type=Warning", self.name));
        let events =
            self.plan.api.list(Kind::Events, &which).await.map(|(events, _)| events).unwrap_or_default();
        events.last().and_then(explanation).unwrap_or("the Job controller has not made it".into())
    }

    /// Deletes the Jobs, and waits until their pods have left the node.
    pub async fn clear(self) -> Result<(), String> {
        let deleted = self.plan.api.delete(Kind::Jobs, &format!("{ATTEMPT_LABEL}={}", self.name)).await;
        deleted.map_err(|refusal| format!("cannot delete the Jobs {}-*: {refusal}", self.name))?;
        let (since, has_live) = (Instant::now(), || self.group.pods.borrow().values().any(|pod| pod.is_live));
        while has_live() && !self.plan.api.is_stopped() && since.elapsed() < self.plan.settings.patience {
            self.group.tick().await;
        }
        self.watch.forget(&self.name);
        Ok(())
    }
}
