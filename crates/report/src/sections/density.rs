//! Throughput by the number of services and of functions in each.

use std::collections::BTreeSet;

use penstock_results::Row;

use super::{Section, throughput::MPPS};
use crate::{
    chart::{Square, matrix},
    estimate::{Bound, Estimate},
    facet::Facet::{Functions, Services},
    number::counted,
    table::Table,
    view::{View, across},
};

const OVERSUBSCRIBED: &str = "*";
/// How to read a matrix that is only text.
pub const LEGEND: &str = "In a matrix, * marks a cell in which data planes took turns on a CPU.";

/// The rows that differ only in their services and functions.
struct Matrix {
    title: String,
    columns: Vec<u32>,
    lines: Vec<(String, Vec<Square>)>,
}

fn square(row: &Row) -> Square {
    let (rate, is_shared) = (Estimate::mpps(row), row.cpus.as_ref().is_some_and(|cpus| cpus.oversubscribed));
    let text = match rate {
        Some(rate) => rate.text() + if is_shared { OVERSUBSCRIBED } else { "" },
        None if row.error.is_some() => "failed".into(),
        None if row.skipped.is_some() => "skipped".into(),
        None => "none".into(),
    };
    let title = row.error.clone().or(row.skipped.clone()).or(rate.map(Estimate::range));
    // A bound is no measure of the device, so it gets no shade.
    Square { text, value: rate.filter(|rate| rate.bound == Bound::Exact).map(|rate| rate.value), title }
}

fn matrices(view: &View) -> Vec<Matrix> {
    let matrix = |rows: Vec<&Row>| {
        let steps = |of: fn(&Row) -> Option<u32>| BTreeSet::from_iter(rows.iter().filter_map(|row| of(row)));
        let (services, functions) = (steps(|row| row.cell.services), steps(|row| row.cell.functions));
        let line = |&services: &u32| {
            let at = |&functions: &u32| {
                let place = (Some(services), Some(functions));
                rows.iter()
                    .find(|row| (row.cell.services, row.cell.functions) == place)
                    .map(|row| square(row))
            };
            (services.to_string(), functions.iter().map(|it| at(it).unwrap_or_default()).collect())
        };
        Matrix {
            title: view.name(rows[0], &[Services, Functions]),
            columns: functions.iter().copied().collect(),
            lines: services.iter().map(line).collect(),
        }
    };
    let families = across(view.run.rows().filter(|row| row.cell.services.is_some()), &[Services, Functions]);
    // Latency and the like have no rate, and sections of their own.
    families.into_iter().filter(|rows| rows.iter().any(|row| row.mpps.is_some())).map(matrix).collect()
}

pub fn in_brief(view: &View) -> Vec<Table> {
    let table = |Matrix { title, columns, lines }: Matrix| {
        let headings = Vec::from_iter(columns.iter().map(|count| counted(*count as usize, "function")));
        let headings = Vec::from_iter(headings.iter().map(String::as_str));
        let mut table = Table::new(&format!("Service density in {MPPS}: {title}"), &["Services"], &headings);
        let line = |(name, squares): (String, Vec<Square>)| {
            [name].into_iter().chain(squares.into_iter().map(|square| square.text)).collect()
        };
        table.rows.extend(lines.into_iter().map(line));
        table
    };
    matrices(view).into_iter().map(table).collect()
}

pub fn section(view: &View) -> Section {
    let draw =
        |Matrix { title, columns, lines }| matrix(&title, MPPS, ["Services", "Functions"], &columns, &lines);
    let skipped = view.run.rows().filter(|row| row.cell.services.is_some() && row.skipped.is_some()).count();
    let note = format!("{} could not be measured here. The warnings say why.", counted(skipped, "result"));
    Section {
        title: "Service density",
        guide: "The device switches for so many services, each a row of so many routers. The switch, the \
                generator and each function have a core of their own, except where * marks that data planes \
                took turns on a CPU. Rates are summed over services and directions. Darker is faster, and \
                a bound has no shade.",
        charts: matrices(view).into_iter().map(draw).collect(),
        notes: Vec::from_iter((skipped > 0).then_some(note)),
        ..Section::default()
    }
}
