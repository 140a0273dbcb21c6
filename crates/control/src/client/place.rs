//! Where a data plane listens, and the way there.

use std::{
    ffi::OsStr,
    fmt,
    io::{self, Read, Write},
    net::{IpAddr, TcpStream, ToSocketAddrs},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use axum::http::uri::Authority;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, pki_types::ServerName};

use super::PATIENCE;
use crate::socket;

/// A connection of any kind.
pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// A control socket or a TCP listener.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    Socket(PathBuf),
    Tcp { authority: Authority, is_tls: bool },
}

impl Place {
    /// Reads a path, `http://HOST:PORT` or `https://HOST:PORT`.
    pub fn parse(text: &OsStr) -> Result<Self, String> {
        let Some((scheme, rest)) = text.to_str().and_then(|text| text.split_once("://")) else {
            return Ok(Self::Socket(text.into()));
        };
        // The text is not quoted, since it may hold a password.
        let unfit = "a data plane's URL is http://HOST:PORT or https://HOST:PORT";
        let authority: Authority = rest.trim_end_matches('/').parse().map_err(|_| unfit)?;
        if !["http", "https"].contains(&scheme) || authority.port().is_none() || rest.contains('@') {
            return Err(unfit.into());
        }
        let host = bare_host(&authority);
        if scheme == "http" && host != "localhost" && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            return Err(format!("{host} is not a loopback address, so it must be reached by https://"));
        }
        Ok(Self::Tcp { authority, is_tls: scheme == "https" })
    }

    /// For the `Host` header.
    pub(super) fn host(&self) -> &str {
        match self {
            Self::Socket(_) => "localhost",
            Self::Tcp { authority, .. } => authority.as_str(),
        }
    }

    /// Each read of the stream waits for at most `patience`.
    pub(super) fn connect(&self, patience: Option<Duration>) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Socket(path) => {
                let stream = socket::connect(path, PATIENCE)?;
                stream.set_read_timeout(patience)?;
                Ok(Box::new(stream))
            }
            Self::Tcp { authority, is_tls } => {
                let mut stream = connect_tcp(authority)?;
                let tls = is_tls.then(|| shake_hands(bare_host(authority), &mut stream)).transpose()?;
                stream.set_read_timeout(patience)?;
                Ok(match tls {
                    Some(tls) => Box::new(StreamOwned::new(tls, stream)),
                    None => Box::new(stream),
                })
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(out),
            Self::Tcp { authority, is_tls } => {
                write!(out, "http{}://{authority}", if *is_tls { "s" } else { "" })
            }
        }
    }
}

fn bare_host(authority: &Authority) -> &str {
    authority.host().trim_matches(['[', ']'])
}

fn connect_tcp(authority: &Authority) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for address in authority.as_str().to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// Trusts the system's authorities, or those in `SSL_CERT_FILE` if that is set.
fn shake_hands(host: &str, stream: &mut TcpStream) -> io::Result<ClientConnection> {
    let found = rustls_native_certs::load_native_certs();
    if let (true, Some(error)) = (found.certs.is_empty(), found.errors.first()) {
        return Err(io::Error::other(format!("there is no certificate to trust: {error}")));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    let config =
        ClientConfig::builder_with_provider(crate::tls::provider()).with_safe_default_protocol_versions();
    let config = config.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut tls = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
    tls.complete_io(stream).map_err(|error| {
        if !matches!(
            error.get_ref().and_then(|it| it.downcast_ref()),
            Some(rustls::Error::InvalidCertificate(_))
        ) {
            return error;
        }
        io::Error::other(format!(
            "{error}\n  hint: it must be made out to {host}; name it or its authority in SSL_CERT_FILE"
        ))
    })?;
    Ok(tls)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_reached_without_tls() {
        for fit in
            ["a.sock", "http://127.0.0.1:1", "http://[::1]:1", "http://localhost:1", "https://a.test:1"]
        {
            assert_eq!(Place::parse(fit.as_ref()).unwrap().to_string(), fit);
        }
        for unfit in
            ["http://192.0.2.1:1", "https://a.test", "ftp://a.test:1", "https://u:p@a.test:1", "http://"]
        {
            assert!(Place::parse(unfit.as_ref()).is_err(), "{unfit}");
        }
    }
}
