//! The few tables that suit a manual or a pull request.

use penstock_results::Row;

use crate::{
    estimate::Estimate,
    facet::Facet::{self, Device, Method},
    headline,
    sections::{self, comparison, throughput::rival},
    table::{Table, as_markdown},
    view::{View, across, group},
    warnings,
};

pub fn document(views: &[View]) -> String {
    let mut blocks = Vec::new();
    for (index, view) in views.iter().enumerate() {
        let (title, particulars) = (headline::title(view), headline::particulars(view).join("; "));
        blocks.push(as_markdown(&format!("{title}: {particulars}.")) + "\n");
        let mut tables = Vec::new();
        if index > 0 {
            let section = comparison::section(&views[0], view);
            blocks.extend(section.notes.iter().map(|note| as_markdown(note) + "\n"));
            tables = section.tables;
        } else if view.rates().next().is_none() {
            tables.extend(sections::WITHOUT_RATES.iter().flat_map(|make| make(view).tables));
        } else if views.len() == 1 {
            let (caption, table) = by_device(view);
            blocks.push(as_markdown(&caption) + "\n");
            tables.push(table);
        }
        blocks.extend(tables.iter().filter(|table| !table.rows.is_empty()).map(Table::markdown));
        let bullet =
            |warning: &warnings::Warning| format!("- **{}.** {}\n", warning.title, warning.explanation);
        blocks.push(warnings::all(view).iter().map(bullet).collect());
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// A caption, and a table with a row for each workload and a column for each device.
fn by_device(view: &View) -> (String, Table) {
    let with_rates = across(view.run.rows(), &[Device]).into_iter();
    let lines: Vec<_> = with_rates.filter(|rows| rows.iter().any(|row| row.mpps.is_some())).collect();
    let rows = || lines.iter().flatten().copied();
    let first = rows().find_map(rival);
    let is_paired = |row: &Row| first.is_some() && rival(row) == first;
    let mut columns: Vec<_> = group(rows(), |row| &row.cell.device)
        .iter()
        .map(|rows| (rows[0].cell.device.as_str(), rows.iter().any(|row| is_paired(row))))
        .collect();
    columns.sort_by_key(|column| Some(column.0) != first);
    let heading =
        |&(device, has_ratios): &(&str, bool)| format!("{device}{}", if has_ratios { "" } else { ", Mpps" });
    let headings: Vec<_> = columns.iter().map(heading).collect();
    let mut table = Table::new("", &["Workload"], &headings.iter().map(String::as_str).collect::<Vec<_>>());

    let methods = group(rows(), |row| &row.method);
    let left_out: &[Facet] = if methods.len() == 1 { &[Device, Method] } else { &[Device] };
    for rows in &lines {
        let cell = |&(device, has_ratios): &(&str, bool)| {
            let Some(row) = rows.iter().find(|row| row.cell.device == device) else { return String::new() };
            match (view.ratio(row).filter(|_| is_paired(row)), Estimate::mpps(row)) {
                (Some(ratio), _) => ratio.multiple(),
                (None, Some(rate)) => rate.text() + if has_ratios { " Mpps" } else { "" },
                (None, None) => if row.error.is_some() { "failed" } else { "" }.into(),
            }
        };
        table.rows.push([view.name(rows[0], left_out)].into_iter().chain(columns.iter().map(cell)).collect());
    }
    let method =
        if let [rows] = &methods[..] { format!(" by {}", Method.of(rows[0])) } else { String::new() };
    let multiples = first
        .map(|first| format!(" A multiple is {first}'s rate over that device's, with its 95% interval."));
    (format!("Throughput{method}, summed over all directions.{}", multiples.unwrap_or_default()), table)
}
