//! penstock with a plugin at each point, which does to every frame what its section says.

#![forbid(unsafe_code)]

use std::{error::Error, process::ExitCode, time::Duration};

use penstock::plugin::{Batch, Counter, Plugin, Point, PortId, Setup, Stage, Table, View, Worker};
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Config {
    /// Put at the frame's end.
    append: Vec<u8>,
    write: Option<Write>,
    copy_to: Option<String>,
    send: Option<String>,
    /// `drop`, `consume`, `send_back`, or `hold` until it retires.
    then: String,
    /// Emits a frame there every second.
    beacon: Option<String>,
    /// The method that panics.
    panic_in: String,
}

#[derive(Clone, Deserialize)]
struct Write {
    at: usize,
    bytes: Vec<u8>,
    #[serde(default)]
    mend_checksum: bool,
}

#[derive(Clone)]
struct Probe<const KIND: usize> {
    config: Config,
    ports: [Option<PortId>; 3],
}

struct Probing {
    config: Config,
    ports: [Option<PortId>; 3],
    seen: Counter,
    seen_ports: Vec<String>,
    held: Vec<(PortId, Vec<u8>)>,
}

impl Config {
    fn enter(&self, method: &str) {
        assert!(self.panic_in != method, "as asked, in {method}");
    }
}

impl<const KIND: usize> Plugin for Probe<KIND> {
    const NAME: &str = ["in", "lookup", "out", "both"][KIND];
    type Config = Config;
    type Stage = Probing;

    fn new(config: Config, setup: &Setup) -> Result<Self, Box<dyn Error>> {
        config.enter("new");
        let port = |name: &Option<String>| name.as_deref().map(|name| setup.port(name)).transpose();
        Ok(Self { ports: [port(&config.copy_to)?, port(&config.send)?, port(&config.beacon)?], config })
    }

    fn points(&self) -> &[Point] {
        [
            &[Point::PortInput][..],
            &[Point::IpLookup],
            &[Point::PortOutput],
            &[Point::PortOutput, Point::PortInput],
        ][KIND]
    }

    fn stage(&self, worker: &mut Worker) -> Result<Probing, Box<dyn Error>> {
        let Self { config, ports } = self.clone();
        config.enter("stage");
        Ok(Probing { config, ports, seen: worker.counter("seen"), seen_ports: Vec::new(), held: Vec::new() })
    }
}

impl Stage for Probing {
    fn process(&mut self, batch: &mut Batch) {
        self.config.enter("process");
        batch.for_each(|mut frame| {
            self.seen.add(1);
            self.seen_ports.push(frame.port_name().into());
            if !self.config.append.is_empty() {
                frame.splice(frame.len()..frame.len(), &self.config.append).unwrap();
            }
            if let Some(Write { at, bytes, mend_checksum }) = &self.config.write {
                frame.bytes_mut()[*at..][..bytes.len()].copy_from_slice(bytes);
                assert!(!mend_checksum || penstock::ipv4::set_checksum(frame.bytes_mut()));
            }
            self.ports[0].into_iter().for_each(|port| frame.copy_to(port));
            match (self.ports[1], &*self.config.then) {
                (Some(port), _) => frame.send(port),
                (_, "drop") => frame.discard("probed"),
                (_, "consume") => frame.consume(),
                (_, "send_back") => frame.send_back(),
                (_, "hold") => {
                    self.held.push((frame.port(), frame.to_vec()));
                    frame.consume();
                }
                _ => {}
            }
        });
        // What was decided on is not offered again.
        if !self.config.then.is_empty() {
            assert_eq!(batch.iter().count(), 0);
        }
    }

    fn on_timer(&mut self, batch: &mut Batch) -> Option<Duration> {
        self.config.enter("on_timer");
        batch.emit(self.ports[2]?, &[0xbe; 60]);
        Some(Duration::from_secs(1))
    }

    fn on_retire(&mut self, batch: &mut Batch) {
        self.held.drain(..).for_each(|(port, frame)| batch.emit(port, &frame));
    }

    fn explain(&self, _: View) -> Option<String> {
        self.config.enter("explain");
        None
    }

    fn show(&self, table: &mut Table) {
        self.config.enter("show");
        self.seen_ports.iter().for_each(|port| _ = table.row().cell("port", port));
    }

    fn take_over(&mut self, _: &mut Self) {
        self.config.enter("take_over");
    }
}

impl Drop for Probing {
    fn drop(&mut self) {
        self.config.enter("drop");
    }
}

fn main() -> ExitCode {
    let program = penstock::Program::new().plugin::<Probe<0>>().plugin::<Probe<1>>();
    program.plugin::<Probe<2>>().plugin::<Probe<3>>().run()
}
