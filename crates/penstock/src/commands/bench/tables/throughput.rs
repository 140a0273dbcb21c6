//! The tables of rates, and of their ratios.

use penstock_results::{Bound, Cell, Limit, Row, printable};

use super::{Section, figure, or_dash};

fn has_rate(row: &Row) -> bool {
    row.mpps.is_some() || row.loss_ratio.is_some() || row.service_rate.is_some()
}

fn is_lower_bound(row: &Row) -> bool {
    row.limited_by != Some(Limit::Device)
}

/// A cell's methods stand together, and cells in the order that they began.
fn in_order<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let mut sorted: Vec<_> = rows.iter().copied().filter(|row| has_rate(row)).collect();
    sorted.sort_by_cached_key(|row| rows.iter().position(|first| first.cell == row.cell));
    sorted
}

/// What to know before trusting a figure that rests on `rows`.
fn marks(rows: &[&Row]) -> String {
    let is_unsteady = rows.iter().any(|row| row.loss_ratio.is_some() && row.stable == Some(false));
    let has_caveats = rows.iter().any(|row| !row.caveats.is_empty());
    [(is_unsteady, '~'), (has_caveats, '!')]
        .into_iter()
        .filter_map(|(applies, mark)| applies.then_some(mark))
        .collect()
}

pub fn table(rows: &[&Row]) -> Section {
    let headings = ["method", "Mpps", "± or bounds", "Gbit/s", "cycles", "limited by"];
    let mut section = Section::new(
        "Throughput, summed over all directions; cycles for each packet when flooded",
        &headings,
    );
    for row in in_order(rows) {
        let bound = |sign, value: Option<f64>| {
            or_dash(
                value
                    .map(|value| format!("{}{}", if is_lower_bound(row) { sign } else { "" }, figure(value))),
            )
        };
        let is_flood = row.loss_ratio.is_none() && row.limited_by != Some(Limit::Link);
        let cycles = if is_flood { bound("≤", row.cycles_per_packet) } else { String::new() };
        let limit = format!("{} {}", or_dash(row.limited_by), marks(&[row]));
        section.line(
            row,
            &[
                &printable(&row.method),
                &bound("≥", row.mpps),
                &spread(row),
                &bound("≥", row.gbps),
                &cycles,
                &limit,
            ],
        );
    }
    section
}

/// The deviation of `mrr`, or a search's bounds.
fn spread(row: &Row) -> String {
    match (row.mpps.zip(row.mpps_stdev), row.loss_ratio) {
        (Some((mean, stdev)), _) => format!("±{:.1}%", 100.0 * stdev / mean.max(f64::MIN_POSITIVE)),
        (None, Some(_)) if row.limited_by != Some(Limit::Link) => {
            [row.mpps_lower, row.mpps_upper].map(|bound| bound.map_or("?".into(), figure)).join("..")
        }
        _ => "-".into(),
    }
}

pub fn ratios(rows: &[&Row]) -> Section {
    let mut section = Section::new(
        "The first device's rate over each other's",
        &["method", "first", "ratio", "95% interval"],
    );
    for (row, ratio) in in_order(rows).into_iter().filter_map(|row| Some((row, row.ratio.as_ref()?))) {
        let cell = Cell { device: ratio.of.clone(), ..row.cell.clone() };
        let Some(first) = rows.iter().find(|other| other.cell == cell && other.method == row.method) else {
            continue;
        };
        let sign = Bound::of(first.limited_by).over(Bound::of(row.limited_by)).sign().trim();
        let interval = match ratio.lower.zip(ratio.upper) {
            Some((lower, upper)) => format!("{}..{}", figure(lower), figure(upper)),
            None if ratio.pairs == 0 => "unpaired".into(),
            None => "too few pairs".into(),
        };
        let (value, interval) =
            (format!("{sign}{}×", figure(ratio.value)), format!("{interval} {:2}", marks(&[first, row])));
        section.line(row, &[&printable(&row.method), &printable(&ratio.of), &value, &interval]);
    }
    section
}

pub fn speed_ups(rows: &[&Row]) -> Section {
    let mut section =
        Section::new("Speed-up over one worker", &["method", "speed-up", "efficiency", "bounds"]);
    for (row, speed_up) in in_order(rows).into_iter().filter_map(|row| Some((row, row.speed_up?))) {
        let base = row.cell.with_one_worker();
        let is_base = |other: &&Row| Some(&other.cell) == base.as_ref() && other.method == row.method;
        let both: Vec<_> = rows.iter().copied().filter(is_base).chain([row]).collect();
        let sign = speed_up.bound.sign().trim();
        let ends = speed_up.lower.zip(speed_up.upper);
        let bounds = or_dash(ends.map(|(lower, upper)| format!("{}..{}", figure(lower), figure(upper))));
        let value = format!("{sign}{}×", figure(speed_up.value));
        let efficiency = format!("{sign}{:.0}%", 100.0 * speed_up.efficiency);
        section.line(
            row,
            &[&printable(&row.method), &value, &efficiency, &format!("{bounds} {:2}", marks(&both))],
        );
    }
    section
}

/// What the tables' signs mean.
pub fn legend(rows: &[&Row]) -> impl Iterator<Item = String> {
    let any = |test: fn(&Row) -> bool| rows.iter().any(|row| has_rate(row) && test(row));
    let notes = [
        (any(is_lower_bound), "≥ ≤: a device was not the limit, so it may do better."),
        (
            any(|row| is_lower_bound(row) && (row.ratio.is_some() || row.speed_up.is_some())),
            "?: a device was the limit of neither rate in a ratio.",
        ),
        (
            any(|row| marks(&[row]).contains('~')),
            "~: the trials disagree, so a repeat may land over 1% away.",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into())
}
