use std::{fmt, str::FromStr};

use penstock_ports::suggest;

/// A way to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Method {
    Mrr,
    Mlr,
    Binary,
    Plr,
    Latency,
    FrameLoss,
    BackToBack,
    Reconfigure,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 8] = [
        Self::Mrr,
        Self::Mlr,
        Self::Binary,
        Self::Plr,
        Self::Latency,
        Self::FrameLoss,
        Self::BackToBack,
        Self::Reconfigure,
    ];

    /// As suites and results write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mrr => "mrr",
            Self::Mlr => "mlr",
            Self::Binary => "binary",
            Self::Plr => "plr",
            Self::Latency => "latency",
            Self::FrameLoss => "frame-loss",
            Self::BackToBack => "back-to-back",
            Self::Reconfigure => "reconfigure",
        }
    }

    /// What was perhaps meant by `name`, which is no method's.
    pub(super) fn hint(name: &str) -> String {
        match name.to_lowercase().as_str() {
            "ndr" | "pdr" | "ndrpdr" => "write `mlr`, which finds both ndr and pdr".into(),
            _ => suggest(name, &Self::ALL.map(Self::name)),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|method| method.name() == name);
        found.ok_or_else(|| format!("unknown method `{}`; {}", name.escape_debug(), Self::hint(name)))
    }
}
