//! Events that the kernel counts together, and what their counts come to after multiplexing.

use std::{io, path::Path, time::Duration};

use perf_event::{Builder, Counter, ReadFormat, events::Software};

use super::pmu::Event;
use crate::files;

#[derive(Clone, Copy)]
pub struct Target {
    /// Without one, whatever runs on `cpu`.
    pub thread: Option<i32>,
    pub cpu: Option<usize>,
    pub user_only: bool,
}

/// Totals over all the time that a group was started.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub counts: Vec<u64>,
    /// For a thread, this passes only while it is on a CPU.
    pub enabled: Duration,
    /// The part of that in which the group had the counters.
    pub running: Duration,
}

pub struct Group {
    leader: Counter,
    _members: Vec<Counter>,
    /// As of the last stop. `None` once a system call has failed, since time may have been missed.
    pub reading: Option<Reading>,
}

impl Group {
    /// The first event leads.
    pub fn open(events: &[Event], target: Target) -> io::Result<Self> {
        let (&first, others) = events.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        let mut leader = builder(first, target).read_format(times | ReadFormat::GROUP).build()?;
        // Members that are enabled follow their leader, so one call starts them all at once.
        let join = |&event| builder(event, target).enabled(true).build_with_group(&mut leader);
        let members = others.iter().map(join).collect::<io::Result<_>>()?;
        Ok(Self { leader, _members: members, reading: Some(Reading::default()) })
    }

    pub fn start(&mut self) {
        if self.leader.enable().is_err() {
            self.reading = None;
        }
    }

    pub fn stop(&mut self) {
        let read = self.leader.disable().and_then(|()| self.leader.read_group());
        self.reading = read.ok().filter(|_| self.reading.is_some()).map(|data| Reading {
            counts: data.iter().map(|entry| entry.value()).collect(),
            enabled: data.time_enabled().unwrap_or_default(),
            running: data.time_running().unwrap_or_default(),
        });
    }
}

fn builder(event: Event, target: Target) -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    let attributes = builder.attrs_mut();
    attributes.type_ = event.kind;
    attributes.config = event.config[0];
    attributes.config1 = event.config[1];
    attributes.config2 = event.config[2];
    builder.exclude_kernel(target.user_only).exclude_hv(target.user_only);
    match target.thread {
        Some(thread) => builder.observe_pid(thread),
        None => builder.any_pid(),
    };
    if let Some(cpu) = target.cpu {
        builder.one_cpu(cpu);
    }
    builder
}

/// The sum over threads of each event's count, scaled up for the time that it was not counted.
/// `None` if the group missed threads that had over 1% of the time: one that hardly ever wakes
/// may well miss its turn.
pub fn scaled_sum(readings: &[&Reading]) -> Option<Vec<f64>> {
    let (counted, missed): (Vec<&Reading>, Vec<&Reading>) =
        readings.iter().partition(|reading| !reading.running.is_zero());
    let time = |readings: &[&Reading]| readings.iter().map(|reading| reading.enabled).sum::<Duration>();
    let mut sums = vec![0.0; counted.first()?.counts.len()];
    for reading in &counted {
        let scale = reading.enabled.div_duration_f64(reading.running);
        sums.iter_mut().zip(&reading.counts).for_each(|(sum, &count)| *sum += count as f64 * scale);
    }
    (time(&missed) <= time(readings) / 100).then_some(sums)
}

/// Why a group could not be opened. `needed` is the highest `perf_event_paranoid` that allows it.
pub fn refusal(root: &Path, error: &io::Error, needed: i32) -> String {
    if error.kind() != io::ErrorKind::PermissionDenied {
        return format!("the kernel cannot open the counters: {error}");
    }
    match files::value::<i32>(root.join("proc/sys/kernel/perf_event_paranoid")) {
        Some(level) if level > needed => format!(
            "kernel.perf_event_paranoid is {level}: set it to {needed} with sysctl, or run with CAP_PERFMON"
        ),
        _ => "perf_event_open is not permitted: run with CAP_PERFMON, and in a container allow that call"
            .into(),
    }
}
