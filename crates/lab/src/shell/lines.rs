//! The lines that pass between a search and its measurer.

use penstock_methods::Counts;
use serde_json::{Number, Value};

const LONGEST_QUOTE: usize = 100;

/// The spacing never changes, so that a shell's `read` can take it apart.
pub fn request(load: f64, duration: f64) -> String {
    format!("{{\"load\": {load:?}, \"duration\": {duration:?}}}\n")
}

/// Reads an answer. Keys that it does not know are left for other readers.
pub fn counts(line: &[u8]) -> Result<Counts, String> {
    let refuse = |reason: &str| format!("the measurer answered {}, {reason}", quote(line));
    let Ok(Value::Object(answer)) = serde_json::from_slice(line) else {
        return Err(refuse(r#"which is not JSON such as {"sent": 1000000, "lost": 12}"#));
    };
    let count = |key| answer.get(key).and_then(Value::as_number).and_then(whole);
    let sent = count("sent").and_then(|sent| sent.try_into().ok());
    let lost = count("lost").and_then(|lost| lost.try_into().ok());
    let latency = answer.get("latency_ns").filter(|value| !value.is_null());
    let latency_ns = latency.map(|value| {
        nanoseconds(value)
            .ok_or_else(|| refuse("where `latency_ns` must be a mean in nanoseconds, 0 or more"))
    });
    let latency_ns = latency_ns.transpose()?;
    Ok(Counts {
        sent: sent.ok_or_else(|| refuse("where `sent` must be a whole number of packets, 0 or more"))?,
        lost: lost.ok_or_else(|| refuse("where `lost` must be a whole number of packets"))?,
        latency_ns,
    })
}

/// A mean, or a summary that holds one, as `gen --json` prints.
fn nanoseconds(value: &Value) -> Option<u64> {
    let mean = value.get("mean").unwrap_or(value).as_f64();
    mean.filter(|mean| (0.0..u64::MAX as f64).contains(mean)).map(|mean| mean.round() as u64)
}

/// Many languages print a whole number as `12.0` or `1e+06`.
fn whole(number: &Number) -> Option<i128> {
    number
        .as_i128()
        .or_else(|| number.as_f64().filter(|value| value.fract() == 0.0).map(|value| value as i128))
}

/// The start of `text`, with nothing in it that a terminal would obey.
pub fn quote(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text.trim_ascii());
    let mut letters = text.chars().map(|letter| if letter.is_control() { '\u{fffd}' } else { letter });
    let start: String = letters.by_ref().take(LONGEST_QUOTE).collect();
    format!("`{start}{}`", if letters.next().is_some() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_spelled_as_documented() {
        assert_eq!(request(1e6, 1.0), "{\"load\": 1000000.0, \"duration\": 1.0}\n");
    }

    #[test]
    fn whole_numbers_are_read_however_they_are_written() {
        let line = b"{\"lost\": -12.0, \"note\": [], \"sent\": 1e+06}\r";
        assert_eq!(counts(line), Ok(Counts::new(1_000_000, -12)));
    }

    #[test]
    fn a_latency_is_a_mean_a_summary_or_absent() {
        for (value, mean) in [("1500.6", Some(1501)), (r#"{"min": 1, "mean": 7}"#, Some(7)), ("null", None)] {
            let line = format!(r#"{{"sent": 5, "lost": 0, "latency_ns": {value}}}"#);
            assert_eq!(counts(line.as_bytes()).unwrap().latency_ns, mean);
        }
    }

    #[test]
    fn a_refusal_names_what_is_wrong() {
        for (line, reason) in [
            ("[1000, 12]", "not JSON"),
            (r#"{"sent": NaN, "lost": 0}"#, "not JSON"),
            (r#"{"sent": -1, "lost": 0}"#, "`sent`"),
            (r#"{"sent": 1e30, "lost": 0}"#, "`sent`"),
            (r#"{"sent": "5", "lost": 0}"#, "`sent`"),
            (r#"{"sent": 5, "lost": 0.5}"#, "`lost`"),
            (r#"{"sent": 5}"#, "`lost`"),
            (r#"{"sent": 5, "lost": 0, "latency_ns": -1}"#, "`latency_ns`"),
            (r#"{"sent": 5, "lost": 0, "latency_ns": "9us"}"#, "`latency_ns`"),
        ] {
            let refusal = counts(line.as_bytes()).unwrap_err();
            assert!(refusal.contains(reason) && refusal.contains(line), "{refusal}");
        }
    }

    #[test]
    fn a_quote_is_short_and_harmless() {
        assert_eq!(quote(b"\x1b[2J\xff"), "`\u{fffd}[2J\u{fffd}`");
        assert_eq!(quote(&[b'x'; 5000]), format!("`{}...`", "x".repeat(LONGEST_QUOTE)));
    }
}
