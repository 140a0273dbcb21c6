//! What must hold between the parts of a suite.

use penstock_ports::suggest;
use penstock_traffic::Trial;

use super::{Flaw, Known, Method, Suite, THREE_NODE, TWO_NODE, Test};

const MOST_CELLS: usize = 10_000;

impl Suite {
    /// Refuses a suite that cannot run. Reading does this, but a caller may have changed fields since.
    pub fn check(&self) -> Result<(), String> {
        let check = || {
            self.check_top()?;
            Method::ALL.into_iter().try_for_each(|method| self.methods.check(method))?;
            self.devices.iter().try_for_each(|(name, device)| device.check(name))?;
            let mut cells = 0;
            self.tests.iter().try_for_each(|test| self.check_test(test, &mut cells))
        };
        check().map_err(Flaw::into_line)
    }

    /// Refuses a workload or device that is neither known nor described. Reading does this too.
    pub fn check_names(&self, known: &Known) -> Result<(), String> {
        self.tests.iter().try_for_each(|test| self.check_names_in(test, known)).map_err(Flaw::into_line)
    }

    pub(super) fn check_top(&self) -> Result<(), Flaw> {
        if self.name.trim().is_empty() || self.name.contains(char::is_control) {
            Err(Flaw::new("name", format!("`{}` cannot name a suite", self.name), "write name = \"mine\""))
        } else if self.tests.is_empty() {
            Err(Flaw::new("tests", "the suite has no tests", "add workloads = [\"ip4\"] under [[tests]]"))
        } else if self.drain.max(self.pause) > Trial::LONGEST {
            Err(Flaw::new("", "the drain or the pause is too long", "use at most 365 days"))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_names_in(&self, test: &Test, known: &Known) -> Result<(), Flaw> {
        let devices =
            Vec::from_iter(known.devices.iter().copied().chain(self.devices.keys().map(String::as_str)));
        let topologies = [TWO_NODE, THREE_NODE].into_iter().chain(self.topologies.keys().map(String::as_str));
        for (key, kind, names, known) in [
            ("workloads", "workload", &test.workloads, known.workloads),
            ("devices", "device", &test.devices, &devices),
            ("topologies", "topology", &test.topologies, &Vec::from_iter(topologies)),
        ] {
            if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
                return Err(Flaw::new(key, format!("unknown {kind} `{name}`"), suggest(name, known)));
            }
        }
        Ok(())
    }

    /// `cells` counts those of the tests so far.
    pub(super) fn check_test(&self, test: &Test, cells: &mut usize) -> Result<(), Flaw> {
        *cells = cells.saturating_add(test.cells());
        if *cells > MOST_CELLS {
            let hint = format!("a suite may have {MOST_CELLS}; shorten some lists, or split it");
            return Err(Flaw::new("", format!("the lists multiply to {cells} cells"), hint));
        }
        test.check()?;
        let needed = test.ports.iter().max().map_or(0, |&ports| ports as usize);
        for name in &test.devices {
            let count = self.devices.get(name).map_or(0, |device| device.ports.len());
            if (1..needed).contains(&count) {
                let message = format!("the test needs {needed} ports, and device `{name}` lists {count}");
                return Err(Flaw::new("ports", message, "ask for fewer, or list more"));
            }
        }
        let mut nodes =
            test.topologies.iter().filter_map(|name| self.topologies.get(name)).flat_map(|it| it.nodes());
        if let Some((name, node)) = nodes.find(|(_, node)| node.ports.len() < needed) {
            let message = format!("the test needs {needed} ports, and {name} lists {}", node.ports.len());
            return Err(Flaw::new("ports", message, "ask for fewer, or list more"));
        }
        if let Some(at) = test.methods.iter().position(|&method| method == Method::Reconfigure)
            && !test.methods[..at].iter().any(|&method| self.methods.finds_lossless(method))
        {
            let hint = "list mlr or binary before it, with a loss ratio of 0";
            return Err(Flaw::new("methods", "`reconfigure` has no lossless load to hold", hint));
        }
        if !test.methods.contains(&Method::Latency) || self.methods.latency_of(&test.methods).is_some() {
            return Ok(());
        }
        let (of, earlier) = (&self.methods.latency_of, self.methods.before_latency(&test.methods));
        Err(if earlier.is_empty() {
            let hint = "list mrr, mlr, binary or plr before it";
            Flaw::new("methods", "`latency` has no throughput to take its percentages of", hint)
        } else {
            let hint = format!("list that method before it, or set `of` to one of {}", earlier.join(", "));
            Flaw::new("methods", format!("`latency` is of `{of}`, which no method before it yields"), hint)
        })
    }
}

impl Flaw {
    fn into_line(self) -> String {
        penstock_results::printable(&format!("{}; {}", self.message, self.hint))
    }
}
