use serde::{Deserialize, Serialize};

use crate::Limit;

/// How a figure stands to the device's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Bound {
    #[default]
    Exact,
    Lower,
    Upper,
    /// The quotient of two lower bounds, which bounds nothing.
    Neither,
}

impl Bound {
    /// That of a rate with this limit.
    pub fn of(limit: Option<Limit>) -> Self {
        match limit {
            Some(Limit::Generator | Limit::Link) => Self::Lower,
            Some(Limit::Device) | None => Self::Exact,
        }
    }

    /// That of the reciprocal.
    pub fn inverse(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            other => other,
        }
    }

    /// That of a product.
    pub fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exact, bound) | (bound, Self::Exact) => bound,
            _ if self == other => self,
            _ => Self::Neither,
        }
    }

    /// That of a quotient.
    pub fn over(self, divisor: Self) -> Self {
        self.times(divisor.inverse())
    }

    /// What is written before the figure.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Exact => "",
            Self::Lower => "≥ ",
            Self::Upper => "≤ ",
            Self::Neither => "? ",
        }
    }
}
