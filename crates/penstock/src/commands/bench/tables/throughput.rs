//! The table of rates.

use penstock_results::{Limit, Ratio, Row, printable};

use super::{Section, figure, or_dash};

fn has_rate(row: &Row) -> bool {
    row.mpps.is_some() || row.loss_ratio.is_some()
}

fn is_lower_bound(row: &Row) -> bool {
    row.limited_by != Some(Limit::Device)
}

pub fn table(rows: &[&Row]) -> Section {
    let mut headings = vec!["method", "Mpps", "spread", "Gbit/s", "cycles/packet", "limited by"];
    let has_ratios = rows.iter().any(|row| row.ratio.is_some());
    headings.extend(has_ratios.then_some("paired ratio (95%)"));
    let mut section = Section::new("Throughput, summed over all directions", &headings);
    // A cell's methods stand together, and cells in the order that they began.
    let mut sorted: Vec<_> = rows.iter().filter(|row| has_rate(row)).collect();
    sorted.sort_by_cached_key(|row| rows.iter().position(|first| first.cell == row.cell));
    for row in sorted {
        let ratio = row.ratio.as_ref().map_or(String::new(), |ratio| compared(ratio, row, rows));
        let [mpps, gbps, cycles] =
            [row.mpps, row.gbps, row.cycles_per_packet].map(|value| or_dash(value.map(figure)));
        let mpps = if is_lower_bound(row) && row.mpps.is_some() { format!("≥{mpps}") } else { mpps };
        section.line(
            row,
            &[&printable(&row.method), &mpps, &spread(row), &gbps, &cycles, &or_dash(row.limited_by), &ratio],
        );
    }
    section
}

/// The deviation of `mrr`, or a search's bounds.
fn spread(row: &Row) -> String {
    match (row.mpps.zip(row.mpps_stdev), row.loss_ratio) {
        (Some((mean, stdev)), _) => format!("±{:.1}%", 100.0 * stdev / mean.max(f64::MIN_POSITIVE)),
        (None, None) => "-".into(),
        (None, Some(_)) => {
            let [lower, upper] =
                [row.mpps_lower, row.mpps_upper].map(|bound| bound.map_or("?".into(), figure));
            format!("{lower}..{upper}{}", if row.stable == Some(true) { " " } else { "~" })
        }
    }
}

fn compared(ratio: &Ratio, row: &Row, rows: &[&Row]) -> String {
    let is_other = |other: &&&Row| {
        let cell = penstock_results::Cell { device: ratio.of.clone(), ..row.cell.clone() };
        other.cell == cell && other.method == row.method
    };
    let sign =
        match (rows.iter().find(is_other).is_some_and(|other| is_lower_bound(other)), is_lower_bound(row)) {
            (false, false) => "",
            (true, false) => "≥",
            (false, true) => "≤",
            (true, true) => "?",
        };
    let interval =
        ratio.lower.zip(ratio.upper).map(|(lower, upper)| format!(" ({}..{})", figure(lower), figure(upper)));
    format!("{} {sign}{}×{}", printable(&ratio.of), figure(ratio.value), interval.unwrap_or_default())
}

/// What the table's signs mean.
pub fn legend(rows: &[&Row]) -> impl Iterator<Item = String> {
    let any = |test: fn(&Row) -> bool| rows.iter().any(|row| has_rate(row) && test(row));
    let notes = [
        (
            any(is_lower_bound),
            "≥: the device was not the limit, so it may do more, at fewer cycles a packet.",
        ),
        (any(|row| row.stable == Some(false)), "~: the trials disagree, so a repeat may land over 1% away."),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into())
}
