//! Cells whose methods disagree about the throughput.

use penstock_results::{Row, printable};

use super::{Case, Warning};
use crate::{
    estimate::{Bound, Estimate},
    facet::Facet,
    number::{counted, percent},
    view::{View, across, group},
};

/// A rate that falls short of another by more than this share lies far from it.
const FAR: f64 = 0.2;

/// From the most tolerant of loss to the least, each with the likely cause of its lying low.
const METHODS: [(&str, &str); 5] = [
    ("mrr", "overload makes the device waste work on frames that it then drops"),
    ("pdr", "frequent pauses or short rings lose frames well below the device's capacity"),
    ("ndr", "brief stalls, such as interrupts or other tasks on the cores, overflow the rings"),
    ("binary", "one stall failed a trial, which a binary search never takes back"),
    ("plr", "stalls too rare for short trials to meet show up in a long test"),
];

/// The cases, gathered by the place in `METHODS` of their likely cause.
fn by_cause(view: &View) -> Vec<Vec<(usize, Case)>> {
    let cases = across(view.rates(), &[Facet::Method]).into_iter().filter_map(|rows| case(view, &rows));
    group(cases, |case| case.0)
}

/// Each cause with its first case, as plain text.
pub fn lines(view: &View) -> Vec<String> {
    let line = |alike: Vec<(usize, Case)>| {
        let (cause, first) = (METHODS[alike[0].0].1, &alike[0].1.text);
        let more = (alike.len() > 1).then(|| format!(", and in {}", counted(alike.len() - 1, "more cell")));
        printable(&format!("rates lie far apart in {first}{}; most likely {cause}", more.unwrap_or_default()))
    };
    by_cause(view).into_iter().map(line).collect()
}

pub fn warnings(view: &View) -> Vec<Warning> {
    let warning = |alike: Vec<(usize, Case)>| {
        let (method, cause) = METHODS[alike[0].0];
        let title = format!("Rates lie far apart in {}", counted(alike.len(), "cell"));
        let explanation = format!(
            "The lowest is over {} below the highest, and the widest step is down to {}. Most likely {cause}.",
            percent(FAR),
            Facet::method(method),
        );
        Warning::new(title, explanation, alike.into_iter().map(|case| case.1).collect())
    };
    by_cause(view).into_iter().map(warning).collect()
}

/// If a cell's rates lie far apart, the place in `METHODS` of the one below the widest step.
fn case(view: &View, rows: &[&Row]) -> Option<(usize, Case)> {
    let rate = |method: &str| Estimate::mpps(rows.iter().find(|row| row.method == method)?);
    let mut rates: Vec<_> = (0..METHODS.len()).filter_map(|at| Some((at, rate(METHODS[at].0)?))).collect();
    let texts = rates.iter().map(|&(at, rate)| format!("{} {}", Facet::method(METHODS[at].0), rate.text()));
    let text =
        format!("{}: {} Mpps", view.name(rows[0], &[Facet::Method]), texts.collect::<Vec<_>>().join(", "));
    rates.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
    let highest = rates.first()?.1.value;
    // A lower bound may hide any rate above it, so it cannot be said to lie low.
    let low: Vec<_> = rates[1..].iter().filter(|rate| rate.1.bound == Bound::Exact).collect();
    if low.last()?.1.value >= highest * (1.0 - FAR) {
        return None;
    }
    let above = [highest].into_iter().chain(low.iter().map(|rate| rate.1.value));
    let steps = above.zip(&low).map(|(above, below)| (above - below.1.value, below.0));
    Some((steps.max_by(|a, b| a.0.total_cmp(&b.0))?.1, Case { text, log: None }))
}
