//! What a packet costs, and the compute reference.

use maud::Markup;
use penstock_results::{Row, WorkerCost};

use super::{Section, line, side_by_side, table_by_device};
use crate::{
    chart::{Bar, Bars},
    estimate::{Bound, Estimate},
    number::{figure, mean, optional},
    table::Table,
    view::{View, group},
};

pub fn workers(row: &Row) -> impl Iterator<Item = &WorkerCost> {
    row.white_box.iter().flat_map(|white_box| &white_box.workers)
}

/// The bound on a cost per packet: a worker that is short of packets spends the rest on polling.
pub fn cost_bound(row: &Row) -> Bound {
    Bound::of(row.limited_by).inverse()
}

/// A table's cell for such a cost.
pub fn cost(row: &Row, value: Option<f64>) -> String {
    value.and_then(|value| Estimate::new(value, cost_bound(row))).map(Estimate::text).unwrap_or_default()
}

fn tsc_cycles(row: &Row) -> Option<f64> {
    row.cycles_per_packet.or_else(|| mean(workers(row).filter_map(|worker| worker.cycles_per_packet)))
}

pub fn section(view: &View) -> Section {
    let headings = ["CPU", "TSC cycles", "Core cycles", "= instructions", "÷ IPC", "GHz"];
    let mut table = table_by_device("Cycles per packet", &headings);
    for row in view.run.rows() {
        let whole = WorkerCost { cycles_per_packet: row.cycles_per_packet, ..WorkerCost::default() };
        let whole = (workers(row).next().is_none() && row.cycles_per_packet.is_some()).then_some(&whole);
        let each = workers(row).map(|worker| (worker.cpu.to_string(), worker));
        for (cpu, worker) in each.chain(whole.map(|whole| ("all".into(), whole))) {
            let counted = &worker.counted;
            let costs =
                [worker.cycles_per_packet, counted.core_cycles_per_packet, counted.instructions_per_packet];
            let figures = [cpu].into_iter().chain(costs.map(|value| cost(row, value)));
            table.rows.push(line(view, row, figures.chain([counted.ipc, counted.ghz].map(optional))));
        }
    }
    let forwarding = || view.run.rows().filter(|row| row.compute.is_none());
    // Below full load the figure includes idle polling, so a search's is drawn only for want of an MRR.
    let at_full_load =
        forwarding().filter(|row| row.method == "mrr" || view.find(&row.cell, "mrr").is_none());
    let mut charts = side_by_side(view, at_full_load, Bars::Of("TSC cycles per packet"), |row| {
        Estimate::new(tsc_cycles(row)?, cost_bound(row))
    });
    let mut by_stage = table_by_device("Cycles per stage", &["Stage", "TSC cycles"]).repeating_charts();
    charts.extend(forwarding().filter_map(|row| stages(view, row, &mut by_stage)));
    Section {
        title: "Cycles",
        guide: "Core cycles per packet = instructions per packet ÷ instructions per cycle (IPC). TSC cycles \
                tick at a fixed rate, whatever the core's. Charts give the mean of the workers. For the \
                compute reference, a packet is an iteration.",
        charts,
        tables: vec![table, by_stage],
        ..Section::default()
    }
}

fn stages(view: &View, row: &Row, table: &mut Table) -> Option<Markup> {
    let reporting = workers(row).filter(|worker| !worker.stages.is_empty()).count() as f64;
    let mut bars = Vec::new();
    for costs in group(workers(row).flat_map(|worker| &worker.stages), |stage| &stage.name) {
        let cycles = costs.iter().map(|stage| stage.cycles_per_packet).sum::<f64>() / reporting;
        let (label, estimate) = (costs[0].name.clone(), Estimate::new(cycles, cost_bound(row))?);
        table.rows.push(line(view, row, [label.clone(), estimate.text()]));
        bars.push(Bar {
            group: String::new(),
            label,
            colour: view.colour(row),
            estimate,
            trials: Vec::new(),
        });
    }
    (!bars.is_empty()).then(|| Bars::Of("cycles per stage").draw(&view.name(row, &[]), &bars))
}

/// The compute reference's iterations a second.
pub fn score(row: &Row) -> Option<Estimate> {
    let score = row.compute.as_ref()?;
    let end = |side: f64| score.stdev.map(|stdev| score.iterations_per_second + side * stdev);
    Some(Estimate::exact(score.iterations_per_second)?.within(end(-1.0), end(1.0)))
}

pub fn compute(view: &View) -> Section {
    let mut table =
        table_by_device("Compute reference", &["Iterations a second", "Deviation"]).repeating_charts();
    for (row, score) in view.run.rows().filter_map(|row| Some((row, row.compute.as_ref()?))) {
        table.rows.push(line(view, row, [figure(score.iterations_per_second), optional(score.stdev)]));
    }
    Section {
        title: "Compute reference",
        guide: "A fixed computation that moves no packets, by which to compare machines. Whiskers are one \
                standard deviation.",
        charts: side_by_side(view, view.run.rows(), Bars::Of("iterations a second"), score),
        tables: vec![table],
        ..Section::default()
    }
}
