use penstock_packet::ethernet::FCS_LEN;
use penstock_traffic::{BadRequest, SizeSpec};

/// The sizes of a stream's frames, FCS included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// One size, or several with weights.
    Mix(SizeSpec),
    /// Each size in a range, once a round.
    Range {
        /// The first.
        least: usize,
        /// None is greater.
        most: usize,
        /// From one to the next.
        step: usize,
        /// The seed that shuffles them; otherwise they rise.
        shuffled_by: Option<u64>,
    },
}

impl Size {
    /// One round of lengths, without the FCS, and the sizes as text. Frames of this `kind` take `fewest` bytes.
    pub(super) fn resolve(&self, fewest: usize, kind: &str) -> Result<(Vec<u16>, String), BadRequest> {
        match *self {
            Self::Mix(ref spec) => {
                // Of IMIX's sizes, only the smallest gives way to long headers.
                spec.at_least(fewest, kind).map(|sizes| (sizes.lengths().to_vec(), sizes.to_string()))
            }
            Self::Range { least, most, step, shuffled_by } => {
                SizeSpec::Mix(vec![(least, 1), (most, 1)]).at_least(fewest, kind)?;
                let sizes = (least.min(most)..=least.max(most)).step_by(step.max(1));
                let mut lengths: Vec<_> = sizes.map(|size| (size - FCS_LEN) as u16).collect();
                if let Some(seed) = shuffled_by {
                    fastrand::Rng::with_seed(seed).shuffle(&mut lengths);
                }
                Ok((lengths, format!("{least}-{most}")))
            }
        }
    }
}
