//! Where the API is served.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use penstock_control::{
    client::Place,
    server::{Listener, TcpError},
    socket::{self, Socket},
    token::Token,
};

use crate::{Failure, control_option::ControlOption};

#[derive(clap::Args)]
pub struct Listen {
    #[command(flatten)]
    control: ControlOption,
    /// Serve the API on TCP too: a port on loopback, or an address and port. Without a token it
    /// serves only counters. Beyond loopback it needs a token and TLS
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The listener's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

/// What protects the `--listen` of a command that has no control socket.
#[derive(clap::Args)]
pub struct Guard {
    /// A file with the token that clients must give [default: the token in $PENSTOCK_TOKEN]
    #[arg(long, value_name = "FILE", requires = "listen")]
    token_file: Option<PathBuf>,
    /// The listener's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Guard {
    pub fn token(&self) -> Result<Option<Token>, Failure> {
        Token::find(self.token_file.as_deref()).map_err(Failure::input)
    }

    pub fn bind(&self, address: SocketAddr) -> Result<Listener, Failure> {
        bind(address, self.token()?, self.tls_cert.as_deref().zip(self.tls_key.as_deref()))
    }
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).map_err(|_| "write 9300, 192.0.2.1:9300 or [::1]:9300")
}

impl Listen {
    /// A socket that was asked for by name must be had. The default one is only a convenience.
    pub fn bind_socket(
        &self,
        wants_default: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Socket>, Failure> {
        const HINT: &str = "\n  hint: name another with --control";
        match self.control.named()? {
            Some(Place::Socket(path)) => Socket::bind(&path).map(Some).map_err(|error| {
                let failure = if error.is_path_at_fault() { Failure::input } else { Failure::work };
                failure(format!("{error}{HINT}"))
            }),
            Some(url) => Err(Failure::input(format!(
                "cannot use {url} as the control socket\n  hint: give --control a path; --listen adds TCP"
            ))),
            None if wants_default => {
                let bound = socket::default_path().and_then(|path| Socket::bind(&path));
                Ok(bound
                    .inspect_err(|error| warnings.push(format!("{error}; going on without one{HINT}")))
                    .ok())
            }
            None => Ok(None),
        }
    }

    pub fn bind_tcp(&self) -> Result<Option<Listener>, Failure> {
        let Some(address) = self.listen else { return Ok(None) };
        bind(address, self.control.token()?, self.tls_cert.as_deref().zip(self.tls_key.as_deref())).map(Some)
    }
}

/// Listens on TCP, and says where. `tls` is a certificate and its key.
pub fn bind(
    address: SocketAddr,
    token: Option<Token>,
    tls: Option<(&Path, &Path)>,
) -> Result<Listener, Failure> {
    let listener = Listener::bind(address, token, tls.map(Into::into)).map_err(|error| match error {
        TcpError::Bind(..) => Failure::work(error),
        _ => Failure::input(error),
    })?;
    tracing::info!("listening on {}", listener.url().map_err(Failure::work)?);
    Ok(listener)
}
