//! The tables of a study of isolation.

use std::fmt::Display;

use penstock_report::Comparison;
use penstock_results::{Row, Run};

use super::{Section, in_a_terminal};

const LEGEND: &str =
    "Cost is what the neighbour takes. Core is the share of its cores' time that the workload got beside it.";

/// Those that `run` has figures for.
pub fn tables(run: &Run) -> impl Iterator<Item = String> {
    let table = |(Comparison { title, headings, lines }, legend): (Comparison, String)| {
        let mut section = Section::new(format!("{title}{legend}"), &headings);
        for (cell, texts) in lines {
            let texts = Vec::from_iter(texts.iter().map(|text| in_a_terminal(text)));
            section.line(
                &Row { cell, ..Row::default() },
                &Vec::from_iter(texts.iter().map(|text| text as &dyn Display)),
            );
        }
        section.text()
    };
    penstock_report::isolation(run).into_iter().zip([format!(".\n{LEGEND}"), String::new()]).filter_map(table)
}
