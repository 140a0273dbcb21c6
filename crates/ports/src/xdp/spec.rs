use std::str::FromStr;

use super::{RECEIVE_BUFFERS, SEND_SLOTS};
use crate::{
    DeviceSpec, SpecError,
    kernel::{self, Kind},
    spec::options,
};

/// A network interface, taken over through AF_XDP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// Its name.
    pub interface: String,
    /// How many ports its receive queues are dealt out to.
    pub queues: usize,
    /// The mode to insist on. Without one, it is the fastest that the driver has.
    pub mode: Option<Mode>,
}

/// How frames get between the driver and the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The device reads and writes the socket's memory.
    ZeroCopy,
    /// The driver runs the program, and the kernel copies.
    Native,
    /// The network stack runs the program, and the kernel copies.
    Generic,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ZeroCopy => "zero-copy",
            Self::Native => "native",
            Self::Generic => "generic",
        }
    }
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (name, rest) = text.split_once(',').unwrap_or((text, ""));
        let options = options(rest, &["mode", "queues"])?;
        let value = |wanted| options.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value);
        let common = format!("{name},queues={}", value("queues").unwrap_or("1"));
        let kernel::Spec { interface, queues, .. } = kernel::Spec::parse(Kind::Packet, &common)?;
        let mode = value("mode").map(|value| {
            let mode =
                [Mode::ZeroCopy, Mode::Native, Mode::Generic].into_iter().find(|mode| mode.name() == value);
            mode.ok_or_else(|| {
                SpecError::new(format!("`mode` cannot be `{value}`"), "use zero-copy, native or generic")
            })
        });
        Ok(Self { interface, queues, mode: mode.transpose()? })
    }
}

impl Spec {
    /// One more than the rings hold, for the buffer that cannot be lent.
    pub(crate) const BUFFERS_PER_QUEUE: usize = RECEIVE_BUFFERS + SEND_SLOTS + 1;
}

/// Refuses an interface that another of `devices` would read too, as that would get nothing.
pub(crate) fn check_alone(spec: &Spec, devices: &[&DeviceSpec]) -> Result<(), SpecError> {
    let readers = devices.iter().filter(|device| match device {
        DeviceSpec::Xdp(other) => other.interface == spec.interface,
        DeviceSpec::Kernel(other) => other.kind == Kind::Packet && other.interface == spec.interface,
        _ => false,
    });
    if readers.count() > 1 {
        return Err(SpecError::new(format!("another port has {}", spec.interface), "keep one"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_and_mistakes_named() {
        let wanted = Spec { interface: "eth1".into(), queues: 4, mode: Some(Mode::ZeroCopy) };
        assert_eq!("eth1, queues=4,mode=zero-copy".parse(), Ok(wanted));
        let device = "xdp:eth1".parse().unwrap();
        assert_eq!(
            crate::check_together(&[&device, &device]).unwrap_err().1.message,
            "another port has eth1"
        );
        for (text, wanted) in [
            ("queues=2", "`queues=2` cannot be the name of an interface"),
            ("eth1,queues=0", "`queues` cannot be `0`; use a number from 1 to 64"),
            ("eth1,mode=skb", "`mode` cannot be `skb`; use zero-copy, native or generic"),
        ] {
            let error = text.parse::<Spec>().unwrap_err().to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
    }
}
