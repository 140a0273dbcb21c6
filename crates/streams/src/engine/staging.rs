//! Frames that are built, and wait for room in a queue.

use penstock_packet::{checksum::Sum, ethernet::FCS_LEN};
use penstock_ports::{Head, Outgoing, Port, PortError};
use penstock_runtime::{BATCH, Batch, Context};
use penstock_traffic::{Sizes, offer};

use crate::{
    Content,
    frame::{Draft, LONGEST_HEAD},
};

/// Frames with long heads are built so many at a time, which stay in the cache.
const LONG_CHUNK: usize = 16;
static ZEROES: [u8; Sizes::MOST] = [0; Sizes::MOST];

/// At most a batch. If all are zero beyond a short head, only that is kept, and a port may copy it
/// straight to its peer.
pub(super) struct Staging {
    /// The lane of each frame that waits. A lane's frames lie together.
    owners: Vec<u16>,
    /// Without `packets`, those from `next_head` on are the frames.
    heads: Vec<Outgoing>,
    next_head: usize,
    packets: Batch,
    long_heads: Vec<Head<LONGEST_HEAD>>,
    sums: Box<[Sum; BATCH]>,
    lengths: Vec<u32>,
}

impl Staging {
    pub fn new() -> Self {
        Self {
            owners: Vec::with_capacity(BATCH),
            heads: vec![Outgoing::EMPTY; BATCH],
            next_head: 0,
            packets: Batch::with_capacity(BATCH),
            long_heads: vec![Head::EMPTY; LONG_CHUNK],
            sums: Box::new([Sum::default(); BATCH]),
            lengths: Vec::with_capacity(BATCH),
        }
    }

    pub fn fits_heads(content: &Content) -> bool {
        matches!(content, Content::Built(template) if template.reach() <= Outgoing::EMPTY.bytes.len())
    }

    pub fn len(&self) -> usize {
        self.owners.len()
    }

    pub fn holds(&self, lane: usize) -> bool {
        self.owners.contains(&(lane as u16))
    }

    /// Builds frames for `lane`. Whether they are kept `as_heads` may change only when none waits.
    pub fn add(
        &mut self,
        lane: usize,
        content: &Content,
        draft: &Draft,
        as_heads: bool,
        context: &mut Context,
    ) -> Result<(), PortError> {
        let (before, count) = (self.owners.len(), draft.times.len());
        let (packets, mut is_short) = (&mut self.packets, false);
        let mut keep = |pieces: &[&[u8]]| match context.buffers.packet_from(pieces) {
            Some(packet) => packets.push(packet),
            None => is_short = true,
        };
        match content {
            Content::Built(template) if as_heads => {
                self.next_head = 0;
                template.build(draft, &mut self.heads[before..before + count], &mut self.sums);
            }
            Content::Built(template) => {
                for (times, skipped) in draft.times.chunks(LONG_CHUNK).zip((0..).step_by(LONG_CHUNK)) {
                    let (first, sequence) = (draft.first + skipped * draft.stride, draft.sequence + skipped);
                    let heads = &mut self.long_heads[..times.len()];
                    template.build(&Draft { first, sequence, times, ..*draft }, heads, &mut self.sums);
                    for Head { bytes, len } in &*heads {
                        let known = template.reach().min(*len as usize);
                        keep(&[&bytes[..known], &ZEROES[known..*len as usize]]);
                    }
                }
            }
            Content::Recorded(recording) => {
                (0..count as u64)
                    .for_each(|place| keep(&[recording.frame(draft.first + place * draft.stride)]));
            }
        }
        self.owners.resize(if as_heads { before + count } else { self.packets.len() }, lane as u16);
        if is_short {
            Err(PortError::Failed("the generator ran out of packet buffers".into()))
        } else {
            Ok(())
        }
    }

    /// Offers all to `queue` of `port`, tells `sent` each lane's frames and bytes, and says how many went.
    pub fn offer(
        &mut self,
        port: usize,
        queue: &mut dyn Port,
        context: &mut Context,
        mut sent: impl FnMut(usize, u64, u64),
    ) -> Result<usize, PortError> {
        // A port learns of its link only when it is offered something.
        let count = self.len().min(queue.room().max(1));
        self.lengths.clear();
        if self.packets.is_empty() {
            self.lengths.extend(self.heads[self.next_head..][..count].iter().map(|head| head.len));
        } else {
            self.lengths.extend(self.packets.iter().map(|packet| packet.len() as u32));
        }
        let (longest, mut taken) = (self.lengths.iter().copied().max().unwrap_or(0), 0);
        let outcome = offer(port, longest as usize, context, |context| {
            if self.packets.is_empty() {
                taken = queue.send_heads(context, &self.heads[self.next_head..][..count]);
                self.next_head += taken;
            } else {
                queue.send(context, &mut self.packets);
                taken = self.owners.len() - self.packets.len();
            }
            taken
        });
        let mut lengths = &self.lengths[..];
        let mut owners = &self.owners[..taken];
        while let [lane, ..] = owners {
            let run = owners.partition_point(|owner| owner == lane);
            let bytes = lengths[..run].iter().sum::<u32>() as usize + FCS_LEN * run;
            sent((*lane).into(), run as u64, bytes as u64);
            (owners, lengths) = (&owners[run..], &lengths[run..]);
        }
        self.owners.drain(..taken);
        outcome
    }

    /// Gives up the frames of `lane`, and says how many. The later lanes move down by one.
    pub fn remove(&mut self, lane: usize, context: &mut Context) -> u64 {
        let (lane, owners) = (lane as u16, &mut self.owners);
        let first = owners.iter().position(|&owner| owner == lane).unwrap_or(0);
        let gone = first..first + owners.iter().filter(|&&owner| owner == lane).count();
        if !self.packets.is_empty() {
            context.buffers.free_all(self.packets.drain(gone.clone()));
        } else if !gone.is_empty() {
            self.heads[self.next_head..].copy_within(gone.end..owners.len(), gone.start);
        }
        owners.drain(gone.clone());
        owners.iter_mut().for_each(|owner| *owner -= u16::from(*owner > lane));
        gone.len() as u64
    }
}
