use std::ops::RangeInclusive;

use penstock_control::config::{Mistake, Value};
use penstock_results::Condition;
use penstock_traffic::{Family, LineRate, SizeSpec};

use super::{
    Flaw, Method, THREE_NODE, TWO_NODE,
    values::{self, quoted, size_name},
};
use crate::{Cabling, SOCKETS, WORKLOADS, workloads::Genre};

pub(super) const KEYS: &[&str] = &[
    "workloads",
    "devices",
    "cabling",
    "sizes",
    "scales",
    "ports",
    "workers",
    "smt",
    "frequencies",
    "conditions",
    "containers",
    "instances",
    "topologies",
    "services",
    "functions",
    "methods",
    "line_rate",
];
pub(crate) const PORTS: RangeInclusive<u32> = 2..=16;
pub(super) const FREQUENCIES_MHZ: RangeInclusive<u32> = 100..=10_000;
const WORKERS: RangeInclusive<u32> = 1..=64;
pub(super) const INSTANCES: RangeInclusive<u32> = 1..=16;
/// The rows of a matrix of density, and its columns.
const MATRIX: RangeInclusive<u32> = 1..=16;
const SCALES: RangeInclusive<u32> = 1..=u32::MAX;

/// A cross product. Each of its cells is measured by each method in turn.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Test {
    pub workloads: Vec<String>,
    /// Measured side by side.
    pub devices: Vec<String>,
    /// Empty for the first that suits all the devices.
    pub cabling: Vec<Cabling>,
    /// Empty for the workload's least. Each suits IPv4, but may be too small for IPv6.
    pub sizes: Vec<SizeSpec>,
    /// Table entries. Empty for the workload's default.
    pub scales: Vec<u32>,
    pub ports: Vec<u32>,
    pub workers: Vec<u32>,
    pub smt: Vec<bool>,
    /// Empty to leave the cores as they are.
    pub frequencies_mhz: Vec<u32>,
    /// They take turns, as devices do. Empty unless the test is a study of isolation.
    pub conditions: Vec<Condition>,
    pub containers: Vec<bool>,
    /// Copies of each device that run at once.
    pub instances: Vec<u32>,
    pub topologies: Vec<String>,
    /// For the workloads of density: chains or pipelines, and the functions in each.
    pub services: Vec<u32>,
    pub functions: Vec<u32>,
    pub methods: Vec<Method>,
    /// Of each port.
    pub line_rate: Option<LineRate>,
}

/// Every default. It still needs a workload.
impl Default for Test {
    fn default() -> Self {
        Self {
            workloads: Vec::new(),
            devices: vec!["penstock".into()],
            cabling: Vec::new(),
            sizes: Vec::new(),
            scales: Vec::new(),
            ports: vec![2],
            workers: vec![1],
            smt: vec![false],
            frequencies_mhz: Vec::new(),
            conditions: Vec::new(),
            containers: vec![false],
            instances: vec![1],
            topologies: vec![TWO_NODE.into()],
            services: vec![1],
            functions: vec![1],
            methods: vec![Method::Mrr],
            line_rate: None,
        }
    }
}

impl Test {
    /// Takes in `value`, if its key is one of [`KEYS`].
    pub(super) fn set(&mut self, value: Value) -> Result<(), Mistake> {
        fn each<'a, T>(
            value: Value<'a>,
            read: impl Fn(Value<'a>) -> Result<T, Mistake>,
        ) -> Result<Vec<T>, Mistake> {
            value.one_or_more().into_iter().map(read).collect()
        }
        match value.key {
            "workloads" => self.workloads = each(value, |item| item.text("ip4").map(Into::into))?,
            "devices" => self.devices = each(value, |item| item.text("penstock").map(Into::into))?,
            "cabling" => self.cabling = each(value, values::cabling)?,
            "sizes" => self.sizes = each(value, values::size)?,
            "scales" => self.scales = each(value, |item| item.number(SCALES))?,
            "ports" => self.ports = each(value, |item| item.number(PORTS))?,
            "workers" => self.workers = each(value, |item| item.number(WORKERS))?,
            "smt" => self.smt = each(value, Value::boolean)?,
            "frequencies" => self.frequencies_mhz = each(value, values::frequency)?,
            "conditions" => self.conditions = each(value, values::condition)?,
            "containers" => self.containers = each(value, Value::boolean)?,
            "instances" => self.instances = each(value, |item| item.number(INSTANCES))?,
            "topologies" => self.topologies = each(value, |item| item.text(THREE_NODE).map(Into::into))?,
            "services" => self.services = each(value, |item| item.number(MATRIX))?,
            "functions" => self.functions = each(value, |item| item.number(MATRIX))?,
            "methods" => self.methods = each(value, values::method)?,
            "line_rate" => self.line_rate = Some(values::line_rate(value)?),
            _ => {}
        }
        Ok(())
    }

