//! What the hardware counted, and what it did not.

use penstock_results::{Row, WhiteBox, WorkerCost};

use super::{
    MOST_BARS, Section,
    cycles::{cost, per_packet, workers},
    line, side_by_side, table_by_device,
};
use crate::{
    chart::{Bars, shares},
    estimate::Estimate,
    number::{counted, mean, optional, percent},
    view::{View, group},
};

const SLOTS: [&str; 5] =
    ["Retiring", "Bad speculation", "Front-end bound", "Back-end bound", "SMT contention"];
const MISSES: [&str; 3] = ["L1D misses", "LLC misses", "branch misses"];
const BANDWIDTHS: [&str; 3] = ["memory bandwidth", "PCIe bandwidth", "inter-socket bandwidth"];

fn slots(worker: &WorkerCost) -> [Option<f64>; 5] {
    let Some(top) = worker.counted.top_down else { return [None; 5] };
    let [a, b, c, d] = [top.retiring, top.bad_speculation, top.frontend_bound, top.backend_bound].map(Some);
    [a, b, c, d, top.smt_contention]
}

fn misses(WorkerCost { counted, .. }: &WorkerCost) -> [Option<f64>; 3] {
    [counted.l1d_misses_per_packet, counted.llc_misses_per_packet, counted.branch_misses_per_packet]
}

fn bandwidths(WhiteBox { bandwidth, .. }: &WhiteBox) -> [Option<f64>; 3] {
    [bandwidth.memory, bandwidth.pcie, bandwidth.inter_socket]
}

fn average(row: &Row, figure: impl Fn(&WorkerCost) -> Option<f64>) -> Option<f64> {
    mean(workers(row).filter_map(figure))
}

pub fn section(view: &View) -> Section {
    let mut tables = [
        table_by_device("Top-down shares", &[&["CPU"], &SLOTS[..]].concat()).repeating_charts(),
        table_by_device("Misses per packet", &["CPU", "L1D", "LLC", "Branch"]),
        table_by_device("Bandwidth of the machine, GB/s", &["Memory", "PCIe", "Inter-socket"]),
    ];
    let mut top_down = Vec::new();
    for (row, white_box) in view.run.rows().filter_map(|row| Some((row, row.white_box.as_ref()?))) {
        let mut add = |table: usize, cpu: Option<u32>, figures: &[String]| {
            if figures.iter().any(|figure| !figure.is_empty()) {
                let cells = cpu.iter().map(u32::to_string).chain(figures.iter().cloned());
                tables[table].rows.push(line(view, row, cells));
            }
        };
        for worker in &white_box.workers {
            add(0, Some(worker.cpu), &slots(worker).map(|share| share.map(percent).unwrap_or_default()));
            add(1, Some(worker.cpu), &misses(worker).map(|count| cost(row, count)));
        }
        add(2, None, &bandwidths(white_box).map(|bytes| optional(bytes.map(|bytes| bytes / 1e9))));
        let means: Vec<_> = (0..5).map_while(|part| average(row, |worker| slots(worker)[part])).collect();
        top_down.extend((!means.is_empty()).then(|| (view.name(row, &[]), means)));
    }
    let parts = &SLOTS[..top_down.iter().map(|row| row.1.len()).max().unwrap_or(0)];
    let forwarding = || view.run.rows().filter(|row| row.compute.is_none());
    let kinds = [
        top_down
            .chunks(MOST_BARS)
            .map(|rows| shares("Top-down", "share of pipeline slots", parts, rows))
            .collect(),
        side_by_side(view, forwarding(), Bars::Of("instructions per packet"), |row| {
            per_packet(row, average(row, |worker| worker.counted.instructions_per_packet)?)
        }),
        side_by_side(view, forwarding(), Bars::Of("instructions per cycle"), |row| {
            Some(Estimate::exact(average(row, |worker| worker.counted.ipc)?)?.resting_on(row))
        }),
    ];
    // The first of each kind comes before any that the page folds away.
    let mut charts: Vec<_> =
        kinds.into_iter().flat_map(|kind: Vec<_>| kind.into_iter().enumerate()).collect();
    charts.sort_by_key(|chart| chart.0 > 0);
    Section {
        title: "Hardware counters",
        guide: "Counted on the workers under full load. Top-down analysis gives every slot of the pipeline \
                to one cause, of which only retiring is work done.",
        charts: charts.into_iter().map(|chart| chart.1).collect(),
        notes: absences(view),
        tables: tables.into(),
    }
}

/// A sentence for each set of missing figures and its reason.
fn absences(view: &View) -> Vec<String> {
    let absence = |row: &Row| {
        let white_box = row.white_box.as_ref()?;
        let of_workers = [
            ("core cycles", average(row, |worker| worker.counted.core_cycles_per_packet)),
            ("instructions", average(row, |worker| worker.counted.instructions_per_packet)),
            ("IPC", average(row, |worker| worker.counted.ipc)),
            ("top-down shares", average(row, |worker| slots(worker)[0])),
        ];
        let missed = (0..3).map(|kind| (MISSES[kind], average(row, |worker| misses(worker)[kind])));
        let all =
            of_workers.into_iter().chain(missed).chain(BANDWIDTHS.into_iter().zip(bandwidths(white_box)));
        let names: Vec<_> = all.filter(|(_, figure)| figure.is_none()).map(|(name, _)| name).collect();
        let reason = white_box.absent.as_deref().unwrap_or("none was recorded");
        (!names.is_empty()).then(|| format!("{}. Reason: {reason}", names.join(", ")))
    };
    let alike = group(view.run.rows().filter_map(absence), String::clone);
    alike
        .iter()
        .map(|alike| format!("Not counted for {}: {}", counted(alike.len(), "result"), alike[0]))
        .collect()
}
