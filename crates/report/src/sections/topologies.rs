//! Rates through two devices, or on other machines.

use penstock_results::{Cell, Row};

use super::{Section, line, side_by_side, table_by_device, throughput::MPPS};
use crate::{chart::Bars, estimate::Estimate, table::Table, view::View};

fn rows<'a>(view: &View<'a>) -> impl Iterator<Item = &'a Row> + use<'a> {
    view.rates().filter(|row| row.cell.topology.is_some() && row.service_rate.is_none())
}

fn table(view: &View) -> Table {
    let headings = [MPPS, "Gbit/s", "Over two-node", "Devices' CPUs", "Limited by"];
    let mut table = table_by_device("Rates", &headings).chief();
    let list = |cpus: &[usize]| Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
    for row in rows(view) {
        let alone = view.find(&Cell { topology: None, ..row.cell.clone() }, &row.method);
        let ratio = alone.and_then(Estimate::mpps).and_then(|alone| Estimate::mpps(row)?.over(alone));
        let cpus = row.cpus.as_ref().map(|cpus| match &cpus.others[..] {
            [] => list(&cpus.workers),
            others => format!("{} and {}", list(&cpus.workers), list(others)),
        });
        let figures = [
            Estimate::mpps(row).map(Estimate::text),
            Estimate::gbps(row).map(Estimate::text),
            ratio.map(Estimate::multiple),
            cpus,
            row.limited_by.map(|limit| limit.to_string()),
        ];
        table.rows.push(line(view, row, figures.map(Option::unwrap_or_default)));
    }
    table
}

pub fn section(view: &View) -> Section {
    Section {
        title: "Topologies",
        guide: "With two devices, each frame passes both, and tunnels run between them. Rates are of the frames \
                that the generator sends and receives, so a tunnel's headers do not count.",
        charts: side_by_side(view, rows(view), Bars::Of(MPPS), Estimate::mpps),
        tables: vec![table(view)],
        ..Section::default()
    }
}
