//! Where a rig's frames come from: a generator in this process, or on another node.

use std::{sync::atomic::AtomicBool, time::Duration};

use penstock_ports::DeviceSpec;
use penstock_stateful::Outcome;
use penstock_traffic::{Flood, FloodReport, Generator, Report, Trial};

use crate::workloads::Loaded;

/// Is shown a frame that arrived, with its port.
pub(crate) type Sampler<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// A [`Generator`] with one workload's traffic. An error is never loss.
pub(crate) trait Source: Send {
    /// The device string of the first.
    fn port_without_link(&mut self) -> Result<Option<String>, String>;

    /// The most frames that the rings of its links hold, once those are up.
    fn in_flight(&self) -> u64;

    fn flood(&mut self, duration: Duration, sample: Sampler) -> Result<FloodReport, String>;

    fn paced(&mut self, trial: Trial) -> Result<Report, String>;

    /// One transaction on each session.
    fn transact(&mut self, tps: f64, drain: Duration) -> Result<Outcome, String>;

    fn settle(&mut self, quiet: Duration, patience: Duration) -> Result<bool, String>;

    /// Only the lab's own veth pairs have frames to write off.
    fn write_off_missing(&mut self, _patience: Duration) -> bool {
        false
    }
}

pub(crate) struct Local<'a> {
    generator: Generator,
    ports: Vec<DeviceSpec>,
    flood: Flood<'a>,
    loaded: &'a Loaded,
    stop: &'a AtomicBool,
}

impl<'a> Local<'a> {
    pub fn new(
        generator: Generator,
        ports: Vec<DeviceSpec>,
        loaded: &'a Loaded,
        stop: &'a AtomicBool,
    ) -> Self {
        Self { generator, ports, flood: Flood::new(&loaded.frames), loaded, stop }
    }
}

impl Source for Local<'_> {
    fn port_without_link(&mut self) -> Result<Option<String>, String> {
        Ok(self.generator.port_without_link().map(|port| self.ports[port].to_string()))
    }

    fn in_flight(&self) -> u64 {
        self.generator.in_flight()
    }

    fn flood(&mut self, duration: Duration, sample: Sampler) -> Result<FloodReport, String> {
        self.flood.run(&mut self.generator, duration, self.stop, sample).map_err(|error| error.to_string())
    }

    fn paced(&mut self, trial: Trial) -> Result<Report, String> {
        self.generator.paced(&self.loaded.case.traffic, trial, self.stop).map_err(|error| error.to_string())
    }

    fn transact(&mut self, tps: f64, drain: Duration) -> Result<Outcome, String> {
        let scenario = self.loaded.scenario.ok_or("the workload has no transactions")?;
        let trial = penstock_stateful::Trial { drain, ..penstock_stateful::Trial::once(tps) };
        scenario.run(&mut self.generator, trial, self.stop).map_err(|error| error.to_string())
    }

    fn settle(&mut self, quiet: Duration, patience: Duration) -> Result<bool, String> {
        Ok(self.generator.settle(quiet, patience))
    }

    fn write_off_missing(&mut self, patience: Duration) -> bool {
        self.generator.write_off_missing(patience)
    }
}
