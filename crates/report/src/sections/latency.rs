//! Latency by percentile.

use maud::Markup;
use penstock_results::{Latency, LatencyPoint};

use super::{Section, latency_by_load, line, table_by_device};
use crate::{
    chart::{Axis, Colour, Plot, Point, Series, Stroke},
    estimate::{Bound, dagger},
    facet::Facet,
    number::{figure, fixed, percent, short, time},
    view::{View, group},
};

const MOST_NINES: f64 = 7.0;
/// From this share on, the generator shows in p90.
pub const MUCH_LAG: f64 = 0.1;

pub fn section(view: &View) -> Section {
    let headings =
        ["Ports", "Load", "Mpps", "Loss", "Lag", "Timed", "Min", "Mean", "p50", "p90", "p99", "Max"];
    let mut table = table_by_device("Latency", &headings);
    let mut charts = latency_by_load::charts(view);
    for (row, latency) in view.run.rows().filter_map(|row| Some((row, row.latency.as_ref()?))) {
        let mut subtitle = view.name(row, &[Facet::Device, Facet::Method]);
        if Bound::of(row.limited_by) == Bound::Lower {
            subtitle += &format!("; its {} is only a lower bound", Facet::method(&latency.of));
        }
        for points in group(&latency.points, |point| (point.from_port, point.to_port)) {
            let ports = format!("{} → {}", points[0].from_port, points[0].to_port);
            let title = format!("{}{}, port {ports}", row.cell.device, dagger(row));
            charts.push(plot(latency, &points, &title, &subtitle));
            table.rows.extend(
                points.iter().map(|point| line(view, row, figures(latency, point, &ports, dagger(row)))),
            );
        }
        table
            .rows
            .extend(latency.floor.iter().map(|point| line(view, row, figures(latency, point, "floor", ""))));
    }
    Section {
        title: "Latency",
        guide: "One way, from when a frame was due to be sent. A load is a share of each device's own \
                throughput. Each step of percentile is a tail ten times rarer. The floor is what the \
                generator measures through no device; it is not subtracted. Lag is the \
                share of the time for which the generator itself was behind: that much of the tail may be \
                its doing.",
        charts,
        tables: vec![table],
        ..Section::default()
    }
}

pub fn load(latency: &Latency, point: &LatencyPoint) -> String {
    format!("{}% of {}", short(point.percent), Facet::method(&latency.of))
}

fn figures(latency: &Latency, point: &LatencyPoint, ports: &str, dagger: &str) -> Vec<String> {
    let times = [point.min, point.mean, point.p50, point.p90, point.p99, point.max];
    let times = times.map(|at| if point.frames == 0 { String::new() } else { time(at as f64) + dagger });
    let timed = fixed(point.frames as f64, 0);
    let first = [
        ports.into(),
        load(latency, point),
        figure(point.mpps),
        percent(point.loss_ratio),
        percent(point.generator_lag),
        timed,
    ];
    first.into_iter().chain(times).collect()
}

/// How many nines a percentile has: 2 for 99%.
fn nines(percentile: f64) -> f64 {
    -(1.0 - percentile / 100.0).log10()
}

fn curve(point: &LatencyPoint) -> Vec<Point> {
    let points = point.percentiles.iter().map(|&(percentile, at)| Point::bare(nines(percentile), at as f64));
    points.filter(|point| (0.0..=MOST_NINES).contains(&point.x)).collect()
}

fn plot(latency: &Latency, points: &[&LatencyPoint], title: &str, subtitle: &str) -> Markup {
    let mut points = points.to_vec();
    points.sort_by(|a, b| a.percent.total_cmp(&b.percent));
    let (mut series, mut floors) = (Vec::new(), Vec::new());
    for (index, point) in points.into_iter().enumerate() {
        let (mut name, colour) = (load(latency, point), Colour::Step(index));
        if point.generator_lag >= MUCH_LAG {
            name += &format!(" (generator lag {})", percent(point.generator_lag));
        }
        let mut points = curve(point);
        for (percentile, at) in [(50.0, point.p50), (90.0, point.p90), (99.0, point.p99)] {
            let title = (point.frames > 0).then(|| format!("{name}, p{percentile}: {}", time(at as f64)));
            points.extend(
                title.is_some().then(|| Point { title, ..Point::bare(nines(percentile), at as f64) }),
            );
        }
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        series.push(Series { name, colour, stroke: Stroke::Solid, points });
        if let Some(floor) = latency.floor.iter().find(|floor| floor.percent == point.percent) {
            let name = if floors.is_empty() { "floor, in each load's colour" } else { "" }.into();
            floors.push(Series { name, colour, stroke: Stroke::Dotted, points: curve(floor) });
        }
    }
    series.append(&mut floors);
    let furthest = series.iter().flat_map(|series| &series.points).map(|point| point.x).fold(2.0, f64::max);
    let tick = |count: i32| (count.into(), fixed(100.0 - 10f64.powi(2 - count), (count - 2).max(0) as usize));
    let x = Axis::labelled((0..=(furthest - 1e-6).ceil() as i32).map(tick).collect());
    // Every chart of a device has the same time axis, so that directions can be compared.
    let all = latency.points.iter().chain(&latency.floor).flat_map(curve).map(|point| point.y.value);
    let y = Axis::log_time(all.chain(Series::heights(&series)));
    Plot { x, x_title: "Percentile", y, subtitle, series }.draw(title)
}
