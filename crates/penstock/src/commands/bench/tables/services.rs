//! The tables of stateful traffic, host stacks, reconfiguration and density.

use std::fmt::Display;

use penstock_results::Run;

use super::in_a_terminal;
use crate::output::Table;

/// Those that `run` has figures for.
pub fn tables(run: &Run) -> impl Iterator<Item = String> {
    let table = |(title, lines): (String, Vec<Vec<String>>)| {
        let (headings, rows) = lines.split_first()?;
        let headings = Vec::from_iter(headings.iter().map(|it| it.to_lowercase().replace("mpps", "Mpps")));
        let mut table = Table::new(&Vec::from_iter(headings.iter().map(String::as_str)));
        for row in rows {
            let texts = Vec::from_iter(row.iter().map(|text| in_a_terminal(text)));
            table.row(&Vec::from_iter(texts.iter().map(|text| text as &dyn Display)));
        }
        Some(format!("{}\n{table}", in_a_terminal(&title)))
    };
    penstock_report::services(run).into_iter().filter_map(table)
}
