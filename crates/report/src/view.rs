//! A run, with what it takes to name, group and colour its rows.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
};

use penstock_results::{Cell, Row, Run, Trial};

use crate::{
    chart::Colour,
    estimate::{Bound, Estimate},
    facet::Facet,
};

/// These keep their colours from one report to the next.
const KNOWN_DEVICES: [&str; 5] = ["penstock", "testpmd", "l3fwd", "ovs", "vpp"];

pub struct View<'a> {
    pub run: &'a Run,
    /// The facets that every row with frames has in common, which names leave out.
    common: Vec<Facet>,
    /// The devices of all runs that are not known ones.
    strangers: Vec<&'a str>,
    index: HashMap<(&'a Cell, &'a str), (&'a Row, &'a [Trial])>,
}

impl<'a> View<'a> {
    pub fn of_all(runs: &'a [Run]) -> Vec<Self> {
        let devices = runs.iter().flat_map(Run::rows).map(|row| row.cell.device.as_str());
        let strangers: BTreeSet<_> = devices.filter(|device| !KNOWN_DEVICES.contains(device)).collect();
        let view = |run: &'a Run| {
            let is_common = |facet: &Facet| {
                let with_frames = run.rows().filter(|row| row.cell.size.is_some());
                with_frames.map(|row| facet.text(row)).collect::<BTreeSet<_>>().len() <= 1
            };
            let with_trials = run.measurements.iter().flat_map(|measurement| {
                measurement.results.iter().map(|row| (row, measurement.trials.as_slice()))
            });
            Self {
                run,
                common: Facet::SETTINGS.into_iter().filter(is_common).collect(),
                strangers: strangers.iter().copied().collect(),
                index: with_trials.map(|entry| ((&entry.0.cell, entry.0.method.as_str()), entry)).collect(),
            }
        };
        runs.iter().map(view).collect()
    }

    /// Such as `run 3 (after the fix)`.
    pub fn title(&self) -> String {
        let label = self.run.heading.label.as_ref().map(|label| format!(" ({label})"));
        let node = self.node().map(|node| format!(" on {node}"));
        format!("run {}{}{}", self.run.id, node.unwrap_or_default(), label.unwrap_or_default())
    }

    /// The node of a cluster that it ran on, if it did.
    pub fn node(&self) -> Option<&'a str> {
        self.run.heading.environment.get("node").map(String::as_str)
    }

    /// The settings that names leave out, such as `64 B, 2 ports, 1 worker`.
    pub fn common_settings(&self) -> String {
        let row = self.run.rows().find(|row| row.cell.size.is_some());
        row.map(|row| Facet::join(row, self.common.iter().copied())).unwrap_or_default()
    }

    /// What tells `row` from others, apart from the facets in `without`.
    pub fn name(&self, row: &Row, without: &[Facet]) -> String {
        let is_lone = |facet: &Facet| *facet == Facet::Instances && row.cell.instances == Some(1);
        Facet::join(
            row,
            Facet::all_but(without).filter(|facet| !self.common.contains(facet) && !is_lone(facet)),
        )
    }

    pub fn find(&self, cell: &Cell, method: &str) -> Option<&'a Row> {
        self.index.get(&(cell, method)).map(|entry| entry.0)
    }

    /// The Mpps of each trial behind an MRR. A search's trials are not samples of its result.
    pub fn trial_rates(&self, row: &Row) -> Vec<f64> {
        let entry = self.index.get(&(&row.cell, "mrr")).filter(|_| row.method == "mrr");
        entry.into_iter().flat_map(|entry| entry.1).map(Trial::mpps).collect()
    }

    /// The rows that have a throughput.
    pub fn rates(&self) -> impl Iterator<Item = &'a Row> + use<'a> {
        self.run.rows().filter(|row| Estimate::mpps(row).is_some())
    }

    /// The other device's rate over this row's, as far as the limits of both allow.
    pub fn ratio(&self, row: &Row) -> Option<Estimate> {
        let ratio = row.ratio.as_ref()?;
        let other = self.find(&Cell { device: ratio.of.clone(), ..row.cell.clone() }, &row.method);
        let above = other.map_or(Bound::Neither, |other| Bound::of(other.limited_by));
        let bound = above.over(Bound::of(row.limited_by));
        let estimate = Estimate::new(ratio.value, bound)?.within(ratio.lower, ratio.upper);
        Some(other.into_iter().chain([row]).fold(estimate, Estimate::resting_on))
    }

    pub fn colour(&self, row: &Row) -> Colour {
        let is_it = |name: &&str| *name == row.cell.device;
        let stranger = || KNOWN_DEVICES.len() + self.strangers.iter().position(is_it).unwrap_or(0) % 3;
        Colour::Device(KNOWN_DEVICES.iter().position(is_it).unwrap_or_else(stranger))
    }
}

/// Gathers items with equal keys, in the order of their first appearance. No group is empty.
pub fn group<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut places = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(item);
    }
    groups
}

/// Gathers the rows that differ only in `facets`.
pub fn across<'a>(rows: impl IntoIterator<Item = &'a Row>, facets: &[Facet]) -> Vec<Vec<&'a Row>> {
    group(rows, |row| Facet::all_but(facets).map(|facet| facet.text(row)).collect::<Vec<_>>())
}
