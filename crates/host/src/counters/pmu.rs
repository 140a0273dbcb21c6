//! Performance monitoring units, as sysfs describes them.

use std::path::{Path, PathBuf};

use crate::{CpuList, files};

/// What `perf_event_open` takes to identify an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub kind: u32,
    pub config: [u64; 3],
}

pub struct Pmu {
    pub name: String,
    pub kind: u32,
    folder: PathBuf,
}

impl Pmu {
    pub fn all(root: &Path) -> Vec<Self> {
        let pmu = |(name, folder): (String, PathBuf)| {
            Some(Self { name, kind: files::value(folder.join("type"))?, folder })
        };
        files::entries(root.join("sys/bus/event_source/devices")).into_iter().filter_map(pmu).collect()
    }

    /// The CPUs that it serves, if the machine may have cores of several kinds.
    pub fn cores(&self) -> Option<CpuList> {
        files::value(self.folder.join("cpus"))
    }

    /// The CPUs through which a unit outside the cores is read: one for each instance.
    pub fn readers(&self) -> Option<CpuList> {
        files::value(self.folder.join("cpumask"))
    }

    /// The terms of an event that the kernel names, such as `event=0x3c,umask=0x1`.
    pub fn terms(&self, name: &str) -> Option<String> {
        files::text(self.folder.join("events").join(name))
    }

    pub fn named(&self, name: &str) -> Option<Event> {
        self.encode(&self.terms(name)?)
    }

    /// What one count of a named event stands for, in its unit.
    pub fn scale(&self, name: &str) -> Option<f64> {
        self.terms(&format!("{name}.scale"))?.parse().ok()
    }

    /// The bytes that one count of a named event stands for.
    pub fn bytes(&self, name: &str) -> Option<f64> {
        let unit = match self.terms(&format!("{name}.unit"))?.as_str() {
            "MiB" => 1_048_576.0,
            "Bytes" => 1.0,
            _ => return None,
        };
        Some(unit * self.scale(name)?)
    }

    /// Fails on a term that the unit lacks or a value that does not fit, which would count
    /// something else.
    pub fn encode(&self, terms: &str) -> Option<Event> {
        let mut config = [0; 3];
        for term in terms.split(',') {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            let mut value = match value.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok()?,
                None => value.parse().ok()?,
            };
            let (word, bits) = self.format(name)?;
            for bit in bits.iter() {
                config[word] |= (value & 1).checked_shl(bit as u32)?;
                value >>= 1;
            }
            if value != 0 {
                return None;
            }
        }
        Some(Event { kind: self.kind, config })
    }

    /// Where a term goes. Its bits are written like a list of CPUs: `config:0-7,32-35`.
    fn format(&self, term: &str) -> Option<(usize, CpuList)> {
        let format = files::text(self.folder.join("format").join(term))?;
        let (word, bits) = format.split_once(':')?;
        Some((["config", "config1", "config2"].iter().position(|&name| name == word)?, bits.parse().ok()?))
    }
}
