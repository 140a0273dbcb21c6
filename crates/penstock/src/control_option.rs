use std::{env, ffi::OsString, path::PathBuf};

use penstock_control::{
    client::{self, Client, Place},
    socket,
    token::Token,
};

use crate::Failure;

/// The options that name a data plane, for a command's arguments to flatten.
#[derive(clap::Args)]
pub struct ControlOption {
    /// The data plane's control socket, or the URL of its TCP listener [default: $PENSTOCK_CONTROL,
    /// or else this user's own socket]
    #[arg(long, value_name = "SOCKET", global = true)]
    control: Option<OsString>,
    /// A file with the TCP listener's token [default: the token in $PENSTOCK_TOKEN]
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
}

impl ControlOption {
    /// The place that the user named. clap would refuse an empty variable, which means none.
    pub fn named(&self) -> Result<Option<Place>, Failure> {
        let named =
            self.control.clone().or_else(|| env::var_os("PENSTOCK_CONTROL").filter(|it| !it.is_empty()));
        named.as_deref().map(Place::parse).transpose().map_err(Failure::input)
    }

    pub fn token(&self) -> Result<Option<Token>, Failure> {
        Token::find(self.token_file.as_deref()).map_err(Failure::input)
    }

    /// A client of that data plane. `?` makes a [`Failure`] of its errors.
    pub fn client(&self) -> Result<Client, Failure> {
        Ok(match self.named()? {
            Some(place @ Place::Tcp { .. }) => Client::new(place, self.token()?),
            Some(place) => Client::new(place, None),
            None => Client::new(Place::Socket(socket::default_path().map_err(Failure::work)?), None),
        })
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match &error {
            client::Error::NotRunning(_) => Self::work(format!(
                "{error}\n  hint: start one with `penstock run`, or name its socket with --control"
            )),
            client::Error::Refused(refusal) if refusal.is_of_input() => Self::input(error),
            _ => Self::work(error),
        }
    }
}
