//! The whole machine's traffic to memory, to PCIe devices and between sockets.

use std::{io, path::Path};

use super::{
    Bandwidth,
    group::{Group, Target, refusal},
    pmu::{Event, Pmu},
    processor::Processor,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    Memory,
    Pcie,
    InterSocket,
}

/// What Intel's memory controllers call their reads and writes. None has two names for one.
const TRANSFERS: [&str; 10] = [
    "cas_count_read",
    "cas_count_write",
    "cas_count_read_sch0",
    "cas_count_write_sch0",
    "cas_count_read_sch1",
    "cas_count_write_sch1",
    "data_reads",
    "data_writes",
    "data_read",
    "data_write",
];

/// An event, and the bytes that one count stands for.
type Gauge = (Event, f64);

/// What `pmu` measures of `link`, which may be nothing. `None` if it should, but cannot be told to.
pub(super) fn gauges(pmu: &Pmu, processor: Processor, link: Link) -> Option<Vec<Gauge>> {
    let family = pmu.name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_');
    let raw = |terms: &str, bytes| Some((pmu.encode(terms)?, bytes));
    match (link, family, processor) {
        (Link::Memory, "uncore_imc" | "uncore_imc_free_running", _) => {
            let offered = TRANSFERS.iter().filter(|name| pmu.terms(name).is_some());
            offered.map(|name| Some((pmu.named(name)?, pmu.bytes(name)?))).collect()
        }
        // umc_cas_cmd.all: each moves a cache line.
        (Link::Memory, "amd_umc", Processor::Zen4 | Processor::Zen5) => Some(vec![raw("event=0x0a", 64.0)?]),
        // UNC_IIO_DATA_REQ_OF_CPU.MEM_READ and .MEM_WRITE, over all the ports of a stack.
        (Link::Pcie, "uncore_iio", Processor::SkylakeXeon | Processor::LaterXeon) => {
            let ports = if processor == Processor::SkylakeXeon { 0x0f } else { 0xff };
            let words = |mask| raw(&format!("event=0x83,umask={mask},ch_mask={ports},fc_mask=7"), 4.0);
            [4, 1].into_iter().map(words).collect()
        }
        // UNC_UPI_TxL_FLITS.ALL_DATA: nine flits carry a cache line.
        (Link::InterSocket, "uncore_upi", Processor::SkylakeXeon | Processor::LaterXeon) => {
            Some(vec![raw("event=0x02,umask=0x0f", 64.0 / 9.0)?])
        }
        _ => Some(Vec::new()),
    }
}

/// Counts the machine's traffic between each `start` and `stop`.
pub struct UncoreCounters {
    meters: Vec<Meter>,
}

struct Meter {
    link: Link,
    group: Group,
    bytes_per_count: f64,
}

impl Meter {
    /// All of a link's meters or none, since a part would pass for the whole.
    fn open_all(pmus: &[Pmu], processor: Processor, link: Link) -> io::Result<Vec<Self>> {
        let mut meters = Vec::new();
        for pmu in pmus {
            let unknown = || io::Error::other(format!("sysfs describes {} in an unknown way", pmu.name));
            for (event, bytes_per_count) in gauges(pmu, processor, link).ok_or_else(unknown)? {
                for cpu in pmu.readers().ok_or_else(unknown)?.iter() {
                    let group =
                        Group::open(&[event], Target { thread: None, cpu: Some(cpu), user_only: false })?;
                    meters.push(Self { link, group, bytes_per_count });
                }
            }
        }
        Ok(meters)
    }

    fn rate(&self) -> Option<f64> {
        let reading = self.group.reading.as_ref().filter(|reading| !reading.running.is_zero())?;
        Some(*reading.counts.first()? as f64 * self.bytes_per_count / reading.running.as_secs_f64())
    }
}

impl UncoreCounters {
    /// Prepares to count. The error says why nothing can be counted.
    pub fn attach() -> Result<Self, String> {
        Self::attach_under(Path::new("/"))
    }

    pub(super) fn attach_under(root: &Path) -> Result<Self, String> {
        let (pmus, processor) = (Pmu::all(root), Processor::under(root));
        let mut meters = Vec::new();
        let mut why = "the kernel offers no counters of memory, PCIe or inter-socket traffic".to_owned();
        for link in [Link::Memory, Link::Pcie, Link::InterSocket] {
            match Meter::open_all(&pmus, processor, link) {
                Ok(opened) => meters.extend(opened),
                Err(error) => why = format!("bandwidth is not counted: {}", refusal(root, &error, 0)),
            }
        }
        if meters.is_empty() { Err(why) } else { Ok(Self { meters }) }
    }

    /// Begins or resumes counting.
    pub fn start(&mut self) {
        self.meters.iter_mut().for_each(|meter| meter.group.start());
    }

    /// Pauses, and takes in what was counted.
    pub fn stop(&mut self) {
        self.meters.iter_mut().for_each(|meter| meter.group.stop());
    }

    /// The mean over all the time counted, up to the last `stop`.
    pub fn bandwidth(&self) -> Bandwidth {
        let total = |link| {
            let rates = self.meters.iter().filter(|meter| meter.link == link).map(Meter::rate);
            rates.reduce(|sum, rate| Some(sum? + rate?)).flatten()
        };
        Bandwidth {
            memory: total(Link::Memory),
            pcie: total(Link::Pcie),
            inter_socket: total(Link::InterSocket),
        }
    }
}
