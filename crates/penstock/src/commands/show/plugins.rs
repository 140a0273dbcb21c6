//! `show plugins`.

use std::fmt::Display;

use penstock_control::{
    api::plugins::{self, Choice, Plugins},
    client::Client,
};
use penstock_dataplane::plugin::Rows;
use penstock_results::printable;
use serde_json::Value;

use crate::{
    Failure, counters,
    output::{Output, Table},
};

pub fn print(client: &Client, name: Option<String>, output: Output) -> Result<(), Failure> {
    let all: Plugins = client.get(plugins::PATH, &Choice { name })?.json()?;
    if output.json || all.plugins.is_empty() {
        return output.print(&all, "The data plane's program has no plugins.");
    }
    let mut list = Table::new(&["plugin", "points"]);
    for plugin in &all.plugins {
        list.row(&[&plugin.name, &if plugin.used { plugin.points.join(" ") } else { "not used".into() }]);
    }
    let counts = all.plugins.iter().map(|it| (it.name.clone(), it.counters.clone())).collect();
    let mut parts = vec![list.to_string(), counters::of_plugins(&counts)];
    parts.extend(all.plugins.iter().filter_map(|it| it.table.as_ref()).map(own_table));
    parts.retain(|part| !part.is_empty());
    output.print(&all, parts.join("\n"))
}

fn own_table(Rows { columns, rows }: &Rows) -> String {
    let mut table = Table::new(&Vec::from_iter(columns.iter().map(String::as_str)));
    for row in rows {
        // A cell may quote what a packet held.
        let cell = |column: &String| match row.get(column) {
            None | Some(Value::Null) => "-".into(),
            Some(Value::String(text)) => printable(text),
            Some(other) => printable(&other.to_string()),
        };
        let cells = Vec::from_iter(columns.iter().map(cell));
        table.row(&Vec::from_iter(cells.iter().map(|cell| cell as &dyn Display)));
    }
    if columns.is_empty() { String::new() } else { table.to_string() }
}
