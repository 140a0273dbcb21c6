use penstock_runtime::memory::HugeSlice;

use crate::{BadRequest, Traffic, stamp::Stamp, stream::Stream};

/// The fewest frames in a port's round, so that few bursts are cut short by its end.
const FEWEST_FRAMES: usize = 256;
const MOST_BYTES: u64 = 1 << 30;
/// Makes the smallest frame one cache line, without doubling the next sizes up.
const ALIGNMENT: usize = 16;

/// One round of each port's frames, built beforehand. Each is stamped with its place in the round.
pub struct Prebuilt {
    rounds: Vec<Round>,
    partners: Vec<usize>,
    /// How many frames it takes to see every size.
    pub(super) mix_frames: usize,
}

struct Round {
    bytes: HugeSlice<u8>,
    /// Each frame's offset and length.
    places: Vec<(u32, u32)>,
}

impl Round {
    fn frame(&self, &(at, len): &(u32, u32)) -> &[u8] {
        &self.bytes[at as usize..][..len as usize]
    }
}

impl Prebuilt {
    /// Every flow of `traffic` at least once, in the exact mix of its sizes.
    pub fn new(traffic: &Traffic) -> Result<Self, BadRequest> {
        let (flows, mix) = (traffic.flows.count as usize, traffic.sizes.lengths());
        let count = FEWEST_FRAMES.next_multiple_of(flows).next_multiple_of(mix.len());
        let mix_len: usize = mix.iter().map(|&len| usize::from(len).next_multiple_of(ALIGNMENT)).sum();
        let len = count / mix.len() * mix_len;
        if (len * traffic.ports) as u64 > MOST_BYTES {
            return Err(BadRequest(
                "the prebuilt frames would take over 1 GiB; use fewer flows or a set rate".into(),
            ));
        }
        let trial = fastrand::u8(..);
        let round = |port| {
            let no_memory = |error| BadRequest(format!("no memory for {count} prebuilt frames: {error}"));
            let mut bytes = HugeSlice::zeroed(len).map_err(no_memory)?;
            let (mut stream, mut places, mut at) = (Stream::new(traffic, port), Vec::with_capacity(count), 0);
            for sequence in 0..count as u32 {
                let len = stream.write(&mut bytes[at..], Stamp { trial, port: port as u8, sequence, due: 0 });
                places.push((at as u32, len as u32));
                at += len.next_multiple_of(ALIGNMENT);
            }
            Ok(Round { bytes, places })
        };
        let partners = (0..traffic.ports).map(|port| traffic.partner(port)).collect();
        Ok(Self {
            rounds: (0..traffic.ports).map(round).collect::<Result<_, _>>()?,
            partners,
            mix_frames: mix.len(),
        })
    }

    /// How many frames all ports' rounds hold.
    pub fn count(&self) -> usize {
        self.rounds.iter().map(|round| round.places.len()).sum()
    }

    /// Lets `change` alter each frame, given its place in the round. It must leave the payload alone.
    pub fn edit(&mut self, mut change: impl FnMut(usize, &mut [u8])) {
        for Round { bytes, places } in &mut self.rounds {
            for (index, &(at, len)) in places.iter().enumerate() {
                change(index, &mut bytes[at as usize..][..len as usize]);
            }
        }
    }

    /// The frame that was sent for `frame` to arrive on `port`, if it is one of its partner's.
    pub fn original(&self, port: usize, frame: &[u8]) -> Option<&[u8]> {
        let (stamp, round) = (Stamp::find(frame, frame.len())?, &self.rounds[*self.partners.get(port)?]);
        let original = round.frame(round.places.get(stamp.sequence as usize)?);
        (Stamp::find(original, original.len()) == Some(stamp)).then_some(original)
    }

    /// Each port's frames.
    pub(super) fn rounds(&self) -> impl Iterator<Item = Vec<&[u8]>> {
        self.rounds.iter().map(|round| round.places.iter().map(|place| round.frame(place)).collect())
    }
}
