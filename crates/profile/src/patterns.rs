//! A field's values: one, a list, a counter or random draws.

use std::num::NonZeroU64;

use penstock_control::config::{Mistake, Value};
use penstock_streams::{Field, Notation, Pattern, Values};

use crate::{cannot_be, forbid, within};

pub fn read(value: Value, field: Field, seed: u64) -> Result<Pattern, Mistake> {
    if value.is_table() {
        table(value, field, seed).map_err(within(format!("`{}`", field.name)))
    } else if value.text("").is_ok_and(|text| text == "random") {
        Ok(Values::Random { least: 0, most: field.most(), seed, count: NonZeroU64::MAX }.into())
    } else {
        list(value, field).map(|values| Values::List(values).into())
    }
}

fn one(value: Value, field: Field) -> Result<u128, Mistake> {
    let text = match value.boolean() {
        Ok(flag) if field.bits == 1 => u8::from(flag).to_string(),
        _ => value.text_or_number("one value, a list of them, or a table such as { from = 1, count = 9 }")?,
    };
    field.parse(&text).map_err(|hint| cannot_be(value, &text, hint))
}

fn list(value: Value, field: Field) -> Result<Vec<u128>, Mistake> {
    let values =
        value.one_or_more().into_iter().map(|item| one(item, field)).collect::<Result<Vec<_>, _>>()?;
    if values.is_empty() { Err(cannot_be(value, "[]", "list one value or more")) } else { Ok(values) }
}

fn positive(table: Value, key: &str) -> Result<Option<NonZeroU64>, Mistake> {
    table.get(key).map_or(Ok(None), |value| value.number(1..=u64::MAX).map(NonZeroU64::new))
}

fn table(table: Value, field: Field, seed: u64) -> Result<Pattern, Mistake> {
    table.allow_keys(&["from", "to", "step", "count", "random", "seed", "list", "every"])?;
    let values = if let Some(range) = table.get("random") {
        forbid(table, &["from", "to", "step", "list"], "`random`")?;
        let (least, most) = match list(range, field)?[..] {
            [least, most] if least <= most => (least, most),
            _ => {
                return Err(
                    range.mistake("`random` takes two values", "write the least and then the greatest")
                );
            }
        };
        let seed = table.get("seed").map_or(Ok(seed), |seed| seed.number(0..=u64::MAX))?;
        Values::Random { least, most, seed, count: positive(table, "count")?.unwrap_or(NonZeroU64::MAX) }
    } else if let Some(values) = table.get("list") {
        forbid(table, &["from", "to", "step", "count", "seed"], "`list`")?;
        Values::List(list(values, field)?)
    } else {
        forbid(table, &["seed"], "a counter")?;
        counter(table, field)?
    };
    Ok(Pattern { values, every: positive(table, "every")?.unwrap_or(NonZeroU64::MIN) })
}

fn counter(table: Value, field: Field) -> Result<Values, Mistake> {
    let start = one(table.require("from", "the first value; or give `list` or `random`")?, field)?;
    let (is_down, step) = table.get("step").map_or(Ok((false, 1)), |value| step(value, field))?;
    let room = if is_down { start } else { field.most() - start };
    let count = match (table.get("to"), positive(table, "count")?) {
        (Some(to), None) => {
            let last = one(to, field)?;
            let span = if is_down { start.checked_sub(last) } else { last.checked_sub(start) };
            let span = span.ok_or_else(|| {
                to.mistake("`to` is never reached", "swap it with `from`, or turn `step` round")
            })?;
            NonZeroU64::MIN.saturating_add(u64::try_from(span / step).unwrap_or(u64::MAX))
        }
        (None, Some(count)) if u128::from(count.get() - 1) <= room / step => count,
        (None, Some(count)) => {
            let hint = format!("there is room for {} in a field of {} bits", room / step + 1, field.bits);
            return Err(table.mistake(format!("{count} values run past the field's end"), hint));
        }
        _ => return Err(table.mistake("a counter needs either `to` or `count`", "give one of them")),
    };
    Ok(Values::Counter { start, step: if is_down { step.wrapping_neg() } else { step }, count })
}

/// Whether it goes down, and by how much: a number, or for an address something like `0.0.1.0`.
fn step(value: Value, field: Field) -> Result<(bool, u128), Mistake> {
    let text = value.text_or_number("a number")?;
    let size = text.strip_prefix('-').unwrap_or(&text);
    let step = Field { notation: Notation::Number, ..field }.parse(size).or_else(|_| field.parse(size));
    let step = step.ok().filter(|&step| step > 0);
    Ok((
        size.len() < text.len(),
        step.ok_or_else(|| cannot_be(value, &text, "write a step that fits the field, and is not 0"))?,
    ))
}
