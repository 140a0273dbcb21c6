//! Capture files as a device.

mod check;
mod identity;
mod sink;
mod source;
mod spec;

use penstock_runtime::{Batch, Context};

pub(crate) use check::check_together;
use sink::{Reserved, Sink};
use source::Source;
pub use spec::Spec;

use crate::{Device, Port, PortError, Replay, Sent, Sleep};

/// Devices whose inputs are open, and whose outputs are still untouched.
pub(crate) struct Inputs<'a> {
    specs: &'a [(&'a str, &'a Spec)],
    sources: Vec<Option<Source>>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn open(specs: &'a [(&'a str, &'a Spec)]) -> Result<Self, PortError> {
        let open = |(name, spec): &(&str, &Spec)| {
            spec.rx.as_deref().map(|path| Source::open(name, path)).transpose()
        };
        Ok(Self { specs, sources: specs.iter().map(open).collect::<Result<_, _>>()? })
    }

    /// No output is emptied until every one has been opened.
    pub(crate) fn open_outputs(self) -> Result<Vec<Device>, PortError> {
        let mut outputs = Vec::new();
        for (name, spec) in self.specs {
            outputs.push(spec.tx.as_deref().map(|path| Reserved::open(name, path)).transpose()?);
        }
        let resolution = self.sources.iter().flatten().map(Source::resolution).max().unwrap_or_default();
        let devices = self.sources.into_iter().zip(outputs).map(|(source, output)| {
            let sink = output.map(|output| output.start(resolution)).transpose()?;
            Ok(Device {
                queues: vec![Box::new(Files { source, sink })],
                keeper: Box::new(()),
                flow_offload: None,
            })
        });
        devices.collect()
    }
}

struct Files {
    source: Option<Source>,
    sink: Option<Sink>,
}

impl Port for Files {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        if let Some(source) = &mut self.source {
            source.receive(context, batch, limit);
        }
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        let mut sent = Sent::default();
        for packet in batch.iter() {
            // Without a file, the port is like a cable that nobody listens on.
            if self.sink.as_mut().is_none_or(|sink| sink.write(context, packet)) {
                sent.packets += 1;
                sent.bytes += packet.len();
            }
        }
        context.buffers.free_all(batch.drain(..));
        sent
    }

    fn sleep(&mut self) -> Sleep<'_> {
        self.source.as_ref().and_then(Source::awaited_pipe).map_or(Sleep::Silent, Sleep::Until)
    }

    fn replay(&mut self) -> Result<Replay, PortError> {
        self.source.as_mut().map_or(Ok(Replay::Ended), Source::replay)
    }

    fn flush(&mut self) -> Result<(), PortError> {
        self.sink.as_mut().map_or(Ok(()), Sink::flush)
    }
}
