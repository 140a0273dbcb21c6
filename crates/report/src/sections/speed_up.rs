//! What more workers, hardware threads, ports and megahertz bring.

use penstock_results::{Cell, Row, SpeedUp};

use super::{Section, line, side_by_side, sweeps::Sweep, table_by_device};
use crate::{
    chart::{Axis, Bars, Colour, Plot, Point, Series, Stroke},
    estimate::{Bound, Estimate},
    facet::Facet,
    number::short,
    table::Table,
    view::View,
};

pub fn workers(view: &View) -> Section {
    let guide = "Each device's rate over its own with the fewest workers. The ideal grows in proportion.";
    let mut section = along(view, Facet::Workers, "Workers", |row| Some(row.cell.workers.into()));
    section.tables.insert(0, over_one_worker(view));
    Section { title: "Workers", guide, ..section }
}

/// Each speed-up, and the reason for any that this machine could not give.
pub fn over_one_worker(view: &View) -> Table {
    let mut table = table_by_device("Over one worker", &["Speed-up", "Efficiency", "Not measured"]);
    let cells = |row: &Row| {
        let one = view.find(&row.cell.with_one_worker()?, &row.method).filter(|one| one.mpps.is_some())?;
        let Some(SpeedUp { value, lower, upper, efficiency, bound }) = row.speed_up else {
            return Some([String::new(), String::new(), row.skipped.clone()?]);
        };
        let gain = Estimate::new(value, bound)?.within(lower, upper).resting_on(row).resting_on(one);
        Some([gain.multiple(), format!("{}{:.0}%", bound.sign(), 100.0 * efficiency), String::new()])
    };
    table.rows.extend(view.run.rows().filter_map(|row| Some(line(view, row, cells(row)?))));
    table
}

pub fn ports(view: &View) -> Section {
    let guide = "Each device's rate over its own with the fewest ports, on the same workers.";
    Section { title: "Ports", guide, ..along(view, Facet::Ports, "Ports", |row| Some(row.cell.ports.into())) }
}

pub fn frequency(view: &View) -> Section {
    let guide = "Each device's rate over its own at the lowest frequency. Work that waits for memory falls \
                 short of the ideal.";
    let section = along(view, Facet::Frequency, "MHz", |row| row.cell.frequency_mhz.map(f64::from));
    Section { title: "Frequency", guide, ..section }
}

/// `row`'s rate over that of the same method in another cell.
fn gain(view: &View, row: &Row, base: &Cell) -> Option<Estimate> {
    let gain = Estimate::mpps(row)?.over(Estimate::mpps(view.find(base, &row.method)?)?)?;
    if row.cell == *base { Estimate::new(1.0, Bound::Exact) } else { Some(gain) }
}

fn along(view: &View, facet: Facet, x_title: &str, amount: fn(&Row) -> Option<f64>) -> Section {
    let mut table = table_by_device("Speed-up", &["With", "Speed-up"]).repeating_charts();
    let plot = |sweep: &Sweep| {
        let amounts: Vec<_> = sweep.steps.iter().copied().filter_map(amount).collect();
        let mut series = sweep.lines(view, &mut table, |row, step| {
            let base = Cell { device: row.cell.device.clone(), ..sweep.steps[0].cell.clone() };
            gain(view, row, &base).map(|gain| (amounts[step], gain, gain.multiple()))
        });
        if facet != Facet::Ports {
            let points = amounts.iter().map(|&at| Point::bare(at, at / amounts[0])).collect();
            let ideal =
                Series { name: "ideal".into(), colour: Colour::Neutral, stroke: Stroke::Dashed, points };
            series.insert(0, ideal);
        }
        let x = Axis::labelled(amounts.iter().map(|&at| (at, short(at))).collect());
        let y = Axis::from_zero(Series::heights(&series));
        Plot { x, x_title, y, subtitle: "speed-up", series }.draw(&sweep.title)
    };
    let charts = Sweep::all(view, facet, amount).iter().map(plot).collect();
    Section { charts, tables: vec![table], ..Section::default() }.warning_of_drift()
}

pub fn smt(view: &View) -> Section {
    let kinds =
        [("over one worker on each of the same cores", 2), ("over as many workers on whole cores", 1)];
    let gain = |row: &Row, divisor: u32| {
        gain(view, row, &Cell { smt: false, workers: row.cell.workers / divisor, ..row.cell.clone() })
    };
    let paired = || view.rates().filter(|row| row.cell.smt);
    let mut table =
        table_by_device("Gain", &["Over the same cores", "Over the same workers"]).repeating_charts();
    for row in paired() {
        let gains = kinds.map(|(_, divisor)| gain(row, divisor));
        if gains.iter().any(Option::is_some) {
            table.rows.push(line(
                view,
                row,
                gains.map(|gain| gain.map(Estimate::multiple).unwrap_or_default()),
            ));
        }
    }
    let charts = |(kind, divisor)| side_by_side(view, paired(), Bars::Ratios(kind), |row| gain(row, divisor));
    Section {
        title: "SMT",
        guide: "The rate with workers paired on the hardware threads of each core, over the rate without.",
        charts: kinds.into_iter().flat_map(charts).collect(),
        tables: vec![table],
        ..Section::default()
    }
    .warning_of_drift()
}
