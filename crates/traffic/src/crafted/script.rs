use std::borrow::Cow;

use penstock_packet::udp;
use penstock_ports::Outgoing;
use penstock_runtime::memory::HugeSlice;

use super::{Cue, REFUSAL_GAP, Way};
use crate::{
    BadRequest, Family, Prebuilt, Sizes,
    flood::FEWEST_FRAMES,
    flows::shuffled,
    queues::Share,
    stamp::{Stamp, Stamps},
};

/// The frames between two refusals.
const RUN: usize = REFUSAL_GAP - 1;

/// One round of a port's crafted frames, each stamped with its place in it.
#[derive(Debug)]
pub(crate) struct Script {
    pub way: Way,
    /// Where the stamped datagram begins in a frame.
    pub udp_at: usize,
    /// The first frame's stamp.
    pub first: Stamp,
    /// The frames that are not refusals.
    passing: usize,
    store: Store,
}

#[derive(Debug)]
enum Store {
    Heads(HugeSlice<Outgoing>),
    /// Frames end to end, and where each begins or ends.
    Whole {
        bytes: Vec<u8>,
        bounds: Vec<usize>,
    },
}

/// Frames to flood with. Heads are the cheaper to send.
pub(crate) enum Frames<'a> {
    Heads(Cow<'a, [Outgoing]>),
    Whole(Vec<&'a [u8]>),
}

impl Script {
    pub fn new(
        port: usize,
        way: Way,
        (family, sizes): (Family, &Sizes),
        craft: &mut impl FnMut(Cue) -> Vec<u8>,
    ) -> Result<Self, BadRequest> {
        let (lengths, udp_at) = (sizes.lengths(), family.udp_at() + way.sent.depth);
        let unit = lengths.len() * if way.has_refusals { RUN } else { 1 };
        let passing = FEWEST_FRAMES.next_multiple_of(way.flows).next_multiple_of(unit);
        let count = passing + if way.has_refusals { passing / RUN } else { 0 };
        let no_memory = |error| BadRequest(format!("no memory for {count} frames: {error}"));
        let mut store = match udp_at + udp::HEADER_LEN + Stamp::LEN <= Outgoing::EMPTY.bytes.len() {
            true if !way.sent.is_sealed => Store::Heads(HugeSlice::zeroed(count).map_err(no_memory)?),
            _ => Store::Whole { bytes: Vec::new(), bounds: vec![0] },
        };
        let (order, first) = (
            shuffled(port, (0..way.flows as u32).collect()),
            Stamps::untimed(Prebuilt::AGREED_TRIAL, port).stamp(),
        );
        let mut payload = vec![0; sizes.longest()];
        for place in 0..count {
            let turn = if way.has_refusals { place - (place + 1) / REFUSAL_GAP } else { place };
            let stamp = Stamp { sequence: place as u32, ..first };
            payload[..Stamp::LEN].copy_from_slice(&stamp.to_bytes());
            let len = usize::from(lengths[turn % lengths.len()]) - family.udp_at() - udp::HEADER_LEN;
            let frame = craft(Cue {
                port,
                flow: order[turn % way.flows] as usize,
                place: stamp.sequence,
                is_refused: way.has_refusals && place % REFUSAL_GAP == RUN,
                payload: &payload[..len],
            });
            match &mut store {
                Store::Heads(heads) => heads[place] = Outgoing::of(&frame, frame.len()),
                Store::Whole { bytes, bounds } => {
                    bytes.extend(frame);
                    bounds.push(bytes.len());
                }
            }
        }
        Ok(Self { way, udp_at, first, passing, store })
    }

    pub fn len(&self) -> usize {
        match &self.store {
            Store::Heads(heads) => heads.len(),
            Store::Whole { bounds, .. } => bounds.len() - 1,
        }
    }

    /// Its frames, if they are all zeroes after their heads.
    #[inline(always)]
    pub fn heads(&self) -> Option<&[Outgoing]> {
        if let Store::Heads(heads) = &self.store { Some(heads) } else { None }
    }

    /// As much as is kept of the frame at `place`.
    #[inline(always)]
    pub fn bytes(&self, place: usize) -> &[u8] {
        match &self.store {
            Store::Heads(heads) => heads[place].known(),
            Store::Whole { bytes, bounds } => &bytes[bounds[place]..bounds[place + 1]],
        }
    }

    pub fn frame(&self, place: usize) -> Option<Vec<u8>> {
        (place < self.len()).then(|| match self.heads() {
            Some(heads) => heads[place].pad(&mut Vec::new()).to_vec(),
            None => self.bytes(place).to_vec(),
        })
    }

    /// How many frames of a round are of the flows in `share`, refusals aside.
    pub fn passing_in(&self, share: Share) -> usize {
        let (flows, ours) = (self.way.flows, share.of(self.way.flows));
        self.passing / flows * ours.len() + (self.passing % flows).saturating_sub(ours.start).min(ours.len())
    }

    /// The endless series of those frames' places, from the one after `done`.
    #[inline(always)]
    pub fn places(&self, share: Share, done: usize) -> impl Iterator<Item = usize> {
        let (flows, ours, done) = (self.way.flows, share.of(self.way.flows), done % self.passing_in(share));
        let (mut lap, mut flow) = (done / ours.len() * flows, ours.start + done % ours.len());
        std::iter::repeat_with(move || {
            let turn = lap + flow;
            (lap, flow) = if flow + 1 == ours.end { (lap + flows, ours.start) } else { (lap, flow + 1) };
            if lap + flow >= self.passing {
                (lap, flow) = (0, ours.start);
            }
            if self.way.has_refusals { turn + turn / RUN } else { turn }
        })
    }

    /// What a flood sends for the flows in `share`, with refusals as frequent as in the whole.
    pub fn part(&self, share: Share) -> Frames<'_> {
        let unit = if self.way.has_refusals { RUN } else { 1 };
        let count = FEWEST_FRAMES.next_multiple_of(self.passing_in(share)).next_multiple_of(unit);
        let refusal_after = |turn: usize| {
            (self.way.has_refusals && turn % RUN == RUN - 1).then(|| (turn + turn / RUN + 1) % self.len())
        };
        let places = (0..count)
            .zip(self.places(share, 0))
            .flat_map(|(turn, place)| [Some(place), refusal_after(turn)])
            .flatten();
        match self.heads() {
            Some(heads) if share == Share::WHOLE => Frames::Heads(heads.into()),
            Some(heads) => Frames::Heads(places.map(|place| heads[place]).collect()),
            None => Frames::Whole(places.map(|place| self.bytes(place)).collect()),
        }
    }
}
