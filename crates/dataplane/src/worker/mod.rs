//! A thread's loop: receive a batch, take it through the graph, send it.

mod idle;
mod ports;
mod recordings;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

pub use idle::Alarm;
use penstock_runtime::{BATCH, Batch, Clock, Context, Time, cycles};
pub use ports::{Handoff, Ports, Queue};
use recordings::{Recordings, Turn};

use crate::{Error, Idle, graph::Graph};

/// How often buffered output is written out, and links are looked at.
const UPKEEP: Duration = Duration::from_millis(100);

pub struct Worker {
    context: Context,
    graph: Graph,
    ports: Ports,
    batch: Batch,
    next_upkeep: Time,
}

impl Worker {
    pub fn new(context: Context, graph: Graph, ports: Ports) -> Self {
        Self { context, graph, ports, batch: Batch::with_capacity(BATCH), next_upkeep: Time::default() }
    }

    /// Runs by the machine's clock until `stop`. Recordings go as fast as the outputs take them.
    pub fn run_live(&mut self, idle: Idle, alarm: &Alarm, stop: &AtomicBool) -> Result<(), Error> {
        let clock = Clock::system();
        let (mut recordings, live) = Recordings::among(&mut self.ports)?;
        let mut last_work = clock.now();
        while !stop.load(Relaxed) {
            let mut since = cycles();
            self.context.now = clock.at(since);
            let mut has_worked = self.ports.send_waiting(&mut self.context, &mut since);
            if self.graph.fire_timer(&mut self.context, &mut self.ports) | self.keep_up()? {
                since = cycles();
            }
            for &queue in &live {
                has_worked |= self.poll(queue, BATCH, &mut since);
            }
            if let Some((queue, _)) = recordings.turn(&mut self.ports)?.earliest {
                self.ports.replaying = Some(queue);
                has_worked |= self.poll(queue, 1, &mut since);
                self.ports.replaying = None;
            }
            self.graph.reader.quiet_point();

            if has_worked {
                last_work = self.context.now;
            } else if idle == Idle::Sleep && !self.graph.has_timer_due(self.context.now) {
                self.graph.reader.rest(|| alarm.doze(&mut self.ports, self.context.now.since(last_work)));
            } else {
                std::hint::spin_loop();
            }
        }
        Ok(())
    }

    /// Runs by the recordings' clock until they end. One packet at a time keeps each output in the
    /// order of the inputs, with their timestamps.
    pub fn run_files(&mut self, stop: &AtomicBool) -> Result<(), Error> {
        let (mut recordings, _) = Recordings::among(&mut self.ports)?;
        while !stop.load(Relaxed) {
            let (queue, time) = match recordings.turn(&mut self.ports)? {
                Turn { waiting: Some(queue), .. } => {
                    self.ports.flush()?;
                    idle::await_queue(&mut self.ports.queues[queue]);
                    continue;
                }
                Turn { earliest: Some(next), .. } => next,
                _ => break,
            };
            self.context.now = time;
            while self.graph.fire_timer(&mut self.context, &mut self.ports) {}
            self.keep_up()?;
            self.poll(queue, 1, &mut cycles());
            self.graph.reader.quiet_point();
        }
        Ok(())
    }

    /// Gives back what it holds, once no worker runs any more.
    pub fn finish(mut self) -> Result<(), Error> {
        self.ports.close(&mut self.context)
    }

    #[inline(always)]
    fn poll(&mut self, queue: usize, limit: usize, since: &mut u64) -> bool {
        let Self { context, graph, ports, batch, .. } = self;
        let Some(port) = ports.receive(queue, context, batch, limit, since) else { return false };
        graph.forward(port, batch, context, ports, since);
        true
    }

    #[inline(always)]
    fn keep_up(&mut self) -> Result<bool, Error> {
        let is_due = self.context.now >= self.next_upkeep;
        if is_due {
            self.next_upkeep = self.context.now + UPKEEP;
            self.ports.flush()?;
        }
        Ok(is_due)
    }
}

/// Stops every worker when one ends, however it ends.
pub struct StopAll(pub Arc<AtomicBool>);

impl Drop for StopAll {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
