//! The node agent. Its three jobs go on side by side, and none waits for what another needs.

mod cluster;
mod cores;
mod findings;
mod grants;
pub mod grpc;
mod labels;
#[allow(missing_docs)]
pub mod messages;
mod metrics;
mod plugin;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use findings::Finding;
use penstock_control::server::Listener;
use penstock_host::CpuList;
use penstock_platform::{
    Tree,
    shield::{Shield, Shielding},
};
use tokio::sync::oneshot;

use crate::{Error, client};

/// How often the kubelet and the data plane are asked, and a failed request is made again.
const TICK: Duration = Duration::from_secs(1);
/// The longest that any request may take.
const PATIENCE: Duration = Duration::from_secs(15);

/// What the agent is told.
pub struct Settings {
    /// The name of its Node.
    pub node: String,
    /// The node's root. All the files and sockets that the agent uses are under it.
    pub tree: Tree,
    /// How many ports it offers.
    pub ports: u16,
    /// Where it serves metrics.
    pub listener: Option<Listener>,
}

/// What the jobs have learned, for events and metrics.
#[derive(Default)]
struct Status {
    exclusive: CpuList,
    shielding: Shielding,
    findings: Vec<Finding>,
    reaches_kubelet: bool,
    reaches_api: bool,
    reaches_dataplane: bool,
    is_registered: bool,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Status>>);

impl Shared {
    fn get(&self) -> MutexGuard<'_, Status> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Logs a lasting failure once, and its end.
struct Trouble {
    subject: &'static str,
    last: Option<String>,
}

impl Trouble {
    fn with(subject: &'static str) -> Self {
        Self { subject, last: None }
    }

    fn note<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        let now = outcome.as_ref().err().cloned();
        match &now {
            _ if now == self.last => {}
            Some(error) => tracing::warn!("{}: {error}; trying again", self.subject),
            None => tracing::info!("{}: working again", self.subject),
        }
        self.last = now;
        outcome.ok()
    }
}

/// Has the cores given back and [`run`] return, when it is dropped.
pub type Stopper = oneshot::Sender<()>;

/// A stopper, and what to give [`run`].
pub fn stopper() -> (Stopper, oneshot::Receiver<()>) {
    oneshot::channel()
}

/// Looks after the node until it is stopped.
pub fn run(settings: Settings, stopped: oneshot::Receiver<()>) -> Result<(), Error> {
    let Settings { node, tree, ports, listener } = settings;
    crate::manifests::check_name("the node's name", &node, 253)?;
    let root = tree.root();
    let shield = Shield::new(&tree, &root.join("run/penstock/agent"));
    let shield = shield.map_err(|error| Error::BadInput(error.to_string()))?;
    let (status, runtime) = (Shared::default(), client::runtime()?);
    let (client, api_server) = runtime.block_on(client::connect())?;
    let _server = listener.map(|listener| metrics::serve(listener, status.clone())).transpose()?;
    let (own_runtime, (ended, end)) = (client::runtime()?, stopper());
    tracing::info!("ready");
    thread::scope(|scope| {
        // A pass over all tasks can take longer than the kubelet waits for a plugin.
        scope.spawn(|| {
            own_runtime.block_on(async {
                tokio::select! {
                    () = cores::keep(root, &shield, &status) => {}
                    _ = stopped => {}
                }
            });
            drop(ended);
        });
        runtime.block_on(async {
            tokio::select! {
                () = plugin::offer(root, ports, &status) => {}
                () = cluster::inform(client, &api_server, &node, &tree, &status) => {}
                _ = end => {}
            }
        });
    });
    // A data plane that does not answer must not hold this up.
    runtime.shutdown_background();
    cores::give_back(&shield)
}
