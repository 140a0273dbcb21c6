//! The loads that each search tried.

use maud::Markup;
use penstock_results::{Measurement, Row, Trial};

use super::{Section, line, table_by_device};
use crate::{
    chart::{Axis, Colour, Plot, Point, Series, Stroke},
    estimate::{Bound, Estimate, dagger, reaches_line_rate},
    facet::Facet,
    number::{figure, optional, percent, short},
    view::View,
};

pub fn section(view: &View) -> Section {
    let headings = ["Trials", "Seconds", "Lower, Mpps", "Upper, Mpps", "Regular", "Stable"];
    let mut table = table_by_device("Searches", &headings);
    let mut charts = Vec::new();
    for search in &view.run.measurements {
        if !["mlr", "binary", "plr"].contains(&search.method.as_str()) || search.trials.is_empty() {
            continue;
        }
        charts.push(path(view, search));
        let seconds = short(search.trials.iter().map(|trial| trial.duration).sum());
        for row in search.results.iter().filter(|row| row.error.is_none()) {
            let verdict = |is: Option<bool>| is.map_or("", |is| if is { "yes" } else { "no" }).to_string();
            let cost = [search.trials.len().to_string(), seconds.clone()];
            let regular = if reaches_line_rate(row) { "line rate".into() } else { verdict(row.regular) };
            let found = [[row.mpps_lower, row.mpps_upper].map(optional), [regular, verdict(row.stable)]];
            table.rows.push(line(view, row, cost.into_iter().chain(found.concat())));
        }
    }
    Section {
        title: "Searches",
        guide: "The load of each trial in turn, and whether it lost more than the search's goals allow. \
                Dashed lines are the final bounds.",
        charts,
        tables: vec![table],
        ..Section::default()
    }
}

/// A search forgives the last instant's unsent frames, and holds duplicates against the device.
fn judged_loss(trial: &Trial) -> f64 {
    let is_whole = trial.limited_by.is_none() && trial.received >= trial.sent;
    let lost = if is_whole { 0.0 } else { trial.loss_ratio() };
    lost + trial.duplicate as f64 / trial.sent.max(1) as f64
}

fn path(view: &View, search: &Measurement) -> Markup {
    let mut goals: Vec<_> = search.results.iter().filter_map(|row| row.loss_ratio).collect();
    // A search that did not finish left no goals.
    let names =
        if goals.is_empty() { ["no loss", "", "loss"] } else { ["passed", "passed some goals", "failed"] };
    goals.extend(goals.is_empty().then_some(0.0));
    let series =
        |name: &str, colour, stroke| Series { name: name.into(), colour, stroke, points: Vec::new() };
    let mut order = series("", Colour::Neutral, Stroke::Dotted);
    let mut verdicts = [
        series(names[0], Colour::Step(1), Stroke::Dots),
        series(names[1], Colour::Step(2), Stroke::Dots),
        series(names[2], Colour::Step(3), Stroke::Crosses),
    ];
    for (trial, number) in search.trials.iter().zip(1..) {
        let Some(y) = trial.load.and_then(|load| Estimate::exact(load / 1e6)) else { continue };
        let (x, loss) = (f64::from(number), judged_loss(trial));
        let missed = goals.iter().filter(|&&allowed| loss > allowed).count();
        let (load, seconds, lost) = (figure(y.value), short(trial.duration), percent(loss));
        let limit = trial.limited_by.filter(|&limit| Bound::of(Some(limit)) == Bound::Lower);
        let limit = limit.map(|limit| format!(", limited by the {limit}")).unwrap_or_default();
        let title = Some(format!("Trial {number}: {load} Mpps for {seconds} s, {lost} lost{limit}"));
        verdicts[usize::from(missed > 0) + usize::from(missed == goals.len())].points.push(Point {
            x,
            y,
            title,
        });
        order.points.push(Point::bare(x, y.value));
    }
    let last = search.trials.len() as f64;
    let mut bounds = Vec::new();
    for (index, row) in search.results.iter().enumerate() {
        let ends = [row.mpps_lower, row.mpps_upper].into_iter().flatten();
        let mut name =
            format!("{} {}", Facet::Method.of(row), ends.clone().map(figure).collect::<Vec<_>>().join("–"));
        if reaches_line_rate(row) {
            name += ", line rate";
        } else if row.mpps_lower.is_some() != row.mpps_upper.is_some() {
            name += if row.mpps_upper.is_none() { " or more" } else { " or less" };
        }
        name += dagger(row);
        for end in ends {
            let points = vec![Point::bare(0.0, end), Point::bare(last + 1.0, end)];
            let colour = Colour::Step([0, 4][index % 2]);
            bounds.push(Series { name: std::mem::take(&mut name), colour, stroke: Stroke::Dashed, points });
        }
    }
    let series: Vec<_> = [order].into_iter().chain(bounds).chain(verdicts).collect();
    let (x, y) = (Axis::from_zero([last.max(4.0)]), Axis::fitting(Series::heights(&series)));
    let whole = Row { cell: search.cell.clone(), method: search.method.clone(), ..Row::default() };
    Plot { x, x_title: "Trial", y, subtitle: "Mpps", series }.draw(&view.name(&whole, &[]))
}
