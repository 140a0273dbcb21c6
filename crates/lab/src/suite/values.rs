//! Single values, as a suite writes them.

use std::{fmt::Display, time::Duration};

use penstock_control::config::{Mistake, Value};
use penstock_results::Condition;
use penstock_traffic::{LineRate, SizeSpec, Trial};

use super::Method;
use crate::Cabling;

/// Megahertz, from text such as `2.4GHz` or `2400MHz`. An error is a hint.
fn parse_frequency(text: &str) -> Result<u32, &'static str> {
    let text = text.trim().to_lowercase();
    let scaled =
        |(unit, scale): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    let mhz = [("ghz", 1e3), ("mhz", 1.0)].into_iter().find_map(scaled);
    let mhz = mhz.map(|mhz| mhz.round() as u32).filter(|mhz| super::test::FREQUENCIES_MHZ.contains(mhz));
    mhz.ok_or("write a frequency with its unit, from 100MHz to 10GHz, such as \"2.4GHz\"")
}

/// As `gen --size` takes it. The least size has no name: it is what an empty list means.
pub(super) fn size_name(size: &SizeSpec) -> Option<String> {
    match size {
        SizeSpec::Least => None,
        SizeSpec::Imix => Some("imix".into()),
        SizeSpec::Mix(mix) => Some(match mix[..] {
            [(size, 1)] => size.to_string(),
            _ => Vec::from_iter(mix.iter().map(|(size, weight)| format!("{size}:{weight}"))).join(","),
        }),
    }
}

fn parsed<T, E: Display>(
    value: Value,
    example: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Mistake> {
    let text = value.text_or_number(example)?;
    parse(&text).map_err(|hint| value.mistake(format!("`{}` cannot be `{text}`", value.key), hint))
}

/// Text that can be handed to a program.
pub(super) fn words(value: Value, example: &str) -> Result<String, Mistake> {
    match value.text(example)? {
        "" => Err(value.mistake(format!("`{}` is empty", value.key), "leave it out")),
        text if text.contains('\0') => Err(value.mistake(format!("`{}` has a NUL", value.key), "remove it")),
        text => Ok(text.to_owned()),
    }
}

pub(super) fn frequency(value: Value) -> Result<u32, Mistake> {
    parsed(value, "\"2.4GHz\"", parse_frequency)
}

pub(super) fn size(value: Value) -> Result<SizeSpec, Mistake> {
    parsed(value, "64 or \"imix\"", str::parse)
}

pub(super) fn cabling(value: Value) -> Result<Cabling, Mistake> {
    parsed(value, "\"memif\"", str::parse)
}

pub(super) fn condition(value: Value) -> Result<Condition, Mistake> {
    parsed(value, "\"isolated\"", str::parse)
}

pub(super) fn line_rate(value: Value) -> Result<LineRate, Mistake> {
    parsed(value, "\"10Gbps\"", str::parse)
}

pub(super) fn method(value: Value) -> Result<Method, Mistake> {
    let name = value.text("mrr")?;
    name.parse().map_err(|_| value.mistake(format!("unknown method `{name}`"), Method::hint(name)))
}

pub(super) fn ratio(value: Value) -> Result<f64, Mistake> {
    parsed(value, "0.005 or \"0.5%\"", |text| {
        let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
        let ratio = digits.trim().parse::<f64>().ok().map(|number| number / whole);
        let hint = "write a ratio such as 0.005 or \"0.5%\", from 0 to below 1";
        ratio.filter(|ratio| (0.0..1.0).contains(ratio)).ok_or(hint)
    })
}

pub(super) fn percent(value: Value) -> Result<f64, Mistake> {
    parsed(value, "50", |text| {
        text.strip_suffix('%').unwrap_or(text).trim().parse().map_err(|_| "write a number from 0 to 100")
    })
}

pub(super) fn time(value: Value, least: Duration) -> Result<Duration, Mistake> {
    value.duration(least..=Trial::LONGEST)
}

pub(super) fn seconds(value: Value) -> Result<f64, Mistake> {
    time(value, Duration::from_nanos(1)).map(|time| time.as_secs_f64())
}

/// A TOML string. JSON's escapes are TOML's too.
pub(crate) fn quoted(text: impl Display) -> String {
    serde_json::Value::from(text.to_string()).to_string().replace('\x7f', "\\u007f")
}

pub(super) fn quoted_time(time: Duration) -> String {
    quoted(humantime::format_duration(time))
}

pub(super) fn quoted_seconds(seconds: f64) -> String {
    quoted_time(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// The first item that is also an earlier one.
pub(super) fn repeated(items: &[String]) -> Option<&String> {
    let mut seen = std::collections::HashSet::new();
    items.iter().find(|item| !seen.insert(*item))
}
