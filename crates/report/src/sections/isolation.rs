//! What a noisy neighbour costs, with and without isolation.

use maud::Markup;
use penstock_results::{Condition, Row};

use super::Section;
use crate::{
    chart::{Axis, Bar, Bars, Colour, Plot, Point, Series, Stroke},
    estimate::Estimate,
    facet::Facet::{self, Container, Device, Instances, Method, Size},
    isolation::{Figure, Line, comparison},
    table::Table,
    view::{View, group},
};

/// Shared cores are warm, and isolated ones cool.
fn colour(condition: Condition) -> Colour {
    Colour::Step(match condition {
        Condition::Shared => 2,
        Condition::SharedNoisy => 3,
        Condition::Isolated => 1,
        Condition::IsolatedNoisy => 0,
    })
}

/// The lines that differ only in `facets`.
fn families<'a, 'b>(
    lines: impl IntoIterator<Item = &'b Line<'a>>,
    facets: &[Facet],
) -> Vec<Vec<&'b Line<'a>>> {
    let left_out = [facets, &[Facet::Condition]].concat();
    group(lines, |line| (line.name(), Facet::join(line.rows[0], Facet::all_but(&left_out))))
}

/// A curve for each condition against `facet`, if `lines` have several values of it.
fn plot(view: &View, mut lines: Vec<&Line>, facet: Facet) -> Option<Markup> {
    let amount = |row: &Row| if facet == Size { row.frame_size } else { row.cell.instances.map(f64::from) };
    lines.sort_by(|a, b| amount(a.rows[0]).unwrap_or(0.0).total_cmp(&amount(b.rows[0]).unwrap_or(0.0)));
    let (first, _) = lines.first().zip(lines.get(1))?;
    let (unit, is_rate) = (first.name(), first.figure == Figure::Rate);
    let curve = |condition: Condition| {
        let point = |(line, step): (&&Line, u32)| {
            let value = line.value(condition)?;
            let title = Some(format!("{condition}, {}: {} {unit}", facet.of(line.rows[0]), value.text()));
            // The axis of times is in nanoseconds. Few trials give intervals that would flatten the curves.
            let y =
                Estimate { value: value.value * if is_rate { 1.0 } else { 1e3 }, interval: None, ..value };
            Some(Point { x: step.into(), y, title })
        };
        let stroke = if condition.is_noisy() { Stroke::Dashed } else { Stroke::Solid };
        let points = lines.iter().zip(0..).filter_map(point).collect();
        Series { name: condition.to_string(), colour: colour(condition), stroke, points }
    };
    let series = Vec::from(Condition::ALL.map(curve));
    let label = |line: &Line| facet.of(line.rows[0]).split(' ').next().unwrap_or_default().to_owned();
    let x = Axis::labelled(lines.iter().zip(0..).map(|(line, step)| (step.into(), label(line))).collect());
    let y = if is_rate {
        Axis::from_zero(Series::heights(&series))
    } else {
        Axis::log_time(Series::heights(&series))
    };
    let x_title = if facet == Size { "Size, bytes" } else { "Instances" };
    let title = view.name(first.rows[0], &[facet, Facet::Condition, Method]);
    Some(Plot { x, x_title, y, subtitle: &unit.replace(" µs", ""), series }.draw(&title))
}

/// The four conditions, on the host and in a container.
fn bars(view: &View, lines: &[&Line]) -> Markup {
    let bar = |line: &Line, condition: Condition| {
        let (place, estimate) = (Container.of(line.rows[0]), line.value(condition)?);
        let (group, label) = (if lines.len() > 1 { place } else { String::new() }, condition.to_string());
        let row = line.row(condition)?;
        let trials = Vec::from_iter(
            view.trial_rates(row).iter().filter_map(|mpps| Some(mpps * estimate.value / row.mpps?)),
        );
        // Two trials give an interval that would dwarf the bars, so their dots speak for them.
        let estimate = Estimate { interval: estimate.interval.filter(|_| trials.len() != 2), ..estimate };
        Some(Bar { group, label, colour: colour(condition), estimate, trials })
    };
    let all = lines.iter().flat_map(|line| Condition::ALL.map(|condition| bar(line, condition)));
    let left_out: &[_] =
        if lines.len() > 1 { &[Container, Facet::Condition, Method] } else { &[Facet::Condition, Method] };
    Bars::Of(&lines[0].name()).draw(&view.name(lines[0].rows[0], left_out), &Vec::from_iter(all.flatten()))
}

/// Every line is in one at least.
fn charts(view: &View, of_rates: bool) -> Vec<Markup> {
    let mut lines = Line::all(view, of_rates);
    // Means come first, as every workload has one.
    lines.sort_by_key(|line| matches!(line.figure, Figure::TailLatency(_)));
    let mut charts = Vec::new();
    for part in lines.chunk_by(|a, b| std::mem::discriminant(&a.figure) == std::mem::discriminant(&b.figure))
    {
        let sweeps = [Size, Instances].map(|facet| (facet, families(part, &[facet])));
        let is_swept = |line: &Line| {
            let mut all = sweeps.iter().flat_map(|(_, families)| families).filter(|family| family.len() > 1);
            all.any(|family| family.iter().any(|other| std::ptr::eq(*other, line)))
        };
        let pairs =
            families(part, &[Container]).into_iter().filter(|pair| pair.len() > 1 || !is_swept(pair[0]));
        let pairs = Vec::from_iter(pairs.map(|pair| bars(view, &pair)));
        for (facet, families) in sweeps {
            charts.extend(families.into_iter().filter_map(|family| plot(view, family, facet)));
        }
        charts.extend(pairs);
    }
    charts
}

fn table(view: &View, of_rates: bool) -> Table {
    let headings = ["Shared", "Noisy", "Cost", "Core", "Isolated", "Noisy", "Cost", "Core"];
    let mut table =
        Table::new(comparison(view, of_rates).title, &["Workload", "Device", "Figure"], &headings).chief();
    for line in Line::all(view, of_rates) {
        let row = line.rows[0];
        let words =
            vec![view.name(row, &[Device, Facet::Condition, Method]), row.cell.device.clone(), line.name()];
        table.rows.push([words, line.cells()].concat());
    }
    table
}

pub fn rates_in_brief(view: &View) -> Table {
    table(view, true)
}

pub fn latencies_in_brief(view: &View) -> Table {
    table(view, false)
}

pub fn rates(view: &View) -> Section {
    Section {
        title: "Throughput under noise",
        guide: "On shared cores a noisy neighbour, stress-ng at half load, may run anywhere. On isolated ones \
                the pools keep it off. The four conditions took turns. Cost is the share of the rate that the \
                neighbour took, and core is the share of its cores' time that the workload got beside it. \
                Rates are summed over directions and instances; those of TCP and UDP count only the messages. \
                Dots are trials.",
        charts: charts(view, true),
        tables: vec![rates_in_brief(view)],
        ..Section::default()
    }
}

pub fn latencies(view: &View) -> Section {
    Section {
        title: "Latency under noise",
        guide: "A forwarder's is one way, in the slower direction, and at a light load unless another is named. \
                That of TCP and UDP is half of a round trip. Cost is the latency beside the neighbour over \
                that without it.",
        charts: charts(view, false),
        tables: vec![latencies_in_brief(view)],
        ..Section::default()
    }
}
