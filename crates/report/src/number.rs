//! Numbers as people read them.

/// What stands for a figure that does not exist.
pub const MISSING: &str = "–";

/// Three significant digits, or all of a whole number's.
pub fn figure(value: f64) -> String {
    significant(value, 3)
}

/// At least `digits` significant digits.
pub fn significant(value: f64, digits: i32) -> String {
    let size = value.abs();
    if !value.is_finite() {
        MISSING.into()
    } else if size == 0.0 {
        "0".into()
    } else if !(1e-4..1e12).contains(&size) {
        format!("{value:.1e}")
    } else {
        // Rounding may carry into a new digit, as in 9.996.
        let magnitude = (size / (1.0 - 0.5 * 10f64.powi(-digits))).log10().floor() as i32;
        fixed(value, (digits - 1 - magnitude).max(0) as usize)
    }
}

/// With that many decimals, and commas between thousands.
pub fn fixed(value: f64, decimals: usize) -> String {
    let mut text = format!("{value:.decimals$}");
    let first_digit = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    while end > first_digit + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// A figure without the zeros that end its fraction.
pub fn short(value: f64) -> String {
    let text = figure(value);
    if text.contains('.') && !text.contains('e') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

/// A count in few characters, such as `125k`.
pub fn compact(value: f64) -> String {
    scaled(value, ["", "k", "M", "G"])
}

/// Nanoseconds in the unit that suits them.
pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, [" ns", " µs", " ms", " s"])
}

fn scaled(value: f64, units: [&str; 4]) -> String {
    let step = [999.5, 999.5e3, 999.5e6].iter().filter(|&&least| value >= least).count();
    format!("{}{}", short(value / 1000f64.powi(step as i32)), units[step])
}

/// A share of 1 as a percentage.
pub fn percent(share: f64) -> String {
    format!("{}%", short(share * 100.0))
}

/// A table's cell for a figure that may be missing.
pub fn optional(value: Option<f64>) -> String {
    value.map(figure).unwrap_or_default()
}

/// Such as `1 port` or `2 ports`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", fixed(count as f64, 0), if count == 1 { "" } else { "s" })
}

/// `None` if there are no values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    Some(sum / count).filter(|mean: &f64| mean.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_at_any_size() {
        let values = [0.0, 0.012345, 9.996, 37.25, -123456.7, 1e300, f64::NAN];
        assert_eq!(values.map(figure), ["0", "0.0123", "10.0", "37.2", "-123,457", "1.0e300", MISSING]);
    }

    #[test]
    fn units_follow_the_size() {
        assert_eq!([0.0, 850.0, 12_340.0, 999_900.0].map(time), ["0 ns", "850 ns", "12.3 µs", "1 ms"]);
        assert_eq!([100.0, 6250.0, 2e6].map(compact), ["100", "6.25k", "2M"]);
    }
}
