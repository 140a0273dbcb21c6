//! penstock, with a plugin that counts each flow's packets and bytes.

#![forbid(unsafe_code)]

use std::{error::Error, process::ExitCode, time::Duration};

use penstock::{
    Flow,
    plugin::{Batch, Counter, Plugin, Point, Setup, Stage, Table, View, Worker},
    tables::FlowTable,
};

/// The `[plugins.flow-counter]` section.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(default)]
struct FlowCounter {
    /// For each worker. The packets of further flows are dropped.
    max_flows: usize,
    /// A flow that is silent for this long is forgotten.
    idle_seconds: u32,
}

impl Default for FlowCounter {
    fn default() -> Self {
        Self { max_flows: 65_536, idle_seconds: 60 }
    }
}

impl Plugin for FlowCounter {
    const NAME: &str = "flow-counter";
    type Config = Self;
    type Stage = Counting;

    fn new(config: Self, _: &Setup) -> Result<Self, Box<dyn Error>> {
        if !(1..=1 << 24).contains(&config.max_flows) || config.idle_seconds == 0 {
            return Err("`max_flows` must be from 1 to 16777216, and `idle_seconds` at least 1".into());
        }
        Ok(config)
    }

    fn points(&self) -> &[Point] {
        &[Point::PortInput]
    }

    fn stage(&self, worker: &mut Worker) -> Result<Counting, Box<dyn Error>> {
        let (flows, idle) = (FlowTable::new(self.max_flows)?, Duration::from_secs(self.idle_seconds.into()));
        Ok(Counting { flows, idle, new_flows: worker.counter("new-flows") })
    }
}

#[derive(Clone, Copy)]
struct Usage {
    packets: u64,
    bytes: u64,
    last_seen: Duration,
}

struct Counting {
    flows: FlowTable<Flow, Usage>,
    idle: Duration,
    new_flows: Counter,
}

impl Stage for Counting {
    fn process(&mut self, batch: &mut Batch) {
        let last_seen = batch.now();
        batch.for_each(|frame| {
            let (Some(flow), bytes) = (frame.flow(), frame.len() as u64) else { return };
            if let Some(usage) = self.flows.get_mut(&flow) {
                *usage = Usage { packets: usage.packets + 1, bytes: usage.bytes + bytes, last_seen };
            } else if self.flows.insert(flow, Usage { packets: 1, bytes, last_seen }).is_ok() {
                self.new_flows.add(1);
            } else {
                frame.discard("too-many-flows");
            }
        });
    }

    fn on_timer(&mut self, batch: &mut Batch) -> Option<Duration> {
        self.flows.retain(|_, usage| batch.now() < usage.last_seen + self.idle);
        Some(self.idle / 4)
    }

    fn explain(&self, frame: View) -> Option<String> {
        let flow = frame.flow()?;
        Some(format!("packet {} of {flow}", self.flows.get(&flow).map_or(0, |usage| usage.packets) + 1))
    }

    fn show(&self, table: &mut Table) {
        for (flow, usage) in self.flows.iter() {
            table.row().cell("flow", flow).cell("packets", usage.packets).cell("bytes", usage.bytes);
        }
    }

    fn take_over(&mut self, old: &mut Self) {
        if self.flows.capacity() == old.flows.capacity() {
            std::mem::swap(&mut self.flows, &mut old.flows);
        }
    }
}

fn main() -> ExitCode {
    penstock::Program::new().plugin::<FlowCounter>().run()
}
