//! Telling the API server of labels and findings, whenever it can be reached.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use penstock_platform::{Tree, survey::Survey};
use tokio::time::{sleep, timeout};

use super::{
    Finding, PATIENCE, Shared, TICK, Trouble,
    labels::{self, Labels},
};
use crate::client::Server;

/// How often the machine is surveyed, and its Node read.
const RELABEL: Duration = Duration::from_secs(60);
/// The longest wait after a failure, in ticks.
const LONGEST_WAIT: u32 = 8;

/// Never ends.
pub async fn inform(client: Client, server: &Server, node: &str, tree: &Tree, status: &Shared) {
    let mut troubles =
        ["writing NFD's features", "labelling the Node", "recording events"].map(Trouble::with);
    let (nodes, mut applied, mut told) = (Api::all(client.clone()), Labels::new(), HashSet::new());
    let (mut labelled, mut wait) = (None::<Instant>, 1);
    loop {
        if labelled.is_none_or(|then| then.elapsed() >= RELABEL) {
            let labels = penstock_platform::labels(tree, &Survey::of(tree));
            troubles[0].note(labels::write_features(tree.root(), &labels));
            let outcome = in_time(server, labels::label_node(&nodes, node, &labels, &mut applied)).await;
            labelled = troubles[1].note(outcome).map(|()| Instant::now());
        }
        let findings = status.get().findings.clone();
        told.retain(|finding| findings.contains(finding));
        let mut outcome = Ok(());
        // `kubectl describe` shows only the events that have their pod's UID.
        for finding in findings.into_iter().filter(|finding| finding.uid.is_some()) {
            if !told.contains(&finding) {
                let recorded = in_time(server, record(&client, node, &finding)).await;
                told.extend(recorded.is_ok().then_some(finding));
                outcome = outcome.and(recorded);
            }
        }
        // An API server that comes back may have been restored from a backup.
        labelled = troubles[2].note(outcome).and(labelled);
        status.get().reaches_api = labelled.is_some();
        wait = if labelled.is_some() { 1 } else { LONGEST_WAIT.min(2 * wait) };
        sleep(TICK * wait).await;
    }
}

async fn in_time(server: &Server, request: impl Future<Output = kube::Result<()>>) -> Result<(), String> {
    let answer = timeout(PATIENCE, request).await.map_err(|_| server.silence())?;
    answer.map_err(|error| server.cause(&error))
}

/// Its name follows from the finding, so neither a second try nor a second agent records it twice.
async fn record(client: &Client, node: &str, finding: &Finding) -> kube::Result<()> {
    let name = format!("penstock.{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(finding));
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..Default::default() },
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(finding.namespace.clone()),
            name: Some(finding.pod.clone()),
            uid: finding.uid.clone(),
            field_path: Some(format!("spec.containers{{{}}}", finding.container)),
            ..Default::default()
        },
        type_: Some("Warning".into()),
        reason: Some(finding.reason.into()),
        message: Some(finding.message.clone()),
        source: Some(EventSource { component: Some("penstock-agent".into()), host: Some(node.into()) }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Default::default()
    };
    match Api::namespaced(client.clone(), &finding.namespace).create(&PostParams::default(), &event).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        outcome => outcome.map(drop),
    }
}
