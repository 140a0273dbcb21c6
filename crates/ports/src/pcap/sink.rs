use std::{
    fs::File,
    io::{self, BufWriter},
    path::Path,
};

use penstock_packet::pcap::{Resolution, Writer};
use penstock_runtime::{Context, DropReason, Packet};

use super::identity::end_of_links;
use crate::{PortError, Transient};

const WRITE_FAILED: DropReason = DropReason("pcap-write-failed");
const BUFFER_LEN: usize = 1 << 16;

/// An output that is open and still untouched. Dropping it leaves things as they were.
pub(super) struct Reserved {
    file: File,
    label: String,
    /// The file, if it was not there before.
    made: Option<Transient>,
}

impl Reserved {
    /// Waits, if `path` is a pipe, for it to have a reader.
    pub(super) fn open(port: &str, path: &Path) -> Result<Self, PortError> {
        let label = format!("port {port}: cannot write {}", path.display());
        let opened = if path.exists() {
            File::options().write(true).open(path).map(|file| (file, None))
        } else {
            let path = end_of_links(path);
            Transient::make(&path, || File::create_new(&path)).map(|(file, made)| (file, Some(made)))
        };
        match opened {
            Ok((file, made)) => Ok(Self { file, label, made }),
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(failure(&label, &error)),
            Err(error) => Err(PortError::BadInput(format!("{label}: {error}"))),
        }
    }

    /// Empties the file and begins a capture in it.
    pub(super) fn start(self, resolution: Resolution) -> Result<Sink, PortError> {
        let Self { file, label, made } = self;
        let begin = || {
            if file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            Writer::new(BufWriter::with_capacity(BUFFER_LEN, file), resolution)
        };
        let mut writer = begin().map_err(|error| failure(&label, &error))?;
        if let Some(made) = made {
            made.keep();
        }
        // The header goes out now, so that the file is a capture however the run ends.
        let health = writer.flush();
        Ok(Sink { writer, label, health, scratch: Vec::new() })
    }
}

/// A capture that is being written. It gives up at the first error, so that it has no gaps.
pub(super) struct Sink {
    writer: Writer<BufWriter<File>>,
    label: String,
    health: io::Result<()>,
    scratch: Vec<u8>,
}

impl Sink {
    /// Says whether `packet` was taken. If not, it has been counted as dropped.
    pub(super) fn write(&mut self, context: &mut Context, packet: &Packet) -> bool {
        if self.health.is_ok() {
            let frame = context.buffers.pool().contiguous(packet, &mut self.scratch);
            self.health = self.writer.write(context.now.0, frame);
        }
        context.drops.add(WRITE_FAILED, self.health.is_err().into());
        self.health.is_ok()
    }

    pub(super) fn flush(&mut self) -> Result<(), PortError> {
        if self.health.is_ok() {
            self.health = self.writer.flush();
        }
        self.health.as_ref().copied().map_err(|error| failure(&self.label, error))
    }
}

fn failure(label: &str, error: &io::Error) -> PortError {
    PortError::Failed(format!("{label}: {error}"))
}
