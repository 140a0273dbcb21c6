//! What was run on what, and what to beware of.

use maud::{Markup, html};

use crate::{
    facet::Facet,
    number::counted,
    sections::throughput::{mean_ratios, rival},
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
    let commit = build.get("commit").map(|commit| format!(" ({commit})")).unwrap_or_default();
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
        div.tiles { @for (row, ratio, count) in mean_ratios(view) {
            div {
                b { (ratio.multiple()) }
                span { (rival(row).unwrap_or_default()) " over " (row.cell.device) }
                small {
                    (Facet::Method.of(row)) ", "
                    @if count > 1 { "geometric mean of " (count) } @else {
                        (view.name(row, &[Facet::Device, Facet::Method]))
                    }
                }
            }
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
