//! Rates with their spread, and the ratios between devices.

use penstock_results::Row;

use super::{Section, is_in_a_study, line, side_by_side, table_by_device};
use crate::{
    chart::Bars,
    estimate::{Bound, Estimate, reaches_line_rate},
    number::{fixed, optional, percent},
    view::{View, group},
};

pub const MPPS: &str = "Mpps";

pub fn rates(view: &View) -> Section {
    let headings = [MPPS, "Bounds", "Deviation", "Gbit/s", "Loss allowed", "Limited by", "Frames checked"];
    let mut table = table_by_device("Rates", &headings);
    for row in view.run.rows().filter(|row| row.mpps.or(row.mpps_upper).is_some()) {
        let bounds = match (row.mpps_lower, row.mpps_upper) {
            _ if reaches_line_rate(row) => "line rate".into(),
            (None, None) => String::new(),
            (lower @ Some(_), None) => format!("from {}", optional(lower)),
            (None, upper) => format!("below {}", optional(upper)),
            (lower, upper) => format!("{}–{}", optional(lower), optional(upper)),
        };
        let figures = [
            Estimate::mpps(row).map(Estimate::text),
            Some(bounds),
            Some(optional(row.mpps_stdev)),
            Estimate::gbps(row).map(Estimate::text),
            row.loss_ratio.map(percent),
            row.limited_by.map(|limit| limit.to_string()),
            row.checked.map(|frames| fixed(frames as f64, 0)),
        ];
        table.rows.push(line(view, row, figures.map(Option::unwrap_or_default)));
    }
    Section {
        title: "Throughput",
        guide: "Rates are summed over all directions. MRR is the rate forwarded under overload; NDR and PDR \
                are the highest with no loss and with a little. Dots are trials. Whiskers are a search's \
                bounds, or the 95% interval of an MRR or a soak. A pale bar with an arrow is only a bound.",
        charts: side_by_side(
            view,
            view.rates().filter(|row| !is_in_a_study(row) && row.cell.topology.is_none()),
            Bars::Of(MPPS),
            Estimate::mpps,
        ),
        tables: vec![table],
        ..Section::default()
    }
}

/// The device that a row's ratio sets it against.
pub fn rival(row: &Row) -> Option<&str> {
    row.ratio.as_ref().map(|ratio| ratio.of.as_str())
}

/// Whether a row's ratio comes from trials that were paired, as a search's does not.
pub fn is_paired(row: &Row) -> bool {
    row.ratio.as_ref().is_some_and(|ratio| ratio.pairs > 0)
}

pub fn ratios(view: &View) -> Section {
    let mut table = table_by_device("Ratios", &["Rate of", "Multiple", "Pairs"]).repeating_charts();
    for row in view.run.rows() {
        if let Some((ratio, estimate)) = row.ratio.as_ref().zip(view.ratio(row)) {
            let pairs = if is_paired(row) { ratio.pairs.to_string() } else { "unpaired".into() };
            table.rows.push(line(view, row, [ratio.of.clone(), estimate.multiple(), pairs]));
        }
    }
    let charts = |rows: Vec<&Row>| {
        let pairing = if is_paired(rows[0]) { "paired" } else { "unpaired" };
        let kind = format!("{}'s rate over each device's, {pairing}", rival(rows[0]).unwrap_or_default());
        side_by_side(view, rows, Bars::Ratios(&kind), |row| view.ratio(row))
    };
    Section {
        title: "Ratios",
        guide: "In a paired ratio the devices took turns, so a drift of the machine cancels out, and whiskers \
                are 95% intervals. An unpaired one is of two searches' results, and includes any drift.",
        charts: group(view.run.rows(), |row| (rival(row), is_paired(row)))
            .into_iter()
            .flat_map(charts)
            .collect(),
        tables: vec![table],
        ..Section::default()
    }
}

/// For each peer, a row of it, and the geometric mean and the count of its paired ratios.
pub fn mean_ratios<'a>(view: &View<'a>) -> Vec<(&'a Row, Estimate, usize)> {
    let bounds_something = |row: &&Row| view.ratio(row).is_some_and(|ratio| ratio.bound != Bound::Neither);
    let rows = view.run.rows().filter(|row| is_paired(row)).filter(bounds_something);
    let summary = |rows: Vec<&'a Row>| {
        let (mean, count) = Estimate::geometric_mean(rows.iter().filter_map(|row| view.ratio(row)))?;
        Some((rows[0], mean, count))
    };
    group(rows, |row| (rival(row), &row.cell.device, &row.method)).into_iter().filter_map(summary).collect()
}
