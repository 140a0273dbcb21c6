use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What `show plugins NAME` prints: every worker's rows, one after the other.
pub struct Table(pub(super) Rows);

/// A plugin's own table.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Rows {
    /// The rows' keys, in the order to print them.
    pub columns: Vec<String>,
    /// A row need not have every key.
    pub rows: Vec<Map<String, Value>>,
}

/// A row of a [`Table`], while it is filled.
pub struct Row<'a> {
    columns: &'a mut Vec<String>,
    cells: &'a mut Map<String, Value>,
}

impl Table {
    /// Adds a row.
    pub fn row(&mut self) -> Row<'_> {
        let Rows { columns, rows } = &mut self.0;
        Row { columns, cells: rows.push_mut(Map::new()) }
    }
}

impl Row<'_> {
    /// Sets its cell under `column`, which is also the key in JSON.
    pub fn cell(self, column: &str, value: impl Serialize) -> Self {
        if !self.columns.iter().any(|known| known == column) {
            self.columns.push(column.into());
        }
        let value = serde_json::to_value(value).unwrap_or_else(|error| error.to_string().into());
        self.cells.insert(column.into(), value);
        self
    }
}
