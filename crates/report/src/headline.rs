//! What was run on what, and what to beware of.

use maud::{Markup, html};
use penstock_results::Row;

use crate::{
    estimate::Estimate,
    facet::Facet,
    number::counted,
    sections::{
        comparison,
        throughput::{mean_ratios, rival},
    },
    view::{View, group},
    warnings::{self, Warning},
};

/// Such as `Suite quick on lab-1`.
pub fn title(view: &View) -> String {
    let host = view.run.heading.environment.get("host").map(|host| format!(" on {host}"));
    format!("Suite {}{}", view.run.heading.suite, host.unwrap_or_default())
}

/// The run, its time, its processor, its build and the settings of all its rows.
pub fn particulars(view: &View) -> Vec<String> {
    let (run, build) = (view.run, &view.run.heading.build);
    let commit = build.get("commit").map(|commit| format!(" ({commit:.12})")).unwrap_or_default();
    let started = run.started.split_once('T').and_then(|(day, time)| Some((day, time.get(..5)?)));
    let all = [
        Some(view.title()),
        Some(started.map_or(run.started.clone(), |(day, time)| format!("{day} {time} UTC"))),
        run.heading.environment.get("cpu").cloned(),
        build.get("version").map(|version| format!("penstock {version}{commit}")),
        Some(view.common_settings()),
    ];
    all.into_iter().flatten().filter(|text| !text.is_empty()).collect()
}

pub fn html(view: &View) -> Markup {
    let measured = || view.run.rows().filter(|row| row.skipped.is_none());
    let distinct = |facet: Facet| -> Vec<_> {
        group(measured().map(|row| facet.of(row)), String::clone)
            .into_iter()
            .map(|alike| alike[0].clone())
            .collect()
    };
    let (workloads, devices) = (distinct(Facet::Workload), distinct(Facet::Device));
    html! {
        p.particulars { @for text in particulars(view) { span { (text) } " " } }
        p {
            @if devices.is_empty() { "Nothing was measured." } @else {
                (counted(measured().count(), "result")) ". Workloads: " (workloads.join(", "))
                ". Devices: " (devices.join(", ")) "."
            }
        }
        div.warnings { @for each in warnings::all(view) { (warning(&each)) } }
    }
}

/// The main figures of one run: its paired ratios.
pub fn ratios(view: &View) -> Markup {
    let subject = |row: &Row| format!("{} over {}", rival(row).unwrap_or_default(), row.cell.device);
    tiles(view, mean_ratios(view), subject)
}

/// The main figures of a later run: its change from the baseline.
pub fn changes(baseline: &View, view: &View) -> Markup {
    html! {
        @if let Some(mismatch) = comparison::mismatch(baseline, view) { (warning(&mismatch)) } @else {
            h3 { (view.title()) " over " (baseline.title()) }
            (tiles(view, comparison::mean_changes(baseline, view), |row| row.cell.device.clone()))
        }
    }
}

/// What a mean of `count` ratios, of which `row` has one, was taken over.
pub fn basis(view: &View, row: &Row, count: usize) -> String {
    let cells = match count {
        1 => view.name(row, &[Facet::Device, Facet::Method]),
        _ => format!("geometric mean of {count}"),
    };
    format!("{}, {cells}", Facet::Method.of(row))
}

fn tiles(view: &View, means: Vec<(&Row, Estimate, usize)>, subject: impl Fn(&Row) -> String) -> Markup {
    html! {
        div.tiles { @for (row, mean, count) in means {
            div { b { (mean.multiple()) } span { (subject(row)) } small { (basis(view, row, count)) } }
        } }
    }
}

fn warning(warning: &Warning) -> Markup {
    let words = html! { b { (warning.title) "." } " " (warning.explanation) };
    html! {
        @if warning.cases.is_empty() { p.warning.grave[warning.is_grave] { (words) } } @else {
            details.warning.grave[warning.is_grave] {
                summary { (words) }
                ul { @for case in &warning.cases {
                    li { (case.text) @if let Some(log) = &case.log { pre { (log) } } }
                } }
            }
        }
    }
}
