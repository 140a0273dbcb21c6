//! One run relative to another.

use penstock_results::Row;

use super::{Section, cycles::score, environment, line, side_by_side, table_by_device};
use crate::{
    chart::Bars,
    estimate::{Bound, Estimate},
    number::{counted, figure},
    view::{View, group},
    warnings::Warning,
};

/// `row`'s rate over that of the same cell and method in the baseline.
fn change(baseline: &View, row: &Row) -> Option<Estimate> {
    Estimate::mpps(row)?.over(Estimate::mpps(baseline.find(&row.cell, &row.method)?)?)
}

/// For each device and method, a row of it, and the geometric mean and the count of its changes.
pub fn mean_changes<'a>(baseline: &View, view: &View<'a>) -> Vec<(&'a Row, Estimate, usize)> {
    let summary = |rows: Vec<&'a Row>| {
        let (mean, count) = Estimate::geometric_mean(rows.iter().filter_map(|row| change(baseline, row)))?;
        Some((rows[0], mean, count))
    };
    let is_known = |row: &&Row| change(baseline, row).is_some_and(|change| change.bound != Bound::Neither);
    let alike = group(view.rates().filter(is_known), |row| (&row.cell.device, &row.method));
    alike.into_iter().filter_map(summary).collect()
}

/// Why there are no such means, if there are none.
pub fn mismatch(baseline: &View, view: &View) -> Option<Warning> {
    let runs = format!("{} and {}", baseline.title(), view.title());
    let (title, explanation) = if !mean_changes(baseline, view).is_empty() {
        return None;
    } else if view.run.rows().any(|row| baseline.find(&row.cell, &row.method).is_some()) {
        ("No change is known", format!("Where {runs} match, a rate is missing or both are only bounds."))
    } else {
        let explanation = "have no cell and method in common, so nothing is compared";
        ("No cells match", format!("The suites of {runs} {explanation}."))
    };
    Some(Warning::new(title, explanation, Vec::new()).grave())
}

/// The first table is that of the matching rates.
pub fn section(baseline: &View, view: &View) -> Section {
    let before = |row: &Row| baseline.find(&row.cell, &row.method).and_then(Estimate::mpps);
    let change = |row: &Row| change(baseline, row);
    let per_compute = |row: &Row| change(row)?.over(compute_change(baseline, view, row)?);
    let [old, new] = [baseline, view].map(|view| format!("Run {}, Mpps", view.run.id));
    let mut table = table_by_device("Matching rates", &[&old, &new, "Ratio", "Per unit of compute"]);
    for row in view.rates().filter(|row| before(row).is_some()) {
        let rates = [before(row), Estimate::mpps(row)].map(|rate| rate.map(Estimate::text));
        let ratios = [change(row), per_compute(row)].map(|ratio| ratio.map(Estimate::multiple));
        table.rows.push(line(view, row, [rates, ratios].concat().into_iter().map(Option::unwrap_or_default)));
    }

    let mut notes = Vec::new();
    for side in [baseline, view] {
        let alone = side.rates().count().saturating_sub(table.rows.len());
        if alone > 0 {
            notes.push(format!(
                "The other run has no match for {} of {}.",
                counted(alone, "rate"),
                side.title()
            ));
        }
    }
    if let Some(change) = view.run.rows().find_map(|row| compute_change(baseline, view, row)) {
        notes.push(format!(
            "The compute reference ran {} times as fast as in the baseline.",
            figure(change.value)
        ));
    }
    let kind = format!("run {} over run {}", view.run.id, baseline.run.id);
    let mut charts = side_by_side(view, view.rates(), Bars::Ratios(&kind), change);
    let kind = format!("{kind}, per unit of compute");
    charts.extend(side_by_side(view, view.rates(), Bars::Ratios(&kind), per_compute));
    Section {
        title: "Comparison",
        guide: "Rates over those of the same cells in the baseline. The runs did not take turns, so a ratio \
                includes any drift of the machine. Whiskers span all that the two rates' own allow.",
        charts,
        notes,
        tables: vec![table, environment::differences(baseline.run, view.run)],
    }
}

/// How much faster the compute reference ran, at the frequency that `row` was held at.
fn compute_change(baseline: &View, view: &View, row: &Row) -> Option<Estimate> {
    let at_frequency = |view: &View| {
        view.run.rows().filter(|other| other.cell.frequency_mhz == row.cell.frequency_mhz).find_map(score)
    };
    at_frequency(view)?.over(at_frequency(baseline)?)
}
