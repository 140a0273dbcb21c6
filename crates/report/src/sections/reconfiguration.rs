//! How long forwarding stood still for a change of configuration.

use penstock_results::{Blocked, Row};

use super::{Section, line, side_by_side, table_by_device};
use crate::{
    chart::Bars,
    estimate::{Estimate, dagger},
    number::{figure, fixed},
    table::Table,
    view::View,
};

fn milliseconds(seconds: f64) -> String {
    figure(seconds * 1e3)
}

pub fn in_brief(view: &View) -> Table {
    let headings = [
        "Added",
        "At Mpps",
        "Change took",
        "Unwatched",
        "Resolution",
        "With it",
        "Control",
        "Net",
        "95% interval",
        "Blocks",
    ];
    let title = "Blocked time for each change, in ms";
    let mut table = table_by_device(title, &headings).chief();
    for (row, blocked) in view.run.rows().filter_map(|row| Some((row, row.blocked.as_ref()?))) {
        let Blocked { added, count, mpps, change, gross, control, net, lower, upper, .. } = blocked;
        let interval = lower.zip(*upper).map(|ends| <[_; 2]>::from(ends).map(milliseconds).join(" to "));
        let verdict = blocked
            .is_evident()
            .map_or("cannot tell", |is_evident| if is_evident { "yes" } else { "not seen" });
        let figures = [
            format!("{} {added}", fixed(f64::from(*count), 0)),
            figure(*mpps),
            milliseconds(*change),
            milliseconds(blocked.unwatched),
            milliseconds(blocked.resolution),
            milliseconds(*gross),
            milliseconds(*control),
            milliseconds(*net) + dagger(row),
            interval.unwrap_or_default(),
            verdict.into(),
        ];
        table.rows.push(line(view, row, figures));
    }
    table
}

/// In milliseconds. Noise can put it below zero, where a bar cannot go.
fn net(row: &Row) -> Option<Estimate> {
    let (blocked, scaled) = (row.blocked.as_ref()?, |seconds: f64| seconds.max(0.0) * 1e3);
    let net = Estimate::exact(scaled(blocked.net))?;
    Some(net.within(blocked.lower.map(scaled), blocked.upper.map(scaled)).resting_on(row))
}

pub fn section(view: &View) -> Section {
    Section {
        title: "Reconfiguration",
        guide: "Entries that no traffic uses are added under a lossless load. Blocked time is the frames lost \
                over that load. Trials with a change took turns with control trials without one, whose loss \
                is taken off. A device blocks if the net time's 95% interval lies above zero. A pause cannot show if it is \
                briefer than the resolution, or falls in the unwatched time, when the generator was behind.",
        charts: side_by_side(
            view,
            view.run.rows(),
            Bars::Of("ms blocked, net; 0 if less than in the control"),
            net,
        ),
        tables: vec![in_brief(view)],
        ..Section::default()
    }
}
