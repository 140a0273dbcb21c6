use std::borrow::Cow;

use penstock_ports::Outgoing;
use penstock_runtime::memory::HugeSlice;

use crate::{
    BadRequest, Traffic,
    queues::Share,
    stamp::{Stamp, Stamps},
    stream::Stream,
};

/// The fewest frames in a port's round, so that few bursts are cut short by its end.
const FEWEST_FRAMES: usize = 256;
/// In all rounds. They take 80 bytes each, whatever their size.
const MOST_FRAMES: usize = 25_000_000;

/// One round of each port's frames, built beforehand. Each is stamped with its place in the round.
pub struct Prebuilt {
    pub(super) rounds: Vec<Round>,
    /// How many frames it takes to see every size.
    pub(super) mix_frames: usize,
    pub(super) longest: usize,
}

pub(super) struct Round {
    frames: HugeSlice<Outgoing>,
    pub flows: usize,
    partner: usize,
}

impl Round {
    /// The frames of the flows in `share`.
    pub fn part(&self, share: Share) -> Cow<'_, [Outgoing]> {
        if share == Share::WHOLE {
            return Cow::Borrowed(&self.frames);
        }
        let places = share.of(self.flows);
        let part: Vec<_> = (self.frames.chunks(self.flows))
            .flat_map(|turn| turn.iter().take(places.end).skip(places.start).copied())
            .collect();
        part.repeat(FEWEST_FRAMES.div_ceil(part.len())).into()
    }
}

impl Prebuilt {
    /// Every flow of `traffic` at least once, in the exact mix of its sizes.
    pub fn new(traffic: &Traffic) -> Result<Self, BadRequest> {
        let mix_frames = traffic.sizes.lengths().len();
        let count_of = |flows| FEWEST_FRAMES.next_multiple_of(flows).next_multiple_of(mix_frames);
        if traffic.orders.iter().map(|order| count_of(order.count())).sum::<usize>() > MOST_FRAMES {
            return Err(BadRequest(format!(
                "a flood can have {MOST_FRAMES} flows over all its ports; use fewer or a set rate"
            )));
        }
        let trial = fastrand::u8(..);
        let round = |port: usize| {
            let flows = traffic.orders[port].count();
            let no_memory = |error| BadRequest(format!("no memory for the frames of {flows} flows: {error}"));
            let mut frames = HugeSlice::zeroed(count_of(flows)).map_err(no_memory)?;
            Stream::new(traffic, trial, port, Share::WHOLE, 0).fill(
                0,
                &mut frames,
                &mut Stamps::untimed(trial, port),
            );
            Ok(Round { frames, flows, partner: traffic.partner(port) })
        };
        Ok(Self {
            rounds: (0..traffic.ports).map(round).collect::<Result<_, _>>()?,
            mix_frames,
            longest: traffic.sizes.longest(),
        })
    }

    /// How many frames all ports' rounds hold.
    pub fn count(&self) -> usize {
        self.rounds.iter().map(|round| round.frames.len()).sum()
    }

    /// Lets `change` alter each frame, given its place in the round. It must leave the payload alone.
    pub fn edit(&mut self, mut change: impl FnMut(usize, &mut [u8])) {
        let mut padded = Vec::new();
        for (index, head) in self.rounds.iter_mut().flat_map(|round| round.frames.iter_mut().enumerate()) {
            let frame = head.pad(&mut padded);
            change(index, frame);
            *head = Outgoing::of(frame, frame.len());
        }
    }

    /// The frame that was sent for `frame` to arrive on `port`, if it is one of its partner's.
    pub fn original(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        let (stamp, round) = (Stamp::find(frame, frame.len())?, &self.rounds[self.rounds.get(port)?.partner]);
        let original = round.frames.get(stamp.sequence as usize)?;
        let is_same = Stamp::find(original.known(), original.len as usize) == Some(stamp);
        is_same.then(|| original.pad(&mut Vec::new()).to_vec())
    }
}
