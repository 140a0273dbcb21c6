//! Makes a running data plane match a configuration, and says what that changes.

mod routes;
mod sections;
mod tally;

use std::sync::Arc;

use penstock_dataplane::{Handle, Settings};
use penstock_runtime::return_freed_memory;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use tally::Tally;
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    api::Refusal,
    config::{Config, Kept, Mistake, Source},
};

/// What a configuration changed, or would change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// Whether it is in force now, as it is unless this was a dry run.
    pub applied: bool,
    /// One for each kind of object that differs.
    pub changes: Vec<Tally>,
    /// The first few things in it that work, but are unlikely to be what was meant.
    pub warnings: Vec<Mistake>,
}

impl Report {
    /// The counts, on one line.
    pub fn summary(&self) -> String {
        let tallies: Vec<_> = self.changes.iter().map(Tally::counts).collect();
        if tallies.is_empty() { "no change".into() } else { tallies.join("; ") }
    }
}

/// Leave to take memory for a whole copy of the tables, which one signal or request has at a time.
pub struct Turn {
    _held: MutexGuard<'static, ()>,
}

static TURNS: Mutex<()> = Mutex::const_new(());

impl Turn {
    /// For a thread outside the API's runtime.
    pub fn wait() -> Self {
        Self { _held: TURNS.blocking_lock() }
    }

    pub(crate) async fn next() -> Self {
        Self { _held: TURNS.lock().await }
    }
}

/// Puts all of `source` in force, or none of it.
pub fn apply(_: &Turn, handle: &Handle, source: Source, is_dry_run: bool) -> Result<Report, Refusal> {
    let outcome = load_and_apply(handle, source, is_dry_run);
    return_freed_memory();
    outcome
}

fn load_and_apply(handle: &Handle, source: Source, is_dry_run: bool) -> Result<Report, Refusal> {
    // Route files can take seconds to read, for which route changes need not wait.
    let running = handle.control().settings().clone();
    let Config { settings, warnings } = source.load(Kept::From(&running))?;
    drop((source, running));

    let mut control = handle.control();
    let attachments = control.settings().attachments().to_vec();
    let mut changes = sections::compare(control.settings().stated(), &settings);
    changes.push(routes::compare(&control, &settings));
    let settings = match attachments.is_empty() {
        true => settings,
        false => Arc::new(settings).with_attachments(attachments).map_err(|why| {
            Refusal::work(why).hint("keep what the attachments need until they have been deleted")
        })?,
    };
    changes.retain(|tally| !tally.sample.is_empty());
    // New tables would cost time and memory, and the packets that wait for a neighbour.
    let is_needless =
        || changes.is_empty() && !is_renewed_by_apply(&settings) && control.is_in_force(&settings);
    if is_dry_run || is_needless() {
        control.check(&settings)?;
    } else {
        control.apply(settings)?;
    }
    Ok(Report { applied: !is_dry_run, changes, warnings })
}

/// Plugins may read files of their own, and Linux's TAPs and tables may have been changed by others.
fn is_renewed_by_apply(settings: &Settings) -> bool {
    !settings.plugins.is_empty()
        || settings.ports.iter().any(|port| port.punt.is_some())
        || settings.vrfs.iter().any(|vrf| vrf.linux_table.is_some())
}
