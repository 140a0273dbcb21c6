//! The parts of the page. Each is empty if its run has nothing for it.

pub mod comparison;
mod counters;
mod cycles;
pub mod density;
pub mod environment;
pub mod findings;
mod isolation;
mod latency;
mod latency_by_load;
mod loss;
pub mod nodes;
mod reconfiguration;
mod searches;
mod services;
mod speed_up;
mod sweeps;
pub mod throughput;
mod topologies;

use maud::Markup;
use penstock_results::Row;

use crate::{
    chart::{Bar, Bars},
    estimate::Estimate,
    facet::Facet::{self, *},
    number::figure,
    table::Table,
    view::{View, across, group},
};

/// A chart with more bars than this is split.
const MOST_BARS: usize = 32;

#[derive(Default)]
pub struct Section {
    pub title: &'static str,
    /// How to read it.
    pub guide: &'static str,
    pub charts: Vec<Markup>,
    pub notes: Vec<String>,
    pub tables: Vec<Table>,
}

impl Section {
    /// For charts across cells, which do not take turns as devices do.
    fn warning_of_drift(mut self) -> Self {
        let note =
            "These points were measured minutes apart, so a drift of the machine can pass for an effect.";
        self.notes.extend((!self.charts.is_empty()).then(|| note.into()));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.charts.is_empty()
            && self.notes.is_empty()
            && self.tables.iter().all(|table| table.rows.is_empty())
    }
}

type Maker = fn(&View) -> Section;

/// Those of one run, in the page's order.
pub const OF_A_RUN: [Maker; 22] = [
    isolation::rates,
    isolation::latencies,
    services::stateful,
    services::host_stack,
    reconfiguration::section,
    density::section,
    topologies::section,
    throughput::rates,
    throughput::ratios,
    sweeps::frame_size,
    sweeps::table_scale,
    speed_up::workers,
    speed_up::smt,
    speed_up::ports,
    speed_up::frequency,
    latency::section,
    loss::frame_loss,
    loss::back_to_back,
    cycles::compute,
    cycles::section,
    counters::section,
    searches::section,
];

/// The chief tables of the studies of services.
pub fn of_services(view: &View) -> Vec<Table> {
    let makers = [services::stateful_in_brief, services::host_stack_in_brief, reconfiguration::in_brief];
    let tables = makers.map(|make| make(view)).into_iter().chain(density::in_brief(view));
    tables.filter(|table| !table.rows.is_empty()).collect()
}

/// Whether one of those tables, or one of isolation, has the row's rate.
pub fn is_in_a_study(row: &Row) -> bool {
    row.cell.condition.is_some() || row.cell.services.is_some() || row.service_rate.is_some()
}

/// Short tables of what the rates do not tell.
pub const IN_BRIEF: [fn(&View) -> Table; 7] = [
    isolation::rates_in_brief,
    isolation::latencies_in_brief,
    speed_up::over_one_worker,
    latency_by_load::table,
    loss::in_brief,
    loss::bursts,
    cycles::scores,
];

/// Charts of one figure of `rows`, with devices side by side. Each method has its own, and they
/// are split further, by as few facets as it takes, until none is too long.
fn side_by_side<'a>(
    view: &View,
    rows: impl IntoIterator<Item = &'a Row>,
    kind: Bars,
    figure: impl Fn(&Row) -> Option<Estimate>,
) -> Vec<Markup> {
    const SPLITS: [Facet; 15] = [
        Method, Topology, Instances, Container, Cabling, LineRate, Frequency, Smt, Ports, Workers, Size,
        Workload, Services, Functions, Scale,
    ];
    let rows: Vec<_> = rows.into_iter().filter(|row| figure(row).is_some()).collect();
    let split = |by: &[Facet]| group(rows.iter().copied(), |row| Facet::join(row, by.iter().copied()));
    let fits = |count: &usize| split(&SPLITS[..*count]).iter().all(|chart| chart.len() <= MOST_BARS);
    let splits = &SPLITS[..(1..SPLITS.len() - 1).find(fits).unwrap_or(SPLITS.len() - 1)];
    let bar = |row: &Row, not_in_group: &[Facet]| {
        Some(Bar {
            group: view.name(row, not_in_group),
            label: label(row),
            colour: view.colour(row),
            estimate: figure(row)?,
            trials: if matches!(kind, Bars::Of(throughput::MPPS)) {
                view.trial_rates(row)
            } else {
                Vec::new()
            },
        })
    };
    let chart = |rows: Vec<&Row>| {
        let is_shared = |facet: &Facet| rows.iter().all(|row| facet.text(row) == facet.text(rows[0]));
        let (shared, own): (Vec<_>, Vec<_>) = Facet::all_but(&[Device]).partition(is_shared);
        let [not_in_group, not_in_title] = [shared, own].map(|facets| [&facets[..], &[Device]].concat());
        let title = view.name(rows[0], &not_in_title);
        let rows = across(rows, &[Device]).into_iter().flatten();
        let bars: Vec<_> = rows.filter_map(|row| bar(row, &not_in_group)).collect();
        kind.draw(&title, &bars)
    };
    split(splits).into_iter().map(chart).collect()
}

/// A burst's length means little without its rate.
fn label(row: &Row) -> String {
    let rate = row.back_to_back.as_ref().map(|burst| format!(" at {} Mpps", figure(burst.mpps)));
    format!("{}{}", row.cell.device, rate.unwrap_or_default())
}

/// A table whose rows begin with what was measured and on which device.
fn table_by_device(title: &str, figures: &[&str]) -> Table {
    Table::new(title, &["Workload", "Device"], figures)
}

/// A row for such a table.
fn line(view: &View, row: &Row, figures: impl IntoIterator<Item = String>) -> Vec<String> {
    // These say nothing that the section's title does not.
    let is_implied =
        ["latency", "frame-loss", "back-to-back", "compute", "reconfigure"].contains(&row.method.as_str());
    let name = view.name(row, if is_implied { &[Device, Method] } else { &[Device] });
    [name, row.cell.device.clone()].into_iter().chain(figures).collect()
}
