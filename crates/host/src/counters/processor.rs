//! The processors whose raw event codes are known, by the ranges in perf's `mapfile.csv`.

use std::path::Path;

use crate::files;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Processor {
    Zen4,
    Zen5,
    /// Skylake, Cascade Lake and Cooper Lake servers.
    SkylakeXeon,
    /// From Ice Lake to Granite Rapids and Sierra Forest.
    LaterXeon,
    Other,
}

impl Processor {
    pub fn under(root: &Path) -> Self {
        let info = files::text(root.join("proc/cpuinfo")).unwrap_or_default();
        let number = |key| files::field(&info, key).and_then(|text| text.parse().ok()).unwrap_or(0_u32);
        match (files::field(&info, "vendor_id").unwrap_or_default(), number("cpu family"), number("model")) {
            ("AuthenticAMD", 25, 0x10..=0x1f | 0x60..=0xaf) => Self::Zen4,
            ("AuthenticAMD", 26, 0x00..=0x2f | 0x40..=0x4f | 0x60..=0x7f) => Self::Zen5,
            ("GenuineIntel", 6, 0x55) => Self::SkylakeXeon,
            ("GenuineIntel", 6, 0x6a | 0x6c | 0x8f | 0xcf | 0xad..=0xaf) => Self::LaterXeon,
            _ => Self::Other,
        }
    }
}
