//! A value's fields as a table's columns of the same names.

use rusqlite::{
    Connection, Params, params_from_iter,
    types::{Value as Sql, ValueRef},
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::error::Fault;

/// Adds a record with the fields of `value`, and those of `more`. Returns its id.
pub fn insert(
    connection: &Connection,
    table: &str,
    value: impl Serialize,
    more: Value,
) -> Result<i64, Fault> {
    let fields = [json!(value), more].into_iter().flat_map(|part| match part {
        Value::Object(fields) => fields,
        _ => Map::new(),
    });
    let (names, values): (Vec<_>, Vec<_>) =
        fields.map(|(name, value)| (format!("\"{name}\""), to_sql(value))).unzip();
    let (names, slots) = (names.join(", "), vec!["?"; values.len()].join(", "));
    let mut statement =
        connection.prepare_cached(&format!("INSERT INTO {table} ({names}) VALUES ({slots})"))?;
    Ok(statement.insert(params_from_iter(values))?)
}

/// A number that is not finite has become null by now.
fn to_sql(value: Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(truth) => truth.into(),
        Value::Number(number) if number.is_f64() => number.as_f64().into(),
        Value::Number(number) => number.as_i64().unwrap_or(i64::MAX).into(),
        Value::String(text) => text.into(),
        nested => nested.to_string().into(),
    }
}

/// The records that `query` finds, each as an object.
pub fn select(connection: &Connection, query: &str, values: impl Params) -> Result<Vec<Value>, Fault> {
    let mut statement = connection.prepare_cached(query)?;
    let (mut records, mut objects) = (statement.query(values)?, Vec::new());
    while let Some(record) = records.next()? {
        let mut object = Map::new();
        for (index, column) in record.as_ref().columns().iter().enumerate() {
            object.insert(column.name().into(), from_sql(record.get_ref(index)?, column.decl_type())?);
        }
        objects.push(object.into());
    }
    Ok(objects)
}

fn from_sql(value: ValueRef, declared: Option<&str>) -> Result<Value, Fault> {
    Ok(match (value, declared) {
        (ValueRef::Null, _) => Value::Null,
        (ValueRef::Integer(number), Some("BOOLEAN")) => (number != 0).into(),
        (ValueRef::Integer(number), _) => number.into(),
        (ValueRef::Real(number), _) => number.into(),
        (ValueRef::Text(text), Some("JSON TEXT")) => serde_json::from_slice(text)?,
        (ValueRef::Text(text) | ValueRef::Blob(text), _) => String::from_utf8_lossy(text).into(),
    })
}
