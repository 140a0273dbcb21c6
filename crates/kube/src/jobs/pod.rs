//! What a pod's status comes to.

use serde_json::Value;

use super::api::{condition, explanation, text};

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub state: State,
    /// Whether it holds, or may yet take, a place on its node.
    pub is_live: bool,
}

#[derive(Clone, Debug)]
pub enum State {
    /// With what it waits for.
    Waiting(String),
    Running,
    Succeeded,
    Failed(Failure),
}

/// Why an attempt gave no result.
#[derive(Clone, Debug)]
pub struct Failure {
    pub reason: String,
    pub log: Option<String>,
    pub may_retry: bool,
}

/// The reason for a pod that went without one.
pub const DELETED: &str = "it was deleted";

impl Failure {
    pub fn passing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), log: None, may_retry: true }
    }

    pub fn lasting(reason: impl Into<String>) -> Self {
        Self { may_retry: false, ..Self::passing(reason) }
    }
}

impl Pod {
    pub fn read(pod: &Value) -> Self {
        let (status, phase) = (&pod["status"], text(&pod["status"]["phase"]));
        let container = &status["containerStatuses"][0]["state"];
        let disruption = condition(pod, "DisruptionTarget", "True").and_then(explanation);
        let is_going = !pod["metadata"]["deletionTimestamp"].is_null();
        let state = match phase {
            "Succeeded" => State::Succeeded,
            _ if is_going || phase == "Failed" => State::Failed(match explanation(status).or(disruption) {
                Some(reason) => Failure::passing(reason),
                None if is_going => Failure::passing(DELETED),
                None => exit(&container["terminated"]),
            }),
            "Running" => State::Running,
            _ => {
                let unscheduled = condition(pod, "PodScheduled", "False").and_then(explanation);
                let why = unscheduled.or_else(|| explanation(&container["waiting"]));
                match (why, text(&container["waiting"]["reason"])) {
                    (Some(why), "InvalidImageName" | "ErrImageNeverPull") => {
                        State::Failed(Failure::lasting(why))
                    }
                    (Some(why), _) => State::Waiting(why),
                    _ if pod["spec"]["nodeName"].is_null() => {
                        State::Waiting("no scheduler has placed it".into())
                    }
                    _ => State::Waiting("its node has not started it".into()),
                }
            }
        };
        let is_live = !["Succeeded", "Failed"].contains(&phase);
        Self { name: text(&pod["metadata"]["name"]).into(), state, is_live }
    }

    /// It is no longer in the cluster.
    pub fn vanish(&mut self) {
        self.is_live = false;
        if matches!(self.state, State::Waiting(_) | State::Running) {
            self.state = State::Failed(Failure::passing(DELETED));
        }
    }
}

/// The kubelet puts the end of a failed container's log in its message.
fn exit(terminated: &Value) -> Failure {
    let (status, log) = (terminated["exitCode"].as_i64(), text(&terminated["message"]).trim());
    let last_error = log.lines().rev().find_map(|line| line.strip_prefix("error: ")).or(log.lines().last());
    let reason = match (text(&terminated["reason"]), status) {
        ("OOMKilled", _) => return Failure::lasting("OOMKilled; see --memory"),
        (_, Some(status)) => {
            format!("exit status {status}{}", last_error.map_or(String::new(), |it| format!(": {it}")))
        }
        (_, None) => "the cluster does not say why".into(),
    };
    // Status 2 is bad input, which would be as bad again.
    Failure { reason, log: (!log.is_empty()).then(|| log.into()), may_retry: status != Some(2) }
}
