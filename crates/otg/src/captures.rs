//! What ports receive, kept for `POST /monitor/capture`.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
};

use penstock_packet::pcap::{NgWriter, Resolution, Writer};
use penstock_streams::Capture;

use crate::{Refusal, config::CaptureSettings, node::Node, test_bed::TestBed};

/// For each port.
const MOST_BYTES: usize = 64 << 20;

impl TestBed {
    pub fn set_capturing(&mut self, request: &Node) -> Result<(), Refusal> {
        let (names, state) = (request.get("port_names"), request.get("state"));
        let mut ports = names.places_in(&self.config.port_names)?;
        ports.retain(|&port| names.is_given() || self.config.ports[port].capture.is_some());
        let settings =
            ports.iter().map(|&port| self.capture_settings(port, &names)).collect::<Result<Vec<_>, _>>()?;
        let is_on = match state.text()? {
            "start" => true,
            "stop" => false,
            _ => return Err(state.invalid("it must be start or stop")),
        };
        for (port, CaptureSettings { snap, overwrites, .. }) in ports.into_iter().zip(settings) {
            let state = &mut self.ports[port];
            if is_on {
                state.capture =
                    Some(Arc::new(Mutex::new(Capture::new(MOST_BYTES, snap as usize, overwrites))));
            }
            self.engine.set_capture(port, state.capture.as_ref().filter(|_| is_on));
            state.is_capturing = is_on;
        }
        Ok(())
    }

    fn capture_settings(&self, port: usize, asker: &Node) -> Result<CaptureSettings, Refusal> {
        let missing =
            || asker.invalid(format!("port {:?} is in none of `captures`", self.config.port_names[port]));
        self.config.ports[port].capture.ok_or_else(missing)
    }

    /// Stops a port's capture, and gives it as a file.
    pub fn capture(&mut self, request: &Node) -> Result<Vec<u8>, Refusal> {
        let name = request.only(&["port_name"])?.get("port_name");
        let port = name.place_in(&self.config.port_names)?;
        let settings = self.capture_settings(port, &name)?;
        self.engine.set_capture(port, None);
        self.ports[port].is_capturing = false;
        let capture = self.ports[port].capture.clone().unwrap_or_default();
        let file = write(&mut capture.lock().unwrap_or_else(PoisonError::into_inner), name.text()?, settings);
        file.map_err(|error| Refusal::Failed(format!("cannot write the capture: {error}")))
    }
}

fn write(capture: &mut Capture, port: &str, settings: CaptureSettings) -> io::Result<Vec<u8>> {
    if settings.is_pcapng {
        let mut writer = NgWriter::new(settings.snap, None)?;
        writer.interface(port)?;
        capture.records().try_for_each(|record| writer.packet(port, false, record))?;
        return Ok(writer.take());
    }
    let mut file = Vec::new();
    // Not every reader that scripts use knows of nanoseconds.
    let mut writer = Writer::new(&mut file, Resolution::Microseconds)?;
    capture.records().try_for_each(|record| writer.write_record(record))?;
    Ok(file)
}
