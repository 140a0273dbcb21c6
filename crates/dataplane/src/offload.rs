//! Packets whose checksum or segmentation is still to be done.

use penstock_packet::offload::{Large, complete_checksum};
use penstock_runtime::{Batch, Context, DropReason, Offload, Packet, Pool, Segment, SegmentKind};

use crate::{
    meters::Balance,
    stage::{Edge, Scope, Stage},
};

/// The headers of the large segment that `head` begins, and the payload of each of its frames.
pub fn large(head: &[u8], offload: Offload) -> Option<(Large, usize)> {
    let Segment { kind, size, .. } = offload.segment?;
    Some((Large::read(head, offload.checksum_start.into(), kind != SegmentKind::Udp)?, size.into()))
}

/// The longest frame that `packet` puts on a wire, which is what an MTU limits.
pub fn wire_len(pool: &Pool, packet: &Packet) -> usize {
    let large = pool.offload(packet).and_then(|offload| large(packet.head(), offload));
    large.map_or(packet.len(), |(large, size)| packet.len().min(large.headers_len() + size))
}

/// Completes the checksum of a copy of a packet.
pub fn complete(frame: &mut [u8], offload: Offload) -> Option<()> {
    complete_checksum(frame, offload.checksum_start.into(), offload.checksum_offset.into())
}

/// Adds to `finished` the ordinary frames that `packet` stands for.
pub fn finish(
    mut packet: Packet,
    finished: &mut Batch,
    context: &mut Context,
    balance: &Balance,
    scratch: &mut Vec<u8>,
) {
    let Context { buffers, drops, .. } = context;
    let Some(offload) = buffers.pool().offload(&packet) else { return finished.push(packet) };
    let outcome = if offload.segment.is_some() {
        let frame = buffers.pool().contiguous(&packet, scratch);
        large(frame, offload).map(|(large, size)| {
            large.cut(frame, size, |headers, payload| {
                balance.created.add(1);
                match buffers.packet_from(&[headers, payload]) {
                    Some(piece) => finished.push(piece),
                    None => drops.add(DropReason::NO_BUFFER, 1),
                }
            });
        })
    } else if complete_in_place(buffers.pool(), &mut packet, offload, scratch).is_some() {
        return finished.push(packet);
    } else {
        None
    };
    match outcome {
        Some(()) => balance.consumed.add(1),
        None => drops.add(Offload::BAD, 1),
    }
    buffers.free(packet);
}

/// Makes ordinary frames of all in `batch`, outside any graph.
pub fn finish_offloads(batch: &mut Batch, context: &mut Context) {
    if let Some(first) = batch.iter().position(|packet| packet.marks & Packet::OFFLOADED != 0) {
        let (uncounted, mut scratch) = (Balance::default(), Vec::new());
        for packet in batch.split_off(first) {
            finish(packet, batch, context, &uncounted, &mut scratch);
        }
    }
}

fn complete_in_place(
    pool: &Pool,
    packet: &mut Packet,
    offload: Offload,
    scratch: &mut Vec<u8>,
) -> Option<()> {
    packet.marks &= !Packet::OFFLOADED;
    if !packet.is_chained() {
        return complete(packet.head_mut(), offload);
    }
    pool.contiguous(packet, scratch);
    complete(scratch, offload)?;
    let head = packet.head_mut();
    head.copy_from_slice(&scratch[..head.len()]);
    Some(())
}

/// Finishes offloads for a stage that will put the packets out of a device's reach, as a tunnel does.
pub struct Finish {
    next: Edge,
    scratch: Vec<u8>,
}

impl Finish {
    pub fn new(next: Edge) -> Self {
        Self { next, scratch: Vec::new() }
    }

    fn finish(
        &mut self,
        position: usize,
        packet: &mut Packet,
        offload: Offload,
        scope: &mut Scope,
    ) -> Option<Edge> {
        let pool = scope.context.buffers.pool();
        if offload.segment.is_none() {
            return complete_in_place(pool, packet, offload, &mut self.scratch).map(|()| self.next);
        }
        let frame = pool.contiguous(packet, &mut self.scratch);
        let (large, size) = large(frame, offload)?;
        large
            .cut(frame, size, |headers, data| scope.emit_like(position, self.next, packet, &[headers, data]));
        Some(scope.consume())
    }
}

impl Stage for Finish {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        for (position, (packet, edge)) in packets.iter_mut().zip(edges).enumerate() {
            *edge = match scope.context.buffers.pool().offload(packet) {
                Some(offload) => {
                    self.finish(position, packet, offload, scope).unwrap_or_else(|| scope.drop(Offload::BAD))
                }
                None => self.next,
            };
        }
    }
}
