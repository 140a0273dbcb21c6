use std::{env, path::PathBuf};

/// The `--control` option, for a command's arguments to flatten.
#[derive(clap::Args)]
pub struct ControlOption {
    /// The data plane's control socket [default: $PENSTOCK_CONTROL, or else this user's own]
    #[arg(long, value_name = "SOCKET")]
    control: Option<PathBuf>,
}

impl ControlOption {
    /// The socket that the user named. clap would refuse an empty variable, which means none.
    pub fn named(self) -> Option<PathBuf> {
        self.control
            .or_else(|| env::var_os("PENSTOCK_CONTROL").filter(|path| !path.is_empty()).map(PathBuf::from))
    }
}
