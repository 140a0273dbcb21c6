//! The requests that are made, each repeated while the API server is away.

use std::{
    cell::Cell,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use kube::{
    Client,
    api::{DeleteParams, GetParams, ListParams, LogParams, PostParams},
    core::{Request, request},
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{
    Error,
    client::{Server, is_passing},
};

/// An API server that has just started denies everything until it has read the roles.
const LEARNING: Duration = Duration::from_secs(30);
const ANSWERING: Duration = Duration::from_secs(60);
/// How long a request is still repeated once the command has been interrupted.
const LAST_WORDS: Duration = Duration::from_secs(3);

pub struct Api {
    pub client: Client,
    pub server: Server,
    pub namespace: String,
    /// It begins as none, so that a cluster that is not there is reported at once.
    pub patience: Cell<Duration>,
    pub stop: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Nodes,
    Pods,
    /// Those of every namespace.
    AllPods,
    Events,
    Secrets,
    Jobs,
    Networks,
}

/// Why a request was not carried out.
pub struct Refusal {
    /// The API server's, if it answered.
    pub status: Option<u16>,
    pub words: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.words.fmt(out)
    }
}

impl Refusal {
    /// `deed` completes "cannot".
    pub fn of(self, deed: &str) -> Error {
        let hint = match self.status {
            Some(403 | 404) => {
                "\n  hint: `penstock kube manifests` makes the namespace, and the roles penstock-bench"
            }
            _ => "",
        };
        let is_input = matches!(self.status, Some(400 | 404 | 422));
        (if is_input { Error::BadInput } else { Error::Failed })(format!("cannot {deed}: {self}{hint}"))
    }
}

impl Api {
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    pub fn requests_for(&self, kind: Kind) -> Request {
        self.requests_in(&self.namespace, kind)
    }

    fn requests_in(&self, namespace: &str, kind: Kind) -> Request {
        let (group, plural) = match kind {
            Kind::Nodes => return Request::new("/api/v1/nodes"),
            Kind::AllPods => return Request::new("/api/v1/pods"),
            Kind::Pods => ("api/v1", "pods"),
            Kind::Events => ("api/v1", "events"),
            Kind::Secrets => ("api/v1", "secrets"),
            Kind::Jobs => ("apis/batch/v1", "jobs"),
            Kind::Networks => ("apis/k8s.cni.cncf.io/v1", "network-attachment-definitions"),
        };
        Request::new(format!("/{group}/namespaces/{namespace}/{plural}"))
    }

    async fn send(&self, request: Result<http::Request<Vec<u8>>, request::Error>) -> Result<String, Refusal> {
        let request = request.map_err(|error| Refusal { status: Some(400), words: error.to_string() })?;
        let (start, mut first_denial) = (Instant::now(), None);
        loop {
            let (refusal, may_pass) = match timeout(ANSWERING, self.client.request_text(request.clone()))
                .await
            {
                Ok(Ok(text)) => return Ok(text),
                Ok(Err(error)) => {
                    let status = if let kube::Error::Api(status) = &error { Some(status.code) } else { None };
                    let is_early = status == Some(403)
                        && first_denial.get_or_insert_with(Instant::now).elapsed() < LEARNING;
                    // As when several Jobs are charged to one quota at once.
                    let is_race = matches!(&error, kube::Error::Api(status) if status.reason == "Conflict");
                    let status = status.filter(|_| !is_race);
                    (
                        Refusal { status, words: self.server.cause(&error) },
                        is_early || is_race || is_passing(&error),
                    )
                }
                Err(_) => (Refusal { status: None, words: self.server.silence() }, true),
            };
            if !may_pass
                || start.elapsed() >= if self.is_stopped() { LAST_WORDS } else { self.patience.get() }
            {
                return Err(refusal);
            }
            sleep((start.elapsed() / 2).clamp(Duration::from_millis(100), Duration::from_secs(2))).await;
        }
    }

    async fn json(&self, request: Result<http::Request<Vec<u8>>, request::Error>) -> Result<Value, Refusal> {
        serde_json::from_str(&self.send(request).await?)
            .map_err(|error| Refusal { status: None, words: format!("the answer is not JSON: {error}") })
    }

    /// The objects, and the version to watch them from.
    pub async fn list(&self, kind: Kind, which: &ListParams) -> Result<(Vec<Value>, String), Refusal> {
        let mut list = self.json(self.requests_for(kind).list(which)).await?;
        let items = if let Value::Array(items) = list["items"].take() { items } else { Vec::new() };
        Ok((items, text(&list["metadata"]["resourceVersion"]).into()))
    }

    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Value, Refusal> {
        self.json(self.requests_in(namespace, kind).get(name, &GetParams::default())).await
    }

    /// One that is there already is from an earlier try, since names are ours alone.
    pub async fn create(&self, kind: Kind, object: &Value, dry_run: bool) -> Result<(), Refusal> {
        let how = PostParams { dry_run, ..PostParams::default() };
        match self.send(self.requests_for(kind).create(&how, object.to_string().into())).await {
            Err(refusal) if refusal.status != Some(409) => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Deletes those with these `labels`, and their pods.
    pub async fn delete(&self, kind: Kind, labels: &str) -> Result<(), Refusal> {
        let which = ListParams::default().labels(labels);
        self.send(self.requests_for(kind).delete_collection(&DeleteParams::background(), &which))
            .await
            .map(drop)
    }

    pub async fn log(&self, pod: &str) -> Result<String, Refusal> {
        self.send(self.requests_for(Kind::Pods).logs(pod, &LogParams::default())).await
    }
}

/// Empty if it is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// None if it is no array.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The condition of that `kind` in the status of `object`, if it is in this `state`.
pub fn condition<'a>(object: &'a Value, kind: &str, state: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|it| it["type"] == kind && it["status"] == state)
}

/// The `reason` and `message` of `part`, if it has either.
pub fn explanation(part: &Value) -> Option<String> {
    let words = [text(&part["reason"]), text(&part["message"]).trim()];
    let words = Vec::from_iter(words.into_iter().filter(|words| !words.is_empty()));
    (!words.is_empty()).then(|| words.join(": "))
}
