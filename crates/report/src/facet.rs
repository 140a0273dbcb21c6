//! The ways in which rows differ, and the words for them.

use penstock_results::Row;

use crate::number::{counted, fixed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facet {
    Workload,
    Scale,
    Size,
    Ports,
    Workers,
    Smt,
    Frequency,
    LineRate,
    Cabling,
    Container,
    Instances,
    Topology,
    Services,
    Functions,
    Condition,
    Device,
    Method,
}

use Facet::*;

impl Facet {
    /// Those that are said once if a whole run shares them.
    pub const SETTINGS: [Self; 10] =
        [Size, Ports, Workers, Smt, Frequency, LineRate, Cabling, Container, Instances, Topology];

    /// In the order that names give them.
    pub fn all_but(without: &[Self]) -> impl Iterator<Item = Self> {
        let all = [
            Workload, Scale, Size, Ports, Workers, Smt, Frequency, LineRate, Cabling, Container, Instances,
            Topology, Services, Functions, Condition, Device, Method,
        ];
        all.into_iter().filter(|facet| !without.contains(facet))
    }

    /// `None` if the row has nothing to say of it.
    pub fn text(self, row: &Row) -> Option<String> {
        let cell = &row.cell;
        match self {
            Workload => Some(cell.workload.clone()),
            Scale => cell.scale.map(|scale| match cell.workload.rsplit_once('-') {
                Some((_, "goodput")) => counted(scale as usize, "stream"),
                Some(("http", _)) => counted(scale as usize, "connection"),
                Some((_, "cps" | "tput")) => counted(scale as usize, "session"),
                _ => format!("table of {}", fixed(scale.into(), 0)),
            }),
            Size => cell.size.as_ref().map(|size| match size.as_str() {
                "imix" => "IMIX".into(),
                _ if size.parse::<u32>().is_ok() => format!("{size} B"),
                _ => size.clone(),
            }),
            Ports => cell.size.is_some().then(|| counted(cell.ports as usize, "port")),
            Workers => Some(counted(cell.workers as usize, "worker")),
            Smt => cell.smt.then(|| "SMT".into()),
            Frequency => cell.frequency_mhz.map(|mhz| format!("{mhz} MHz")),
            // Unrounded, since rows are told apart by this text.
            LineRate => cell.line_rate_bps.map(|bps| format!("{} Gbit/s links", bps as f64 / 1e9)),
            Cabling => {
                cell.cabling.as_ref().map(|name| if name == "own" { "own ports" } else { name }.into())
            }
            Container => cell.container.map(|is_in_one| if is_in_one { "container" } else { "host" }.into()),
            Instances => cell.instances.map(|instances| counted(instances as usize, "instance")),
            Topology => cell.topology.clone(),
            Services => cell.services.map(|services| counted(services as usize, "service")),
            Functions => cell.functions.map(|functions| counted(functions as usize, "function")),
            Condition => cell.condition.map(|condition| condition.to_string()),
            Device => Some(cell.device.clone()),
            Method => (row.method != cell.workload).then(|| Self::method(&row.method)),
        }
    }

    /// A method's name in prose.
    pub fn method(method: &str) -> String {
        match method {
            "mrr" | "ndr" | "pdr" => method.to_uppercase(),
            "plr" => "soak".into(),
            "mlr" => "MLRsearch".into(),
            other => other.into(),
        }
    }

    pub fn join(row: &Row, facets: impl IntoIterator<Item = Self>) -> String {
        facets.into_iter().filter_map(|facet| facet.text(row)).collect::<Vec<_>>().join(", ")
    }

    /// The text, or nothing.
    pub fn of(self, row: &Row) -> String {
        self.text(row).unwrap_or_default()
    }
}
