use std::{
    fs::File,
    io::{self, ErrorKind, Seek},
    os::fd::{AsFd, BorrowedFd},
    path::Path,
};

use penstock_packet::pcap::{Error, Reader, Record, Resolution};
use penstock_runtime::{Batch, Context, DropReason, MAX_FRAME, Time};
use rustix::fs::{OFlags, fcntl_setfl};

use crate::{PortError, Replay, TOO_LONG};

const SNAPPED: DropReason = DropReason("pcap-snapped");
const OVERLONG: DropReason = DropReason("pcap-overlong");

/// A capture that is being replayed.
pub(super) struct Source {
    reader: Reader<File>,
    /// The port and the path, for messages.
    label: String,
    resolution: Resolution,
    state: State,
}

enum State {
    Reading,
    /// A pipe's writer has not yet sent the whole of the next record.
    Starved,
    Ended,
    Failed(PortError),
}

impl Source {
    /// Waits, if `path` is a pipe, for its writer to send the file's header.
    pub(super) fn open(port: &str, path: &Path) -> Result<Self, PortError> {
        let label = format!("port {port}: {}", path.display());
        let (reader, resolution) =
            open_reader(path).map_err(|error| PortError::BadInput(format!("{label}: {error}")))?;
        Ok(Self { reader, label, resolution, state: State::Reading })
    }

    /// What an output needs to lose none of its times.
    pub(super) fn resolution(&self) -> Resolution {
        self.resolution
    }

    pub(super) fn awaited_pipe(&self) -> Option<BorrowedFd<'_>> {
        matches!(self.state, State::Starved).then(|| self.reader.source().as_fd())
    }

    pub(super) fn replay(&mut self) -> Result<Replay, PortError> {
        let time = self.peek().map(|record| Time(record.time));
        match &self.state {
            State::Reading | State::Starved => Ok(time.map_or(Replay::Waiting, Replay::Next)),
            State::Ended => Ok(Replay::Ended),
            State::Failed(error) => Err(error.clone()),
        }
    }

    /// A dropped record counts towards `limit`, so that a merge sees the time of the one after it.
    pub(super) fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        for _ in 0..limit {
            let Some(record) = self.peek() else { return };
            match flaw(&record) {
                Some(reason) => context.drops.add(reason, 1),
                // Without buffers, the record waits for a later call.
                None => match context.buffers.packet_from(&[record.frame]) {
                    Some(packet) => batch.push(packet),
                    None => return,
                },
            }
            self.reader.advance();
        }
    }

    /// Without a record, the state says why.
    fn peek(&mut self) -> Option<Record<'_>> {
        if matches!(self.state, State::Ended | State::Failed(_)) {
            return None;
        }
        let number = self.reader.record_number();
        let describe = |error: &Error| format!("{}: record {number}: {error}", self.label);
        let outcome = self.reader.peek();
        self.state = match &outcome {
            Ok(Some(_)) => State::Reading,
            Ok(None) => State::Ended,
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => State::Starved,
            Err(error @ Error::Io(_)) => State::Failed(PortError::Failed(describe(error))),
            Err(error) => State::Failed(PortError::BadInput(describe(error))),
        };
        outcome.ok()?
    }
}

fn flaw(record: &Record) -> Option<DropReason> {
    match record.frame.len() {
        len if len < record.original_len => Some(SNAPPED),
        len if len > record.original_len => Some(OVERLONG),
        len if len > MAX_FRAME => Some(TOO_LONG),
        _ => None,
    }
}

fn open_reader(path: &Path) -> Result<(Reader<File>, Resolution), Error> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        let resolution = survey(&file)?;
        file.rewind()?;
        return Ok((Reader::new(file)?, resolution));
    }
    let reader = Reader::new(file)?;
    fcntl_setfl(reader.source(), OFlags::NONBLOCK).map_err(io::Error::from)?;
    // A pipe cannot be read ahead, so it is allowed the finest clock that it might turn out to have.
    let resolution = reader.resolution().unwrap_or(Resolution::Nanoseconds);
    Ok((reader, resolution))
}

/// Reads far enough to know that `file` is a capture of Ethernet frames. Damage is left for the
/// replay to meet, after the frames before it.
pub(super) fn begin_reading(file: &File) -> Result<Reader<&File>, Error> {
    let mut reader = Reader::new(file)?;
    if let Err(error @ Error::LinkType(_)) = reader.peek() {
        return Err(error);
    }
    Ok(reader)
}

/// Reads as far as it takes to learn the resolution.
fn survey(file: &File) -> Result<Resolution, Error> {
    let mut reader = begin_reading(file)?;
    while reader.resolution().is_none() && reader.peek().is_ok_and(|record| record.is_some()) {
        reader.advance();
    }
    Ok(reader.resolution().unwrap_or_default())
}
