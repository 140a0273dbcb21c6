//! A suite's pieces as Jobs: one at a time on each node, and on all nodes at once.
//!
//! A pod needs no right to the API. It prints its result, which is read from its log and stored before its
//! Job is deleted, so a finished result is always in the cluster or in the store.

mod api;
mod attempt;
mod batch;
mod dispatch;
mod harvest;
mod manifest;
mod networks;
mod nodes;
mod plan;
mod pod;
mod watch;

use std::time::Duration;

pub use dispatch::Event;
pub use manifest::{GENERATOR_VARIABLE, SUITE_VARIABLE};
pub use plan::{Lane, Plan};
use serde::{Deserialize, Serialize};

/// What precedes, on a line of a pod's log, its run as JSON.
pub const RESULT_MARK: &str = "penstock-result: ";
/// What precedes a generator's [`Announcement`].
pub const ANNOUNCEMENT_MARK: &str = "penstock-generator: ";
/// The fact in a run's environment that names its Node.
pub const NODE_FACT: &str = "node";

/// Where and how the Jobs run. It is stored with the runs, to resume them by.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Settings {
    pub namespace: String,
    pub image: String,
    /// A label selector.
    pub nodes: String,
    pub generator_nodes: Option<String>,
    /// The keys of taints.
    pub tolerate: Vec<String>,
    /// Whether each piece is measured on one node, and not on all.
    pub spread: bool,
    /// Quantities, as Kubernetes writes them.
    pub memory: String,
    pub huge_pages: Option<String>,
    /// The longest wait for a pod to start, or for the API server to come back.
    pub patience: Duration,
}

/// How a generator in a pod of its own is reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Announcement {
    pub url: String,
    /// In PEM. Its key never leaves the pod.
    pub certificate: String,
}

/// The last value in `log` that follows `mark`.
fn marked<T: serde::de::DeserializeOwned>(log: &str, mark: &str) -> Option<T> {
    serde_json::from_str(log.lines().rev().find_map(|line| line.strip_prefix(mark))?).ok()
}

/// Some letters and digits that suit any name in Kubernetes.
fn random_word(len: usize) -> String {
    (0..len).map(|_| fastrand::digit(36)).collect()
}
