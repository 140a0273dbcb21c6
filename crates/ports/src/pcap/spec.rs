use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use super::identity::is_stream;
use crate::{SpecError, spec::options};

/// The files of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The capture that it receives.
    pub rx: Option<PathBuf>,
    /// The capture that it sends to.
    pub tx: Option<PathBuf>,
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let is_bare_path = |part: &&str| !part.contains('=') && part.contains(['.', '/']);
        if let Some(path) = text.split(',').map(str::trim).find(is_bare_path) {
            let hint = format!("write rx={path} to read it, or tx={path} to write it");
            return Err(SpecError::new(format!("`{path}` has no direction"), hint));
        }
        let options = options(text, &["rx", "tx"])?;
        let path = |wanted| options.iter().find(|(key, _)| *key == wanted).map(|(_, path)| path.into());
        Ok(Self { rx: path("rx"), tx: path("tx") })
    }
}

impl Spec {
    pub(crate) fn takes_stdout(&self) -> bool {
        self.tx.as_deref().is_some_and(|path| is_stream(path, std::io::stdout()))
    }

    pub(crate) fn relative_to(self, folder: &Path) -> Self {
        Self { rx: self.rx.map(|path| folder.join(path)), tx: self.tx.map(|path| folder.join(path)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_file_may_be_left_out() {
        for (text, rx, tx) in [
            ("rx=a.pcap, tx=/b=1.pcap", Some("/lab/a.pcap"), Some("/b=1.pcap")),
            ("tx=b", None, Some("/lab/b")),
            ("", None, None),
        ] {
            let spec = text.parse::<Spec>().unwrap().relative_to(Path::new("/lab"));
            assert_eq!(spec, Spec { rx: rx.map(PathBuf::from), tx: tx.map(PathBuf::from) });
        }
    }

    #[test]
    fn a_bare_path_gets_a_hint() {
        let error = "in.pcap".parse::<Spec>().unwrap_err();
        assert_eq!(error.hint, "write rx=in.pcap to read it, or tx=in.pcap to write it");
    }
}
