//! The tables of what is not a rate.

use penstock_results::{LatencyPoint, Limit, Row, printable};

use super::{Section, figure, or_dash};

pub fn compute(rows: &[&Row]) -> Section {
    let mut section = Section::new("Compute reference", &["iterations/s", "spread", "cycles/iteration"]);
    for (row, score) in rows.iter().filter_map(|row| Some((row, row.compute.as_ref()?))) {
        let spread = score.stdev.map(|stdev| format!("±{:.1}%", 100.0 * stdev / score.iterations_per_second));
        let cycles = or_dash(row.cycles_per_packet.map(figure));
        section.line(row, &[&figure(score.iterations_per_second), &or_dash(spread), &cycles]);
    }
    section
}

/// Only workers with hardware counts are listed.
pub fn white_box(rows: &[&Row]) -> Section {
    let headings =
        ["cpu", "instructions", "IPC", "LLC misses", "branch misses", "retiring/spec/front/back %"];
    let mut section = Section::new("Hardware counts for each packet", &headings);
    for row in rows {
        let workers = row.white_box.iter().flat_map(|white_box| &white_box.workers);
        for worker in workers.filter(|worker| worker.counted != Default::default()) {
            let it = worker.counted;
            let [instructions, ipc, cache, branch] =
                [it.instructions_per_packet, it.ipc, it.llc_misses_per_packet, it.branch_misses_per_packet]
                    .map(|value| or_dash(value.map(figure)));
            let shares = it.top_down.map(|slots| {
                let shares =
                    [slots.retiring, slots.bad_speculation, slots.frontend_bound, slots.backend_bound];
                shares.map(|share| format!("{:.0}", 100.0 * share)).join("/")
            });
            section.line(row, &[&worker.cpu, &instructions, &ipc, &cache, &branch, &or_dash(shares)]);
        }
    }
    section
}

pub fn latency(rows: &[&Row]) -> Section {
    let title = "One-way latency in µs, for the slowest direction.\n\
        The floor is the generator's own p50. Lag is the share of time that it was behind.";
    let mut section =
        Section::new(title, &["load", "Mpps", "p50", "p90", "p99", "max", "loss", "floor", "lag"]);
    let micros = |nanos: u64| figure(nanos as f64 / 1e3);
    for (row, latency) in rows.iter().filter_map(|row| Some((row, row.latency.as_ref()?))) {
        for directions in latency.points.chunk_by(|one, next| one.percent == next.percent) {
            let LatencyPoint { percent, mpps, generator_lag, loss_ratio, .. } = directions[0];
            let worst = |of: fn(&LatencyPoint) -> u64| or_dash(directions.iter().map(of).max().map(micros));
            let floor =
                latency.floor.iter().find(|floor| floor.percent == percent).map(|floor| micros(floor.p50));
            let [p50, p90, p99, max] =
                [worst(|it| it.p50), worst(|it| it.p90), worst(|it| it.p99), worst(|it| it.max)];
            let load = format!("{percent}% {}", printable(&latency.of));
            section.line(
                row,
                &[
                    &load,
                    &figure(mpps),
                    &p50,
                    &p90,
                    &p99,
                    &max,
                    &loss(loss_ratio),
                    &or_dash(floor),
                    &format!("{:.0}%", 100.0 * generator_lag),
                ],
            );
        }
    }
    section
}

fn loss(ratio: f64) -> String {
    match ratio * 100.0 {
        percent if percent > 0.0 && percent < 0.001 => format!("{percent:.0e}%"),
        percent => format!("{}%", figure(percent)),
    }
}

pub fn frame_loss(rows: &[&Row]) -> Section {
    let mut section = Section::new("Frame loss", &["load", "Mpps", "loss", "limited by"]);
    for (row, point) in
        rows.iter().flat_map(|row| row.frame_loss.iter().flatten().map(move |point| (row, point)))
    {
        section.line(
            row,
            &[
                &format!("{:.1}%", point.percent),
                &figure(point.mpps),
                &loss(point.loss_ratio),
                &or_dash(point.limited_by),
            ],
        );
    }
    section
}

pub fn back_to_back(rows: &[&Row]) -> Section {
    let mut section =
        Section::new("Longest whole burst", &["at Mpps", "frames", "spread", "buffer µs", "limited by"]);
    for (row, burst) in rows.iter().filter_map(|row| Some((row, row.back_to_back.as_ref()?))) {
        let frames =
            format!("{}{:.0}", if row.limited_by == Some(Limit::Device) { "" } else { "≥" }, burst.frames);
        let spread = or_dash(burst.frames_stdev.map(|stdev| format!("±{stdev:.0}")));
        let buffer = or_dash(burst.buffer_seconds.map(|seconds| figure(seconds * 1e6)));
        section.line(row, &[&figure(burst.mpps), &frames, &spread, &buffer, &or_dash(row.limited_by)]);
    }
    section
}
