//! Frames as a stack of headers, any field of which may vary.

mod build;
mod checksum;
mod kinds;
mod layout;
mod pattern;
mod size;
mod stacking;
mod template;

pub(crate) use build::{Draft, LONGEST_HEAD};
pub use kinds::{Field, Kind, Notation};
pub use pattern::{Pattern, Values};
pub use size::Size;
pub use template::Template;

/// One header. A field that is not set has its default, or follows from the other headers.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// Its protocol.
    pub kind: Kind,
    /// Where two overlap, the later wins.
    pub fields: Vec<(Field, Pattern)>,
    /// The whole of a [`Kind::Raw`].
    pub bytes: Vec<u8>,
    /// Whether its checksum is to be wrong.
    pub has_bad_checksum: bool,
}

impl Header {
    /// One with nothing set.
    pub fn new(kind: Kind) -> Self {
        Self { kind, fields: Vec::new(), bytes: Vec::new(), has_bad_checksum: false }
    }

    /// Bytes that are sent as they are, from pairs of hex digits with any spaces between.
    pub fn raw(hex: &str) -> Option<Self> {
        let digits = hex.chars().filter(|digit| !digit.is_whitespace()).map(|digit| digit.to_digit(16));
        let digits: Vec<_> = digits.collect::<Option<_>>()?;
        let (pairs, []) = digits.as_chunks() else { return None };
        let bytes = pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect();
        Some(Self { bytes, ..Self::new(Kind::Raw) })
    }

    /// What its field of this name is set to.
    pub fn get(&self, name: &str) -> Option<&Pattern> {
        self.fields.iter().rev().find(|(field, _)| field.name == name).map(|(_, pattern)| pattern)
    }

    /// Gives a field this value, if it has such a field and that is not set.
    pub fn default_to(&mut self, name: &str, value: u128) {
        if let Some(field) = self.kind.field(name).filter(|_| self.get(name).is_none()) {
            self.fields.insert(0, (field, Pattern::fixed(value)));
        }
    }
}

/// Why frames cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Flaw {
    /// The place of the header at fault. With none, it is the size.
    pub header: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl Flaw {
    fn in_header(header: usize, message: impl Into<String>) -> Self {
        Self { header: Some(header), message: message.into() }
    }
}
