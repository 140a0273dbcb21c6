mod events;
mod recorded;
mod system_calls;

use std::path::Path;

use tempfile::TempDir;

use crate::files::make;

fn machine(vendor: &str, family: u32, model: u32) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let info = format!("vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel name\t: X\nmodel\t\t: {model}");
    make(&root, &[("proc/cpuinfo", &info)]);
    root
}

fn add_pmu(root: impl AsRef<Path>, name: &str, kind: u32, files: &[(&str, &str)]) {
    let folder = root.as_ref().join("sys/bus/event_source/devices").join(name);
    let formats = [("format/event", "config:0-7"), ("format/umask", "config:8-15")];
    make(&folder, &formats);
    make(&folder, &[("type", &kind.to_string())]);
    make(&folder, files);
}
