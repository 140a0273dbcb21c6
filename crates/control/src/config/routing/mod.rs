//! `[routing]`: neighbours and routes, as `ip neigh` and `ip route` write them.

mod entry;
mod lines;
mod links;
mod martians;
mod neighbors;
mod plain;
mod syntax;
mod table;
mod targets;
#[cfg(test)]
mod tests;
mod words;

use std::path::PathBuf;

use links::Links;
use penstock_dataplane::RoutingSettings;
use table::Table;

use super::{Mistake, Ports, Value, Warnings};

pub const KEYS: &[&str] = &["routes", "route_files", "neighbors", "icmp_errors_per_second"];
const MOST_FILES: usize = 4096;

/// The settings, and the route files that went into them.
pub fn read(
    routing: Option<Value>,
    ports: &Ports,
    warnings: &mut Warnings,
) -> Result<(RoutingSettings, Vec<PathBuf>), Mistake> {
    let mut links = Links::new(ports)?;
    let mut settings = RoutingSettings::default();
    let Some(routing) = routing else { return Ok((settings, Vec::new())) };
    routing.allow_keys(KEYS)?;
    if let Some(rate) = routing.get("icmp_errors_per_second") {
        settings.icmp_errors_per_second = rate.number(0..=u32::MAX)?;
    }
    settings.neighbors = neighbors::read(&routing.list_of("neighbors")?, &mut links)?;

    let names = routing.list_of("route_files")?;
    if let Some(extra) = names.get(MOST_FILES) {
        return Err(extra.mistake("there are too many route files", format!("keep to {MOST_FILES}")));
    }
    let files = names.iter().map(|name| Ok(name.folder().join(name.text("routes.txt")?)));
    let files: Vec<PathBuf> = files.collect::<Result<_, _>>()?;

    let mut table = Table::new(&links, warnings);
    lines::read_list(routing.file(), &routing.list_of("routes")?, &mut table)?;
    for (path, &name) in files.iter().zip(&names) {
        lines::read_file(path, name, &mut table)?;
    }
    (settings.routes, settings.targets) = table.finish()?;
    Ok((settings, files))
}
