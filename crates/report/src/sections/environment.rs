//! What a run was made of, and on.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use penstock_results::Run;

use crate::{
    facet::Facet,
    table::Table,
    view::{View, group},
};

fn facts(run: &Run) -> [(&'static str, &BTreeMap<String, String>); 3] {
    let heading = &run.heading;
    [("Machine", &heading.environment), ("Build", &heading.build), ("Versions", &heading.versions)]
}

pub fn differences(baseline: &Run, run: &Run) -> Table {
    let [old, new] = [baseline, run].map(|run| format!("Run {}", run.id));
    let mut table = Table::new("What differs", &["Of", "Fact", &old, &new], &[]);
    for ((kind, old), (_, new)) in facts(baseline).into_iter().zip(facts(run)) {
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [(baseline, old), (run, new)].map(|(run, facts)| {
                let is_used = || run.rows().any(|row| row.cell.device == *key && row.skipped.is_none());
                let absence = if kind == "Versions" && !is_used() { "not used" } else { "unknown" };
                facts.get(key).map_or(absence, String::as_str)
            });
            if old != new {
                table.rows.push([kind, key, old, new].map(String::from).into());
            }
        }
    }
    table
}

pub fn html(view: &View) -> Markup {
    let set_up = view.run.rows().filter_map(|row| Some((&row.cell.device, row.setup.as_ref()?)));
    let setups = group(set_up, |setup| *setup);
    let configured = view.run.measurements.iter().filter(|measurement| !measurement.configuration.is_empty());
    let configured = configured.filter_map(|each| Some((each.results.first()?, &each.configuration)));
    let configurations = group(configured, |(row, text)| (view.name(row, &[Facet::Method]), *text));
    html! {
        div.facts {
            @for (kind, facts) in facts(view.run) { @if !facts.is_empty() {
                div { h4 { (kind) } dl { @for (key, value) in facts { dt { (key) } dd { (value) } } } }
            } }
            @if !setups.is_empty() {
                div { h4 { "Set-up" } dl { @for alike in setups { dt { (alike[0].0) } dd { (alike[0].1) } } } }
            }
        }
        details { summary { "The suite's definition" } pre { (view.run.heading.definition) } }
        @if !configurations.is_empty() {
            details {
                summary { "The devices' configurations" }
                @for alike in configurations {
                    h4 { (view.name(alike[0].0, &[Facet::Method])) }
                    pre { (alike[0].1) }
                }
            }
        }
    }
}
