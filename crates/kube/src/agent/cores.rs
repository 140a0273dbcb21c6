//! Following the kubelet's grants.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use penstock_host::CpuList;
use penstock_platform::{
    shield::{Shield, Shielding},
    words,
};
use tokio::time::sleep;

use super::{Shared, TICK, Trouble, findings, grants};
use crate::Error;

/// Without a change of grants, how often new tasks and interrupts are looked for.
const SWEEP: Duration = Duration::from_secs(5);

/// Never ends. While the kubelet is away its containers run on, so its last word holds.
pub async fn keep(root: &Path, shield: &Shield, status: &Shared) {
    let mut troubles = ["reading the kubelet's grants", "moving tasks and interrupts"].map(Trouble::with);
    let (mut known, mut swept) = (None, Instant::now());
    loop {
        let listed = troubles[0].note(grants::list(root).await);
        status.get().reaches_kubelet = listed.is_some();
        let is_due = (listed.is_some() && listed != known) || swept.elapsed() >= SWEEP;
        known = listed.or(known);
        if let Some(grants) = known.as_ref().filter(|_| is_due) {
            let cpus = grants.iter().fold(CpuList::default(), |all, grant| all.with(&grant.cpus));
            let outcome = shield.keep_clear(&cpus, grants::is_for_pods).map_err(|error| error.to_string());
            troubles[1].note(outcome.clone().and_then(all_moved));
            let findings = findings::find(root, grants);
            let mut status = status.get();
            if status.exclusive != cpus {
                let kept = if cpus.is_empty() { "no CPU".into() } else { words::cpus(&cpus) };
                tracing::info!("keeping {kept} clear");
            }
            (status.exclusive, status.shielding, status.findings) =
                (cpus, outcome.unwrap_or_default(), findings);
            swept = Instant::now();
        }
        sleep(TICK).await;
    }
}

/// Lets all have their own CPUs again.
pub fn give_back(shield: &Shield) -> Result<(), Error> {
    let outcome = shield.keep_clear(&CpuList::default(), grants::is_for_pods);
    outcome.map_err(|error| error.to_string()).and_then(all_moved).map_err(Error::Failed)
}

fn all_moved(shielding: Shielding) -> Result<(), String> {
    shielding.refusal.map_or(Ok(()), Err)
}
