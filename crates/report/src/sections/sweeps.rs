//! Throughput against frame size and against table scale.

use maud::Markup;
use penstock_results::Row;

use super::{Section, is_in_a_study, table_by_device, throughput::MPPS};
use crate::{
    chart::{Axis, Plot, Point, Series, Stroke},
    estimate::Estimate,
    facet::Facet,
    number::compact,
    table::Table,
    view::{View, across, group},
};

/// Rows that differ only in their device and one facet, of which they have several values.
pub struct Sweep<'a> {
    pub title: String,
    facet: Facet,
    /// A row for each value of the facet, rising.
    pub steps: Vec<&'a Row>,
    /// Each device's rows, rising.
    devices: Vec<Vec<&'a Row>>,
}

impl<'a> Sweep<'a> {
    pub fn all(view: &View<'a>, facet: Facet, amount: fn(&Row) -> Option<f64>) -> Vec<Self> {
        let sweep = |mut rows: Vec<&'a Row>| {
            rows.sort_by(|a, b| amount(a).unwrap_or(0.0).total_cmp(&amount(b).unwrap_or(0.0)));
            let steps: Vec<_> = group(&rows, |row| facet.text(row)).iter().map(|step| *step[0]).collect();
            let title = view.name(rows[0], &[facet, Facet::Device]);
            (steps.len() > 1).then(|| Self {
                title,
                facet,
                steps,
                devices: group(rows, |row| &row.cell.device),
            })
        };
        let rows = view.rates().filter(|row| amount(row).is_some());
        across(rows, &[facet, Facet::Device]).into_iter().filter_map(sweep).collect()
    }

    /// A line for each device, whose points also go into `table`. `point` is given a row and the
    /// number of its step, and says where it lies and how that is written.
    pub fn lines(
        &self,
        view: &View,
        table: &mut Table,
        point: impl Fn(&Row, usize) -> Option<(f64, Estimate, String)>,
    ) -> Vec<Series> {
        let steps: Vec<_> = self.steps.iter().map(|row| self.facet.of(row)).collect();
        let line = |rows: &Vec<&Row>| {
            let name = rows[0].cell.device.clone();
            let mark = |row: &&Row| {
                let step = self.facet.of(row);
                let (x, y, text) = point(row, steps.iter().position(|other| *other == step)?)?;
                let title = Some(format!("{name}, {step}: {text}"));
                table.rows.push(vec![self.title.clone(), name.clone(), step, text]);
                Some(Point { x, y, title })
            };
            let points = rows.iter().filter_map(mark).collect();
            Series { name, colour: view.colour(rows[0]), stroke: Stroke::Solid, points }
        };
        self.devices.iter().map(line).collect()
    }

    /// Rates at evenly spaced steps.
    pub fn plot(&self, view: &View, table: &mut Table, (unit, rate): Unit) -> Markup {
        let series = self.lines(view, table, |row, step| {
            rate(row).map(|rate| (step as f64, rate, format!("{} {unit}", rate.text())))
        });
        let label = |row: &Row| match row.cell.scale {
            Some(scale) if self.facet == Facet::Scale => compact(scale.into()),
            _ => self.facet.of(row).trim_end_matches(" B").into(),
        };
        let x = Axis::labelled(self.steps.iter().zip(0..).map(|(row, at)| (at.into(), label(row))).collect());
        let x_title = if self.facet == Facet::Scale { "Entries in the table" } else { "Frame size, bytes" };
        Plot { x, x_title, y: Axis::from_zero(Series::heights(&series)), subtitle: unit, series }
            .draw(&self.title)
    }
}

type Unit = (&'static str, fn(&Row) -> Option<Estimate>);

pub fn frame_size(view: &View) -> Section {
    let mut tables = ["Packet rates", "Bit rates"]
        .map(|title| table_by_device(title, &["Size", "Rate"]).repeating_charts());
    let mut charts = Vec::new();
    for sweep in Sweep::all(view, Facet::Size, |row| row.frame_size.filter(|_| !is_in_a_study(row))) {
        charts.push(sweep.plot(view, &mut tables[0], (MPPS, Estimate::mpps)));
        charts.push(sweep.plot(view, &mut tables[1], ("Gbit/s", Estimate::gbps)));
    }
    Section {
        title: "Frame size",
        guide: "Sizes and bit rates include the FCS, but not the preamble and the gap. A hollow triangle is \
                a bound, and points to where the device's own figure lies.",
        charts,
        tables: tables.into(),
        ..Section::default()
    }
    .warning_of_drift()
}

pub fn table_scale(view: &View) -> Section {
    let mut table = table_by_device("Rates", &["Scale", "Rate"]).repeating_charts();
    let sweeps = Sweep::all(view, Facet::Scale, |row| {
        row.cell.scale.filter(|_| row.service_rate.is_none()).map(f64::from)
    });
    Section {
        title: "Table scale",
        guide: "Throughput against the number of routes or addresses in the workload's table.",
        charts: sweeps.iter().map(|sweep| sweep.plot(view, &mut table, (MPPS, Estimate::mpps))).collect(),
        tables: vec![table],
        ..Section::default()
    }
    .warning_of_drift()
}
