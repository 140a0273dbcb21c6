//! What a packet costs, and the compute reference.

use maud::Markup;
use penstock_results::{Row, WorkerCost};

use super::{Section, line, side_by_side, table_by_device};
use crate::{
    chart::{Bar, Bars},
    estimate::{Bound, Estimate, dagger},
    number::{figure, optional},
    table::Table,
    view::{View, group},
};

pub fn workers(row: &Row) -> impl Iterator<Item = &WorkerCost> {
    row.white_box.iter().flat_map(|white_box| &white_box.workers)
}

/// A cost per packet, which may be a bound: a worker that is short of packets spends the rest on polling.
pub fn per_packet(row: &Row, value: f64) -> Option<Estimate> {
    Some(Estimate::new(value, Bound::of(row.limited_by).inverse())?.resting_on(row))
}

/// A table's cell for such a cost.
pub fn cost(row: &Row, value: Option<f64>) -> String {
    value.and_then(|value| per_packet(row, value)).map(Estimate::text).unwrap_or_default()
}

/// One row for each cell, with no method: they all give the cycles of a flood, but MRR's is the longest.
fn floods(view: &View) -> Vec<Row> {
    let flood = |rows: Vec<&Row>| {
        let row = *rows.iter().find(|row| row.method == "mrr").unwrap_or(&rows[0]);
        Row { method: row.cell.workload.clone(), ..row.clone() }
    };
    let rows = view.run.rows().filter(|row| row.cycles_per_packet.is_some());
    group(rows, |row| &row.cell).into_iter().map(flood).collect()
}

fn of_each_worker(view: &View) -> Table {
    let headings = ["CPU", "TSC cycles", "Core cycles", "= instructions", "÷ IPC", "GHz"];
    let mut table = table_by_device("Each worker's cycles per packet", &headings);
    for row in view.run.rows() {
        for WorkerCost { cpu, cycles_per_packet, counted, .. } in workers(row) {
            let costs = [*cycles_per_packet, counted.core_cycles_per_packet, counted.instructions_per_packet];
            let figures = [cpu.to_string()].into_iter().chain(costs.map(|value| cost(row, value)));
            table.rows.push(line(view, row, figures.chain([counted.ipc, counted.ghz].map(optional))));
        }
    }
    table
}

pub fn section(view: &View) -> Section {
    let floods = floods(view);
    let mut available = table_by_device("Cycles available a frame", &["TSC cycles"]).repeating_charts();
    available.rows.extend(floods.iter().map(|row| line(view, row, [cost(row, row.cycles_per_packet)])));
    let forwards = |row: &&Row| row.compute.is_none();
    let kind = Bars::Of("TSC cycles available a frame");
    let mut charts = side_by_side(view, floods.iter().filter(forwards), kind, |row| {
        per_packet(row, row.cycles_per_packet?)
    });
    let mut by_stage = table_by_device("Cycles per stage", &["Stage", "TSC cycles"]).repeating_charts();
    charts.extend(view.run.rows().filter(forwards).filter_map(|row| stages(view, row, &mut by_stage)));
    Section {
        title: "Cycles",
        guide: "Devices are compared by the cycles that their workers have for each frame when flooded. \
                penstock's workers and stages count only busy cycles, which may be fewer. TSC cycles tick at \
                a fixed rate; core cycles = instructions ÷ instructions per cycle (IPC). For the compute \
                reference, a packet is an iteration.",
        charts,
        tables: vec![available, of_each_worker(view), by_stage],
        ..Section::default()
    }
}

fn stages(view: &View, row: &Row, table: &mut Table) -> Option<Markup> {
    let reporting = workers(row).filter(|worker| !worker.stages.is_empty()).count() as f64;
    let mut bars = Vec::new();
    for costs in group(workers(row).flat_map(|worker| &worker.stages), |stage| &stage.name) {
        let cycles = costs.iter().map(|stage| stage.cycles_per_packet).sum::<f64>() / reporting;
        let (label, estimate) = (costs[0].name.clone(), per_packet(row, cycles)?);
        table.rows.push(line(view, row, [label.clone(), estimate.text()]));
        bars.push(Bar {
            group: String::new(),
            label,
            colour: view.colour(row),
            estimate,
            trials: Vec::new(),
        });
    }
    (!bars.is_empty()).then(|| Bars::Of("busy cycles per stage").draw(&view.name(row, &[]), &bars))
}

/// The compute reference's iterations a second.
pub fn score(row: &Row) -> Option<Estimate> {
    let score = row.compute.as_ref()?;
    let end = |side: f64| score.stdev.map(|stdev| score.iterations_per_second + side * stdev);
    Some(Estimate::exact(score.iterations_per_second)?.resting_on(row).within(end(-1.0), end(1.0)))
}

pub fn scores(view: &View) -> Table {
    let mut table =
        table_by_device("Compute reference", &["Iterations a second", "Deviation"]).repeating_charts();
    for (row, score) in view.run.rows().filter_map(|row| Some((row, row.compute.as_ref()?))) {
        table.rows.push(line(
            view,
            row,
            [figure(score.iterations_per_second) + dagger(row), optional(score.stdev)],
        ));
    }
    table
}

pub fn compute(view: &View) -> Section {
    Section {
        title: "Compute reference",
        guide: "A fixed computation that moves no packets, by which to compare machines. Whiskers are one \
                standard deviation.",
        charts: side_by_side(view, view.run.rows(), Bars::Of("iterations a second"), score),
        tables: vec![scores(view)],
        ..Section::default()
    }
}
