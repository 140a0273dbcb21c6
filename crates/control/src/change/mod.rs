//! Makes a running data plane match a configuration, and says what that changes.

mod routes;
mod sections;
mod tally;

use std::sync::Arc;

use penstock_dataplane::Handle;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use tally::Tally;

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

/// Puts all of `source` in force, or none of it.
pub fn apply(handle: &Handle, source: Source, is_dry_run: bool) -> Result<Report, Refusal> {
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
    control.check(&settings)?;
    changes.retain(|tally| !tally.sample.is_empty());
    if !is_dry_run {
        control.apply(settings)?;
    }
    Ok(Report { applied: !is_dry_run, changes, warnings })
}