    /// Each list under its key, with its items as TOML.
    pub(super) fn lists(&self) -> [(&'static str, Vec<String>); 16] {
        fn plain(items: &[impl ToString]) -> Vec<String> {
            items.iter().map(ToString::to_string).collect()
        }
        let size = |name: String| if name.parse::<u32>().is_ok() { name } else { quoted(name) };
        [
            ("workloads", self.workloads.iter().map(quoted).collect()),
            ("devices", self.devices.iter().map(quoted).collect()),
            ("cabling", self.cabling.iter().map(quoted).collect()),
            ("sizes", self.sizes.iter().filter_map(size_name).map(size).collect()),
            ("scales", plain(&self.scales)),
            ("ports", plain(&self.ports)),
            ("workers", plain(&self.workers)),
            ("smt", plain(&self.smt)),
            ("frequencies", self.frequencies_mhz.iter().map(|mhz| quoted(format!("{mhz}MHz"))).collect()),
            ("conditions", self.conditions.iter().map(quoted).collect()),
            ("containers", plain(&self.containers)),
            ("instances", plain(&self.instances)),
            ("topologies", self.topologies.iter().map(quoted).collect()),
            ("services", plain(&self.services)),
            ("functions", plain(&self.functions)),
            ("methods", self.methods.iter().map(quoted).collect()),
        ]
    }

    pub(super) fn cells(&self) -> usize {
        let lists = self.lists().into_iter().filter(|(key, _)| *key != "methods");
        lists.fold(1, |cells, (_, items)| cells.saturating_mul(items.len().max(1)))
    }

    /// Refuses what only a study of isolation has, in a test that is none.
    fn check_study(&self) -> Result<(), Flaw> {
        let sockets = self.workloads.iter().find(|name| SOCKETS.iter().any(|(known, _)| known == name));
        let (key, name) = match sockets {
            _ if !self.conditions.is_empty() => return Ok(()),
            Some(name) => ("workloads", name.as_str()),
            None if self.containers != [false] => ("containers", "containers"),
            None if self.instances != [1] => ("instances", "instances"),
            None => return Ok(()),
        };
        let hint = "use the suite `isolation`, or list some `conditions`";
        Err(Flaw::new(key, format!("`{name}` belongs to a study of isolation"), hint))
    }

    /// Refuses a matrix with nothing to fill it, and a study of isolation of more than one plain device.
    fn check_networks(&self) -> Result<(), Flaw> {
        let chosen =
            || WORKLOADS.iter().filter(|known| self.workloads.iter().any(|name| name == known.name()));
        let matrix = [("services", &self.services), ("functions", &self.functions)];
        if let Some((key, _)) = matrix.into_iter().find(|(_, counts)| **counts != [1])
            && !chosen().any(|workload| matches!(workload.genre(), Genre::Services(_)))
        {
            let hint = "use the suite `density`, or the workload chain, pipeline or vm-chain";
            return Err(Flaw::new(key, format!("`{key}` belongs to a study of density"), hint));
        }
        let is_plain = self.topologies == [TWO_NODE]
            && chosen().all(|workload| workload.genre() == Genre::Frames)
            && !self.methods.contains(&Method::Reconfigure);
        if is_plain || self.conditions.is_empty() {
            return Ok(());
        }
        let message =
            "a study of isolation has no topologies, services, transactions, hosts or `reconfigure`";
        Err(Flaw::new("conditions", message, "give those a test without `conditions`"))
    }

    /// Checks what does not depend on the rest of the suite.
    pub(super) fn check(&self) -> Result<(), Flaw> {
        for (key, items) in self.lists() {
            if items.is_empty()
                && !matches!(key, "cabling" | "sizes" | "scales" | "frequencies" | "conditions")
            {
                let hint = if key == "workloads" { "add workloads = [\"ip4\"]" } else { "list at least one" };
                return Err(Flaw::new(key, format!("a test has no `{key}`"), hint));
            } else if let Some(item) = values::repeated(&items) {
                return Err(Flaw::new(
                    key,
                    format!("`{key}` has `{}` twice", item.trim_matches('"')),
                    "keep one",
                ));
            }
        }
        for (key, numbers, range) in [
            ("scales", &self.scales, SCALES),
            ("ports", &self.ports, PORTS),
            ("workers", &self.workers, WORKERS),
            ("instances", &self.instances, INSTANCES),
            ("services", &self.services, MATRIX),
            ("functions", &self.functions, MATRIX),
            ("frequencies", &self.frequencies_mhz, FREQUENCIES_MHZ),
        ] {
            if let Some(number) = numbers.iter().find(|number| !range.contains(number)) {
                let hint = format!("use a whole number from {} to {}", range.start(), range.end());
                return Err(Flaw::new(key, format!("`{key}` cannot be {number}"), hint));
            }
        }
        if let Some(odd) = self.ports.iter().find(|&ports| ports % 2 == 1) {
            let hint = "ports send to each other in pairs, so use an even number";
            return Err(Flaw::new("ports", format!("`ports` cannot be {odd}"), hint));
        }
        self.check_study()?;
        self.check_networks()?;
        self.sizes.iter().try_for_each(|size| {
            let unnamed = || Flaw::new("sizes", "a size is not given", "leave `sizes` out for the least");
            let name = size_name(size).ok_or_else(unnamed)?;
            let refuse = |hint: String| Flaw::new("sizes", format!("`sizes` cannot be `{name}`"), hint);
            size.resolve(Family::Ipv4).map(drop).map_err(|error| refuse(error.to_string()))
        })
    }
}
