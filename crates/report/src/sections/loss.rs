//! RFC 2544's frame loss and back-to-back tests.

use penstock_results::{LossPoint, Row};

use super::{Section, line, side_by_side, table_by_device};
use crate::{
    chart::{Axis, Bars, Plot, Point, Series, Stroke},
    estimate::{Bound, Estimate, dagger},
    facet::Facet,
    number::{figure, optional, percent, time},
    table::Table,
    view::{View, across},
};

/// In percent. What the generator or the link held back counts as lost, but not by the device.
fn loss(row: &Row, point: &LossPoint) -> Option<Estimate> {
    Some(Estimate::new(point.loss_ratio * 100.0, Bound::of(point.limited_by).inverse())?.resting_on(row))
}

pub fn frame_loss(view: &View) -> Section {
    let mut table = table_by_device("Frame loss", &["Load", "Mpps", "Loss, %"]).repeating_charts();
    let mut curve = |row: &&Row| {
        let mark = |point: &LossPoint| {
            let (y, mpps) = (loss(row, point)?, figure(point.mpps));
            let title = Some(format!("{}, {mpps} Mpps: {}% lost", row.cell.device, y.text()));
            table.rows.push(line(view, row, [percent(point.percent / 100.0), mpps, y.text()]));
            Some(Point { x: point.mpps, y, title })
        };
        let points = row.frame_loss.iter().flatten().filter_map(mark).collect();
        Series { name: row.cell.device.clone(), colour: view.colour(row), stroke: Stroke::Solid, points }
    };
    let plot = |rows: Vec<&Row>| {
        let series: Vec<_> = rows.iter().map(&mut curve).collect();
        let x = Axis::from_zero(series.iter().flat_map(|series| &series.points).map(|point| point.x));
        let y = Axis::from_zero(Series::heights(&series));
        let title = view.name(rows[0], &[Facet::Device, Facet::Method]);
        Plot { x, x_title: "Offered load, Mpps", y, subtitle: "% lost", series }.draw(&title)
    };
    let rows = view.run.rows().filter(|row| row.frame_loss.as_ref().is_some_and(|points| !points.is_empty()));
    Section {
        title: "Frame loss",
        guide: "The share of frames lost at each load. At a hollow triangle the generator or the link could \
                not deliver the whole load, and the shortfall counts as lost.",
        charts: across(rows, &[Facet::Device]).into_iter().map(plot).collect(),
        tables: vec![table],
        ..Section::default()
    }
}

/// The two ends of each curve.
pub fn in_brief(view: &View) -> Table {
    let headings = ["Highest load, Mpps", "Loss at it, %", "Highest with no loss, Mpps"];
    let mut table = table_by_device("Frame loss", &headings);
    for row in view.run.rows() {
        let Some(points @ [highest, ..]) = row.frame_loss.as_deref() else { continue };
        let lost = loss(row, highest).map(Estimate::text).unwrap_or_default();
        let lossless = points.iter().find(|point| point.loss_ratio == 0.0);
        let lossless = lossless.map_or("none".into(), |point| figure(point.mpps) + dagger(row));
        table.rows.push(line(view, row, [figure(highest.mpps), lost, lossless]));
    }
    table
}

fn burst(row: &Row) -> Option<Estimate> {
    let burst = row.back_to_back.as_ref()?;
    let bound = if burst.unbounded { Bound::Lower } else { Bound::of(row.limited_by) };
    let end = |side: f64| burst.frames_stdev.map(|stdev| (burst.frames + side * stdev).max(0.0));
    Some(Estimate::new(burst.frames, bound)?.resting_on(row).within(end(-1.0), end(1.0)))
}

pub fn bursts(view: &View) -> Table {
    let mut table = table_by_device(
        "Longest bursts forwarded whole",
        &["Frames", "Deviation", "At Mpps", "Repetitions", "Buffer time"],
    );
    for row in view.run.rows() {
        if let Some((found, frames)) = row.back_to_back.as_ref().zip(burst(row)) {
            let buffer =
                found.buffer_seconds.map(|seconds| [frames.bound.sign(), &time(seconds * 1e9)].concat());
            let (stdev, repetitions) = (optional(found.frames_stdev), found.repetitions.to_string());
            let figures = [frames.text(), stdev, figure(found.mpps), repetitions, buffer.unwrap_or_default()];
            table.rows.push(line(view, row, figures));
        }
    }
    table
}

pub fn back_to_back(view: &View) -> Section {
    Section {
        title: "Back-to-back",
        guide: "The longest burst forwarded whole, with one standard deviation. It is a lower bound if the \
                longest burst tried went through.",
        charts: side_by_side(view, view.run.rows(), Bars::Of("frames"), burst),
        tables: vec![bursts(view)],
        ..Section::default()
    }
}
