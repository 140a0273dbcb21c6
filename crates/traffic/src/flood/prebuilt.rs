use std::{borrow::Cow, sync::Arc};

use penstock_ports::Outgoing;
use penstock_runtime::memory::HugeSlice;

use crate::{
    BadRequest, Traffic,
    crafted::{Frames, Script},
    queues::Share,
    stamp::{Stamp, Stamps, unwrapped},
    stream::Stream,
};

/// The fewest frames in a port's round, so that few bursts are cut short by its end.
pub(crate) const FEWEST_FRAMES: usize = 256;
/// In all rounds. A plain one takes 80 bytes, whatever its size.
const MOST_FRAMES: usize = 25_000_000;

/// One round of each port's frames, built beforehand. Each is stamped with its place in the round.
pub struct Prebuilt {
    /// None for a silent port.
    pub(super) rounds: Vec<Option<Round>>,
    partners: Vec<usize>,
    /// How many frames it takes to see every size.
    pub(super) mix_frames: usize,
    pub(super) longest: usize,
}

pub(super) enum Round {
    Plain { frames: HugeSlice<Outgoing>, flows: usize },
    Crafted(Arc<Script>),
}

impl Round {
    pub fn flows(&self) -> usize {
        match self {
            Self::Plain { flows, .. } => *flows,
            Self::Crafted(script) => script.way.flows,
        }
    }

    /// The frames of the flows in `share`.
    pub fn part(&self, share: Share) -> Frames<'_> {
        match self {
            Self::Crafted(script) => script.part(share),
            Self::Plain { frames, .. } if share == Share::WHOLE => Frames::Heads(Cow::Borrowed(frames)),
            Self::Plain { frames, flows } => {
                let places = share.of(*flows);
                let part: Vec<_> = (frames.chunks(*flows))
                    .flat_map(|turn| turn.iter().take(places.end).skip(places.start).copied())
                    .collect();
                Frames::Heads(part.repeat(FEWEST_FRAMES.div_ceil(part.len())).into())
            }
        }
    }
}

/// Refuses to build so many `frames`, if they are too many.
pub(crate) fn check_room(frames: usize) -> Result<(), BadRequest> {
    let refusal =
        || format!("a flood can have {MOST_FRAMES} flows over all its ports; use fewer or a set rate");
    if frames > MOST_FRAMES { Err(BadRequest(refusal())) } else { Ok(()) }
}

impl Prebuilt {
    /// The number in the stamps of frames that another machine must be able to build too.
    pub(crate) const AGREED_TRIAL: u8 = 0xa5;

    /// Every flow of `traffic` at least once, in the exact mix of its sizes.
    pub fn new(traffic: &Traffic) -> Result<Self, BadRequest> {
        Self::numbered(traffic, fastrand::u8(..))
    }

    /// The same, with bytes that are the same wherever they are built.
    pub fn repeatable(traffic: &Traffic) -> Result<Self, BadRequest> {
        Self::numbered(traffic, Self::AGREED_TRIAL)
    }

    fn numbered(traffic: &Traffic, trial: u8) -> Result<Self, BadRequest> {
        let mix_frames = traffic.sizes.lengths().len();
        let count_of = |flows| FEWEST_FRAMES.next_multiple_of(flows).next_multiple_of(mix_frames);
        check_room(traffic.orders.iter().map(|order| count_of(order.count())).sum())?;
        let round = |port: usize| {
            if traffic.scripts.is_some() {
                return Ok(traffic.script(port).cloned().map(Round::Crafted));
            }
            let flows = traffic.flows(port);
            let no_memory = |error| BadRequest(format!("no memory for the frames of {flows} flows: {error}"));
            let mut frames = HugeSlice::zeroed(count_of(flows)).map_err(no_memory)?;
            Stream::new(traffic, trial, port, Share::WHOLE, 0).fill(
                0,
                &mut frames,
                &mut Stamps::untimed(trial, port),
            );
            Ok(Some(Round::Plain { frames, flows }))
        };
        Ok(Self {
            rounds: (0..traffic.ports).map(round).collect::<Result<_, _>>()?,
            partners: (0..traffic.ports).map(|port| traffic.partner(port)).collect(),
            mix_frames,
            longest: traffic.sizes.longest(),
        })
    }

    /// How many frames all ports' rounds hold.
    pub fn count(&self) -> usize {
        let len = |round: &Round| match round {
            Round::Plain { frames, .. } => frames.len(),
            Round::Crafted(script) => script.len(),
        };
        self.rounds.iter().flatten().map(len).sum()
    }

    /// Lets `change` alter each frame that is not crafted, given its place in the round. It must
    /// leave the payload alone.
    pub fn edit(&mut self, mut change: impl FnMut(usize, &mut [u8])) {
        let mut padded = Vec::new();
        for round in self.rounds.iter_mut().flatten() {
            let Round::Plain { frames, .. } = round else { continue };
            for (index, head) in frames.iter_mut().enumerate() {
                let frame = head.pad(&mut padded);
                change(index, frame);
                *head = Outgoing::of(frame, frame.len());
            }
        }
    }

    /// The frame at `place` in the round of `port`.
    pub fn frame(&self, port: usize, place: usize) -> Option<Vec<u8>> {
        match self.rounds.get(port)?.as_ref()? {
            Round::Plain { frames, .. } => Some(frames.get(place)?.pad(&mut Vec::new()).to_vec()),
            Round::Crafted(script) => script.frame(place),
        }
    }

    /// The frame that was sent for `frame` to arrive on `port`, if it is one of its partner's. One
    /// that arrived sealed must have been deciphered in place.
    pub fn original(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        let partner = *self.partners.get(port)?;
        let (depth, first) = match self.rounds[partner].as_ref()? {
            Round::Plain { frames, .. } => (0, Stamp::on(&frames[0])?),
            Round::Crafted(script) => (script.way.received.depth, script.first),
        };
        let stamp = Stamp::on(&unwrapped(frame, frame.len(), depth))?;
        self.frame(partner, stamp.sequence as usize).filter(|_| Stamp { sequence: 0, ..stamp } == first)
    }
}
