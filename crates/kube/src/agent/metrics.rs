//! The agent's state, for Prometheus.

use std::future::ready;

use axum::{Router, routing::get};
use penstock_control::{
    api::metrics::{Page, label},
    server::{Listener, Server},
};
use penstock_platform::shield::Tally;

use super::{Finding, Shared, Status};
use crate::Error;

/// Serves until the server is dropped.
pub fn serve(listener: Listener, status: Shared) -> Result<Server, Error> {
    let router = Router::new().route("/metrics", get(move || ready(page(&status.get()))));
    let router = listener.guard(router, 0);
    Server::start_other(listener, &router)
        .map_err(|error| Error::Failed(format!("cannot serve metrics: {error}")))
}

fn page(status: &Status) -> Page {
    let mut page = Page::default();
    let peers = [
        ("api-server", status.reaches_api),
        ("kubelet", status.reaches_kubelet),
        ("device-manager", status.is_registered),
        ("dataplane", status.reaches_dataplane),
    ];
    let peers = peers.map(|(peer, is_up)| (label("peer", peer), u8::from(is_up)));
    page.family("agent_peer_up", "Whether the last exchange with a peer worked", peers);
    let exclusive = [(String::new(), status.exclusive.len())];
    page.family("agent_exclusive_cpus", "CPUs that containers have to themselves", exclusive);
    let kinds =
        |tally: Tally| [(label("kind", "interrupt"), tally.interrupts), (label("kind", "task"), tally.tasks)];
    page.family(
        "agent_moved",
        "Interrupts and host tasks that are kept off them",
        kinds(status.shielding.moved),
    );
    page.family("agent_unmoved", "Those that could not be", kinds(status.shielding.left));
    let sample = |Finding { namespace, pod, container, reason, .. }: &Finding| {
        let labels =
            [("namespace", namespace.as_str()), ("pod", pod), ("container", container), ("reason", reason)];
        (labels.map(|(name, value)| label(name, value)).join(","), 1)
    };
    page.family(
        "agent_finding",
        "What spoils a container's exclusive CPUs",
        status.findings.iter().map(sample),
    );
    page
}
