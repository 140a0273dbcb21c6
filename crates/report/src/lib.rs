//! Stored runs as a page of HTML, or as Markdown. With several runs, the first is the baseline.

#![forbid(unsafe_code)]

mod chart;
mod dashboard;
mod estimate;
mod facet;
mod headline;
mod isolation;
mod markdown;
mod number;
mod page;
mod sections;
mod table;
mod verdict;
mod view;
mod warnings;

pub use dashboard::Dashboard;
pub use isolation::Comparison;
use penstock_results::Run;
pub use sections::density::LEGEND as MATRIX_LEGEND;
pub use verdict::{verdict_junit, verdict_markdown};

use crate::view::View;

/// A whole page, which has no scripts and needs no other file.
pub fn html(runs: &[Run]) -> String {
    page::html(&View::of_all(runs)).into_string()
}

/// The main figures as tables, with the warnings.
pub fn markdown(runs: &[Run]) -> String {
    markdown::document(&View::of_all(runs))
}

/// The tables of a study of isolation, for a terminal: its rates, and then its latencies.
pub fn isolation(run: &Run) -> Vec<Comparison> {
    let views = View::of_all(std::slice::from_ref(run));
    views
        .iter()
        .flat_map(|view| [true, false].map(|of_rates| isolation::comparison(view, of_rates)))
        .collect()
}

/// The tables of the studies of services, for a terminal. Each has a title, and its headings first.
pub fn services(run: &Run) -> Vec<(String, Vec<Vec<String>>)> {
    let tables =
        View::of_all(std::slice::from_ref(run)).into_iter().flat_map(|it| sections::of_services(&it));
    tables.map(|table| (table.title.clone(), table.lines())).collect()
}

/// The rates on several nodes of a cluster, for a terminal: a title, and the lines with the headings first.
pub fn nodes(runs: &[Run]) -> Option<(String, Vec<Vec<String>>)> {
    let table = sections::nodes::section(&View::of_all(runs)).tables.pop()?;
    (!table.rows.is_empty()).then(|| (table.title.clone(), table.lines()))
}

/// Lines for a terminal about the cells whose rates lie far apart: one for each likely cause.
pub fn warnings(run: &Run) -> Vec<String> {
    View::of_all(std::slice::from_ref(run)).iter().flat_map(warnings::apart::lines).collect()
}
