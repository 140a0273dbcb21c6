//! What can be told of the devices without opening them.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use penstock_ports::{DeviceSpec, check_together};

use super::{Mistake, Ports, Value};
use crate::pod::Device;

/// The device as it is written, with its paths still relative to the file.
pub fn read(device: Value) -> Result<Device, Mistake> {
    let spec = device.text("memif:/run/a.sock")?.parse::<Device>();
    spec.map_err(|error| device.mistake(error.message, error.hint))
}

/// Checks that the devices can open and work together, and would write over none of `sources`.
pub fn check<'a>(ports: &Ports, sources: impl Iterator<Item = &'a Path>) -> Result<(), Mistake> {
    let (values, specs): (Vec<Value>, Vec<&DeviceSpec>) = ports.devices().unzip();
    check_together(&specs).map_err(|(index, error)| values[index].mistake(error.message, error.hint))?;

    // Links give one file many paths.
    let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    let sources: Vec<_> = sources.filter_map(|path| Some((identity(path)?, path))).collect();
    for (value, spec) in ports.devices() {
        if let DeviceSpec::Pcap(files) = spec
            && let Some(output) = files.tx.as_deref().and_then(identity)
            && let Some((_, source)) = sources.iter().find(|(source, _)| *source == output)
        {
            let message =
                format!("the output would overwrite `{}`, which is configuration", source.display());
            return Err(value.mistake(message, "give tx= a file of its own"));
        }
    }
    Ok(())
}
