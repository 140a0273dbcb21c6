//! The nodes of a cluster, side by side.

use std::collections::BTreeSet;

use penstock_results::Row;

use super::{MOST_BARS, Section, throughput::MPPS};
use crate::{
    chart::{Bar, Bars},
    estimate::Estimate,
    facet::Facet,
    table::Table,
    view::{View, group},
};

/// With more nodes, the table has only the extremes and the middle.
const MOST_COLUMNS: usize = 8;

/// A node's rate in one cell.
struct Entry<'a> {
    column: usize,
    node: &'a str,
    view: &'a View<'a>,
    row: &'a Row,
    rate: Estimate,
}

/// It is empty unless the runs are of several nodes, each once.
pub fn section(views: &[View]) -> Section {
    let nodes = Vec::from_iter(views.iter().filter_map(|view| Some((view.node()?, view))));
    let names = Vec::from_iter(nodes.iter().map(|(node, _)| *node));
    if names.len() < 2 || BTreeSet::from_iter(&names).len() < views.len() {
        return Section::default();
    }
    let entries = nodes.iter().enumerate().flat_map(|(column, &(node, view))| {
        view.run
            .rows()
            .filter_map(move |row| Some(Entry { column, node, view, row, rate: Estimate::mpps(row)? }))
    });
    let cells = group(entries, |entry| (&entry.row.cell, &entry.row.method));
    let varies =
        |facet: &Facet| cells.iter().any(|cell| facet.text(cell[0].row) != facet.text(cells[0][0].row));
    let facets =
        Facet::all_but(&[Facet::Device]).filter(|facet| !Facet::SETTINGS.contains(facet) || varies(facet));
    let facets = Vec::from_iter(facets);

    let is_wide = names.len() > MOST_COLUMNS;
    let columns = if is_wide { &["Slowest", "Middle", "Fastest"] } else { &names[..] };
    let mut table = Table::new("Rates by node, Mpps", &["Workload", "Device"], columns).chief();
    let mut charts = Vec::new();
    for mut cell in cells {
        let (name, device) =
            (Facet::join(cell[0].row, facets.iter().copied()), cell[0].row.cell.device.clone());
        let mut figures = vec![String::new(); columns.len()];
        cell.sort_by(|a, b| a.rate.value.total_cmp(&b.rate.value));
        if is_wide {
            let ranked = [0, cell.len() / 2, cell.len() - 1].map(|rank| &cell[rank]);
            figures = ranked.map(|entry| format!("{} on {}", entry.rate.text(), entry.node)).into();
        } else {
            cell.iter().for_each(|entry| figures[entry.column] = entry.rate.text());
        }
        let bars = Vec::from_iter(cell.iter().rev().map(|entry| Bar {
            group: entry.node.into(),
            label: device.clone(),
            colour: entry.view.colour(entry.row),
            estimate: entry.rate,
            trials: entry.view.trial_rates(entry.row),
        }));
        charts.extend(
            bars.chunks(MOST_BARS).filter(|_| bars.len() > 1).map(|bars| Bars::Of(MPPS).draw(&name, bars)),
        );
        table.rows.push([vec![name, device], figures].concat());
    }
    let guide = "The same cells on each node of a cluster, the fastest first.";
    Section { title: "Nodes", guide, charts, notes: Vec::new(), tables: vec![table] }
}
