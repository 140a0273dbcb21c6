//! The few tables that suit a manual or a pull request.

use penstock_results::Row;

use crate::{
    estimate::Estimate,
    facet::Facet::{self, Device, Method},
    headline,
    sections::{
        self, comparison, density, findings, is_in_a_study,
        throughput::{is_paired, rival},
    },
    table::{Table, as_markdown},
    view::{View, across, group},
    warnings::{self, Warning},
};

pub fn document(views: &[View]) -> String {
    let mut blocks: Vec<_> = views.iter().skip(1).map(|view| changes(&views[0], view)).collect();
    blocks.splice(..0, sections::nodes::section(views).tables.iter().map(captioned));
    for (index, view) in views.iter().enumerate() {
        let (title, particulars) = (headline::title(view), headline::particulars(view).join("; "));
        blocks.push(paragraph(&format!("{title}: {particulars}.")));
        if index > 0 {
            let section = comparison::section(&views[0], view);
            blocks.extend(section.notes.iter().map(|note| paragraph(note)));
            blocks.extend(section.tables.iter().map(captioned));
        } else if views.len() == 1 && view.rates().any(|row| !is_in_a_study(row)) {
            let (caption, table) = by_device(view);
            blocks.extend([paragraph(&caption), table.markdown()]);
        }
        blocks.extend(sections::of_services(view).iter().map(captioned));
        blocks.extend((!density::in_brief(view).is_empty()).then(|| paragraph(density::LEGEND)));
        blocks.extend(sections::IN_BRIEF.map(|make| captioned(&make(view))));
        blocks.push(warnings::all(view).iter().map(bullet).collect());
        blocks.push(captioned(&findings::table(view)));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn paragraph(text: &str) -> String {
    as_markdown(text) + "\n"
}

/// Nothing, if it has no rows.
fn captioned(table: &Table) -> String {
    if table.rows.is_empty() {
        String::new()
    } else {
        format!("{}:\n\n{}", as_markdown(&table.title), table.markdown())
    }
}

fn bullet(warning: &Warning) -> String {
    format!("- **{}.** {}", as_markdown(&warning.title), paragraph(&warning.explanation))
}

fn changes(baseline: &View, view: &View) -> String {
    if let Some(mismatch) = comparison::mismatch(baseline, view) {
        return bullet(&mismatch);
    }
    let line = |(row, mean, count): (&Row, Estimate, usize)| {
        let subject = format!("for {} ({})", row.cell.device, headline::basis(view, row, count));
        format!("- **{}** {}", mean.multiple(), paragraph(&subject))
    };
    let lines: String = comparison::mean_changes(baseline, view).into_iter().map(line).collect();
    paragraph(&format!("The rates of {} over those of {}:", view.title(), baseline.title())) + "\n" + &lines
}

/// A caption, and a table with a row for each workload and a column for each device.
fn by_device(view: &View) -> (String, Table) {
    let with_rates = across(view.run.rows().filter(|row| !is_in_a_study(row)), &[Device]).into_iter();
    let lines: Vec<_> = with_rates.filter(|rows| rows.iter().any(|row| row.mpps.is_some())).collect();
    let rows = || lines.iter().flatten().copied();
    let first = rows().find_map(rival);
    let has_ratio = |row: &Row| first.is_some() && rival(row) == first;
    let mut columns: Vec<_> = group(rows(), |row| &row.cell.device)
        .iter()
        .map(|rows| (rows[0].cell.device.as_str(), rows.iter().any(|row| has_ratio(row))))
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
            match (view.ratio(row).filter(|_| has_ratio(row)), Estimate::mpps(row)) {
                (Some(ratio), _) => ratio.multiple() + if is_paired(row) { "" } else { " unpaired" },
                (None, Some(rate)) => rate.text() + if has_ratios { " Mpps" } else { "" },
                (None, None) => if row.error.is_some() { "failed" } else { "" }.into(),
            }
        };
        table.rows.push([view.name(rows[0], left_out)].into_iter().chain(columns.iter().map(cell)).collect());
    }
    let method =
        if let [rows] = &methods[..] { format!(" by {}", Method.of(rows[0])) } else { String::new() };
    let multiples = first.map(|first| {
        format!(" A multiple is {first}'s rate over that device's, with a 95% interval if paired.")
    });
    (format!("Throughput{method}, summed over all directions.{}", multiples.unwrap_or_default()), table)
}
