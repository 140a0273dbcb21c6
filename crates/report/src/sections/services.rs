//! What clients and servers got done through a device: the generator's own, and Linux's.

use penstock_results::{Limit, Row, Unit};

use super::{Section, line, side_by_side, sweeps::Sweep, table_by_device, throughput::rival};
use crate::{
    chart::Bars,
    estimate::Estimate,
    facet::Facet,
    number::percent,
    table::Table,
    view::{View, group},
};

fn unit(row: &Row) -> Option<Unit> {
    row.service_rate.map(|rate| rate.unit)
}

/// Only the generator counts the frames too.
fn rows<'a>(view: &View<'a>, of_hosts: bool) -> impl Iterator<Item = &'a Row> + use<'a> {
    view.run.rows().filter(move |row| row.service_rate.is_some() && row.mpps.is_none() == of_hosts)
}

fn table(view: &View, title: &str, of_hosts: bool) -> Table {
    let headings = ["Rate", "Unit", "Bounds", "Mpps", "Failed", "Limited by", "Against"];
    let mut table = table_by_device(title, &headings).chief();
    for row in rows(view, of_hosts) {
        let figures = [
            Estimate::service(row).map(Estimate::text),
            unit(row).map(|unit| unit.name().into()),
            Estimate::service(row).map(Estimate::range),
            Estimate::mpps(row).map(Estimate::text),
            row.service_rate.and_then(|rate| rate.failed).map(percent),
            row.limited_by.map(|limit| match limit {
                Limit::Generator if of_hosts => "hosts".into(),
                _ => limit.to_string(),
            }),
            view.ratio(row).zip(rival(row)).map(|(ratio, of)| format!("{of} {}", ratio.multiple())),
        ];
        table.rows.push(line(view, row, figures.map(Option::unwrap_or_default)));
    }
    table
}

pub fn stateful_in_brief(view: &View) -> Table {
    table(view, "Transactions of stateful traffic", false)
}

pub fn host_stack_in_brief(view: &View) -> Table {
    table(view, "Linux's own stack through the device", true)
}

fn bars(view: &View, of_hosts: bool) -> Vec<maud::Markup> {
    let charts = |rows: Vec<&Row>| {
        let name = unit(rows[0]).map_or("", Unit::name);
        side_by_side(view, rows, Bars::Of(name), Estimate::service)
    };
    group(rows(view, of_hosts), |row| unit(row).map(Unit::name)).into_iter().flat_map(charts).collect()
}

pub fn stateful(view: &View) -> Section {
    let sessions = |row: &Row| row.service_rate.and(row.cell.scale).map(f64::from);
    let plot = |sweep: Sweep| {
        let name = unit(sweep.steps[0]).map_or("", Unit::name);
        // The section's own table has these points.
        sweep.plot(view, &mut table_by_device("", &[]), (name, Estimate::service))
    };
    let sweeps = Sweep::all(view, Facet::Scale, sessions).into_iter().map(plot);
    Section {
        title: "Stateful traffic",
        guide: "Each trial visits every session once, and a transaction that was not started counts as \
                failed. Connections are opened in an empty table; transactions run on sessions that are open. \
                A rate that is no higher through a plain router is the generator's.",
        charts: bars(view, false).into_iter().chain(sweeps).collect(),
        tables: vec![stateful_in_brief(view)],
        ..Section::default()
    }
}

pub fn host_stack(view: &View) -> Section {
    Section {
        title: "Host stack",
        guide: "iperf3, and wrk with nginx, between two network namespaces that the device routes. \
                Goodput counts only what the application received. \
                Whiskers are 95% intervals. Where the hosts were busy, the rate is only a bound.",
        charts: bars(view, true),
        tables: vec![host_stack_in_brief(view)],
        ..Section::default()
    }
}
