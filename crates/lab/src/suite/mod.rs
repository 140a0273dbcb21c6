//! Suites: what to measure, on which devices, by which methods.

mod built_in;
mod check;
mod described;
mod field;
mod goals;
mod method;
mod read;
mod settings;
mod test;
mod topology;
mod values;
mod write;

use std::{collections::BTreeMap, time::Duration};

pub use described::Described;
pub use method::Method;
pub use penstock_control::config::Mistake;
pub use settings::{MethodSettings, Reconfiguration};
pub(crate) use test::PORTS;
pub use test::Test;
pub use topology::{Node, THREE_NODE, TWO_NODE, Topology};
pub(crate) use values::quoted;

/// The names that a suite may use without describing them.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Known<'a> {
    pub workloads: &'a [&'a str],
    pub devices: &'a [&'a str],
}

/// Some tests, and the settings that they share.
#[derive(Clone, Debug, PartialEq)]
pub struct Suite {
    /// What its runs are listed under.
    pub name: String,
    /// In the order to run.
    pub tests: Vec<Test>,
    /// The settings of every method, whether or not a test uses it.
    pub methods: MethodSettings,
    /// Data planes beyond the known ones, by name.
    pub devices: BTreeMap<String, Described>,
    /// Beyond the two that are built in, by name.
    pub topologies: BTreeMap<String, Topology>,
    /// The longest wait for a trial's last frames.
    pub drain: Duration,
    /// The rest between trials.
    pub pause: Duration,
    /// Whether busy threads may share cores. The generator and a lone worker always may.
    pub oversubscribe: bool,
}

impl Suite {
    /// A suite of `tests` with every setting at its default.
    pub fn new(name: &str, tests: Vec<Test>) -> Self {
        let (methods, devices, topologies) = Default::default();
        let (drain, pause) = (Duration::from_millis(100), Duration::ZERO);
        Self { name: name.into(), tests, methods, devices, topologies, drain, pause, oversubscribe: false }
    }
}

/// A mistake whose line is not known.
struct Flaw {
    /// The key at fault, within whatever was checked.
    key: &'static str,
    message: String,
    hint: String,
}

impl Flaw {
    fn new(key: &'static str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { key, message: message.into(), hint: hint.into() }
    }
}
