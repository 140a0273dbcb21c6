//! What goes into a node's run.

use std::collections::BTreeSet;

use penstock_lab::pods::Piece;
use penstock_results::{Heading, Measurement, Row, Run};

use super::NODE_FACT;

/// The measurements of `piece`, with every row as `mark` leaves it.
pub fn without_figures(piece: &Piece, mark: impl Fn(&mut Row)) -> Vec<Measurement> {
    let mut measurements = piece.blanks.clone();
    measurements.iter_mut().flat_map(|each| &mut each.results).for_each(mark);
    measurements
}

/// Whether a pod's `run` has a result for just what `piece` asks.
pub fn answers(run: &Run, piece: &Piece) -> bool {
    let [found, wanted] = [&run.measurements, &piece.blanks].map(|measurements| {
        let finished = measurements.iter().filter(|each| !each.results.is_empty());
        BTreeSet::from_iter(finished.map(|each| (&each.cell, &each.method)))
    });
    found == wanted && run.measurements.len() == piece.blanks.len()
}

/// Takes the facts that a pod found into the `heading` of its node's run. One run must not mix the figures
/// of two builds or kernels.
pub fn learn(heading: &mut Heading, mut found: Heading) -> Result<(), String> {
    if heading.build.contains_key("executable") {
        let facts = [
            ("the program in the image", &heading.build, &found.build, "executable"),
            ("the kernel", &heading.environment, &found.environment, "kernel"),
        ];
        if let Some((what, ..)) = facts.iter().find(|(_, then, now, key)| then.get(*key) != now.get(*key)) {
            return Err(format!("{what} has changed since its first result; start a new run"));
        }
    } else {
        // They are the pod's, and differ from cell to cell.
        found.environment.retain(|key, _| !["host", "allowed_cpus", NODE_FACT].contains(&key.as_str()));
        heading.environment.extend(found.environment);
        heading.build.extend(found.build);
        heading.findings = found.findings;
    }
    heading.versions.extend(found.versions);
    Ok(())
}
