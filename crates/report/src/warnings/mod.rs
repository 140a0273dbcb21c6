//! What a reader must know before quoting a figure.

pub mod apart;
mod caveats;

use penstock_results::{Limit, Row};

use crate::{
    estimate::{Estimate, reaches_line_rate},
    facet::Facet,
    number::counted,
    view::{View, group},
};

/// One kind of trouble, with every case of it.
pub struct Warning {
    pub title: String,
    pub explanation: String,
    pub cases: Vec<Case>,
    /// Whether figures are missing or misleading, rather than in need of care.
    pub is_grave: bool,
}

pub struct Case {
    pub text: String,
    pub log: Option<String>,
}

impl Warning {
    pub fn new(title: impl Into<String>, explanation: impl Into<String>, cases: Vec<Case>) -> Self {
        Self { title: title.into(), explanation: explanation.into(), cases, is_grave: false }
    }

    pub fn grave(self) -> Self {
        Self { is_grave: true, ..self }
    }
}

/// The gravest come first.
pub fn all(view: &View) -> Vec<Warning> {
    let mut warnings = of_the_run(view);
    let case = |row: &Row| {
        let done = Estimate::service(row).zip(row.service_rate.map(|rate| rate.unit.name()));
        let rate = done.or(Estimate::mpps(row).map(|rate| (rate, "Mpps")));
        let rate = rate.map(|(rate, unit)| format!(": {} {unit}", rate.text()));
        Case { text: view.name(row, &[]) + &rate.unwrap_or_default(), log: None }
    };
    let concerning = |what: &str, explanation: &str, applies: &dyn Fn(&Row) -> bool| {
        let cases: Vec<_> = view.run.rows().filter(|row| applies(row)).map(case).collect();
        let title = format!("{} {what}", counted(cases.len(), "result"));
        (!cases.is_empty()).then(|| Warning::new(title, explanation, cases))
    };
    warnings.extend(failed(view));
    warnings.extend(caveats::warnings(view));
    warnings.extend(apart::warnings(view));
    let explanation = "The search did not find both bounds within its width.";
    // The spread of `mrr` is drawn with it, and is no fault.
    let is_search = |row: &Row| row.method != "mrr";
    let is_irregular = |row: &Row| is_search(row) && row.regular == Some(false) && !reaches_line_rate(row);
    warnings.extend(concerning("from an irregular search", explanation, &is_irregular));
    let explanation = "The trials disagree, so a repeat may land more than 1% away.";
    warnings.extend(concerning("from an unstable search", explanation, &|row| {
        is_search(row) && row.stable == Some(false)
    }));
    let explanation = "The device may be faster, so its rate is a lower bound (≥). A figure that rests on \
                       one is a bound too (≥, ≤), and a ratio of two is unknown (?).";
    let passed = format!("That is a pass. {explanation}");
    for (limit, what, explanation) in
        [(Limit::Generator, "limited by the generator", explanation), (Limit::Link, "at line rate", &passed)]
    {
        // These two say it in their own charts, and have no rate.
        let is_a_bound =
            |row: &Row| row.limited_by == Some(limit) && row.latency.is_none() && row.frame_loss.is_none();
        warnings.extend(concerning(what, explanation, &is_a_bound));
    }
    warnings.extend(skipped(view));
    warnings
}

fn of_the_run(view: &View) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if view.run.finished.is_none() {
        let explanation = "It was interrupted or is still going, so results are missing.";
        warnings.push(Warning::new("The run is unfinished", explanation, Vec::new()).grave());
    }
    if view
        .run
        .heading
        .build
        .get("profile")
        .is_some_and(|profile| ["debug", "dev"].contains(&profile.as_str()))
    {
        let explanation = "penstock and its generator are far slower than in a release build.";
        warnings.push(Warning::new("This is a debug build", explanation, Vec::new()).grave());
    }
    warnings
}

/// The goals of a search fail together, and make one case.
fn failed(view: &View) -> Option<Warning> {
    let rows: Vec<_> = view.run.rows().filter_map(|row| Some((row, row.error.as_ref()?))).collect();
    let title = format!("{} failed", counted(rows.len(), "result"));
    let case = |alike: Vec<(&Row, &String)>| {
        let (first, error) = alike[0];
        let methods = alike.iter().filter_map(|(row, _)| Facet::Method.text(row));
        let name: Vec<_> = [view.name(first, &[Facet::Method])].into_iter().chain(methods).collect();
        Case { text: format!("{}: {error}", name.join(", ")), log: first.log.clone() }
    };
    let cases: Vec<_> =
        group(rows, |&(row, error)| (&row.cell, error, &row.log)).into_iter().map(case).collect();
    (!cases.is_empty())
        .then(|| Warning::new(title, "The charts and tables leave failures out.", cases).grave())
}

fn skipped(view: &View) -> Option<Warning> {
    let rows: Vec<_> = view.run.rows().filter_map(|row| Some((row, row.skipped.as_ref()?))).collect();
    let title = format!("{} skipped", counted(rows.len(), "result"));
    let case = |alike: Vec<(&Row, &String)>| {
        let names: Vec<_> = alike.iter().map(|(row, _)| view.name(row, &[])).collect();
        Case {
            text: format!("{} ({})", alike[0].1, counted(names.len(), "result")),
            log: Some(names.join("\n")),
        }
    };
    let cases: Vec<_> = group(rows, |row| row.1).into_iter().map(case).collect();
    (!cases.is_empty()).then(|| Warning::new(title, "This machine or device cannot run every cell.", cases))
}
