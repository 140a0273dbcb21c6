//! Reaching the API server.

use std::{env, error::Error as _, time::Duration};

use kube::{Client, Config, config::KubeConfigOptions};
use tokio::runtime::{Builder, Runtime};

const CONNECTING: Duration = Duration::from_secs(10);

/// Why work on a cluster was not done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for is wrong, or no cluster is named.
    #[error("{0}")]
    BadInput(String),
    /// The cluster or the node would not or could not do it.
    #[error("{0}")]
    Failed(String),
}

/// An API server's host and port, for messages.
pub struct Server(String);

/// One that runs on the calling thread.
pub fn runtime() -> Result<Runtime, Error> {
    let built = Builder::new_current_thread().enable_all().build();
    built.map_err(|error| Error::Failed(format!("cannot start an event loop: {error}")))
}

/// A client for the cluster of `$KUBECONFIG`, `~/.kube/config` or the pod that this is, in that order.
/// Nothing is connected yet.
pub async fn connect() -> Result<(Client, Server), Error> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let mut config = match Config::from_kubeconfig(&KubeConfigOptions::default()).await {
        Ok(config) => config,
        // A kubeconfig that was asked for by name must not give way to another cluster.
        Err(_) if is_set("KUBERNETES_SERVICE_HOST") && !is_set("KUBECONFIG") => Config::incluster()
            .map_err(|error| Error::BadInput(format!("cannot use this pod's service account: {error}")))?,
        Err(error) => {
            return Err(Error::BadInput(format!(
                "cannot find a cluster: {error}\n  hint: name a kubeconfig in KUBECONFIG"
            )));
        }
    };
    config.connect_timeout = Some(CONNECTING);
    let address = config.cluster_url.authority().map_or("", |it| it.as_str());
    // What comes before an @ may be a password.
    let server = Server(address.rsplit('@').next().unwrap_or_default().into());
    let client = Client::try_from(config).map_err(|error| {
        Error::BadInput(format!("cannot use the settings for {}: {}", server.0, server.cause(&error)))
    })?;
    Ok((client, server))
}

impl Server {
    /// Its own words, or else what kept a request from it.
    pub fn cause(&self, error: &kube::Error) -> String {
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let root = root.map_or_else(|| error.to_string(), ToString::to_string);
        match error {
            kube::Error::Api(status) if status.message.is_empty() => format!("status {}", status.code),
            kube::Error::Api(status) => status.message.clone(),
            kube::Error::Service(_) | kube::Error::HyperError(_) => {
                format!("cannot reach the API server at {}: {root}", self.0)
            }
            _ => root,
        }
    }

    /// What to say of a request that has timed out.
    pub fn silence(&self) -> String {
        format!("the API server at {} does not answer", self.0)
    }
}

/// Whether the same request may work later, as after a restart of the API server.
pub fn is_passing(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 429 || status.code >= 500,
        kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::ReadEvents(_) => true,
        _ => false,
    }
}
