//! Sending for a generator, whose frames are zeroes but for their heads.

use penstock_runtime::Context;

use super::{
    Sender,
    heads::{CHUNK, Stretch},
    sender::{Put, Writer},
};
use crate::{Build, Outgoing, Sent, TOO_LONG, memif::ring::Fault};

impl Sender {
    #[inline(always)]
    pub fn send_heads(
        &mut self,
        context: &mut Context,
        frames: &[Outgoing],
        sent: &mut Sent,
    ) -> Result<(), Fault> {
        let mut writer = Writer::new(&self.ring, &self.storage, frames.len())?;
        let outcome = writer.put_heads(context, frames, &mut self.padded, &mut sent.packets);
        Writer::publish(writer.used, &mut self.ring);
        outcome
    }

    pub fn send_built(
        &mut self,
        context: &mut Context,
        count: usize,
        build: Build,
        sent: &mut Sent,
    ) -> Result<(), Fault> {
        let (mut writer, mut outcome) = (Writer::new(&self.ring, &self.storage, count)?, Ok(()));
        self.built.resize(CHUNK, Outgoing::EMPTY);
        for first in (0..count).step_by(CHUNK) {
            if sent.packets < first || outcome.is_err() {
                break;
            }
            let frames = &mut self.built[..CHUNK.min(count - first)];
            build(first, frames);
            outcome = writer.put_heads(context, frames, &mut self.padded, &mut sent.packets);
        }
        Writer::publish(writer.used, &mut self.ring);
        outcome
    }
}

impl Writer<'_> {
    /// Puts the first of `frames` that there is room for, and adds them to `count`.
    #[inline(always)]
    fn put_heads(
        &mut self,
        context: &mut Context,
        mut frames: &[Outgoing],
        padded: &mut Vec<u8>,
        count: &mut usize,
    ) -> Result<(), Fault> {
        while !frames.is_empty()
            && let Some(stretch) =
                Stretch::new(&self.ring, self.storage, self.used, self.room - self.used, self.used == 0)
            && let written @ 1.. = stretch.write(frames)
        {
            (frames, self.used, *count) = (&frames[written..], self.used + written, *count + written);
        }
        for frame in frames {
            match self.put(frame.pad(padded))? {
                Put::Done => *count += 1,
                put => {
                    context.drops.add(TOO_LONG, matches!(put, Put::NeverFits).into());
                    break;
                }
            }
        }
        Ok(())
    }
}
