use penstock_control::config::{Mistake, Value};

use super::values;

/// For the hint. Each method checks its own counts too.
const COUNTS: std::ops::RangeInclusive<u32> = 1..=10_000;

/// A method's setting, so that one list of them serves both reading and writing.
pub(super) enum Field<'a> {
    Time(&'a mut f64),
    TimeLimit(&'a mut Option<f64>),
    Ratio(&'a mut f64),
    Count(&'a mut u32),
    Percents(&'a mut Vec<f64>),
    Name(&'a mut String),
}

impl Field<'_> {
    pub fn read(&mut self, value: Value) -> Result<(), Mistake> {
        match self {
            Self::Time(seconds) => **seconds = values::seconds(value)?,
            Self::TimeLimit(seconds) => **seconds = Some(values::seconds(value)?),
            Self::Ratio(ratio) => **ratio = values::ratio(value)?,
            Self::Count(count) => **count = value.number(COUNTS)?,
            Self::Percents(percents) => {
                **percents =
                    value.one_or_more().into_iter().map(values::percent).collect::<Result<_, _>>()?;
            }
            Self::Name(name) => **name = value.text("pdr")?.into(),
        }
        Ok(())
    }

    /// None if it is not set.
    pub fn to_toml(&self) -> Option<String> {
        Some(match self {
            Self::Time(seconds) => values::quoted_seconds(**seconds),
            Self::TimeLimit(seconds) => values::quoted_seconds((**seconds)?),
            Self::Ratio(ratio) => format!("{ratio:?}"),
            Self::Count(count) => count.to_string(),
            Self::Percents(percents) => values::list(percents.iter().map(f64::to_string)),
            Self::Name(name) if name.is_empty() => return None,
            Self::Name(name) => values::quoted(name),
        })
    }
}
