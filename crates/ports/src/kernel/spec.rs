use crate::{SpecError, spec::options};

const MOST_QUEUES: usize = 64;
/// `IFNAMSIZ`, less a NUL.
const LONGEST_NAME: usize = 15;

/// A Linux interface, and how it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Spec {
    pub kind: Kind,
    pub interface: String,
    pub queues: usize,
}

/// Which side of the interface the port is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Beside Linux, facing the wire.
    Packet,
    /// In place of the wire, facing Linux.
    Tap,
}

impl Spec {
    pub(crate) fn parse(kind: Kind, text: &str) -> Result<Self, SpecError> {
        let (name, rest) = text.split_once(',').unwrap_or((text, ""));
        let name = name.trim();
        // A TAP would take % as a pattern, and a name with = is an option that came too early.
        let is_forbidden =
            |letter: char| letter.is_whitespace() || letter.is_control() || "/:%=".contains(letter);
        if matches!(name, "" | "." | "..") || name.len() > LONGEST_NAME || name.contains(is_forbidden) {
            let hint = format!("begin with one of up to {LONGEST_NAME} bytes, as in packet:eth1 or tap:tap0");
            return Err(SpecError::new(format!("`{name}` cannot be the name of an interface"), hint));
        }
        let mut spec = Self { kind, interface: name.into(), queues: 1 };
        for (key, value) in options(rest, &["queues"])? {
            spec.queues =
                value.parse().ok().filter(|queues| (1..=MOST_QUEUES).contains(queues)).ok_or_else(|| {
                    SpecError::new(
                        format!("`{key}` cannot be `{value}`"),
                        format!("use a number from 1 to {MOST_QUEUES}"),
                    )
                })?;
        }
        Ok(spec)
    }
}

pub(crate) fn check_together(specs: &[(usize, &Spec)]) -> Result<(), (usize, SpecError)> {
    let mut seen = std::collections::HashSet::new();
    match specs.iter().find(|(_, spec)| !seen.insert((spec.kind == Kind::Tap, &spec.interface))) {
        Some((index, spec)) => {
            let message = format!("two ports are on the interface `{}`", spec.interface);
            Err((*index, SpecError::new(message, "keep one, and give it queues= if it needs more workers")))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::{DeviceSpec, check_together};

    #[test]
    fn mistakes_are_named() {
        for (text, wanted) in [
            ("packet:", "`` cannot be the name of an interface"),
            ("tap:queues=2", "`queues=2` cannot be the name"),
            ("tap:tap%d", "`tap%d` cannot be the name"),
            ("packet:sixteen-letters!", "`sixteen-letters!` cannot be the name"),
            ("packet:eth1,queues=0", "`queues` cannot be `0`; use a number from 1 to 64"),
            ("tap:a,queue=2", "unknown device option `queue`; did you mean `queues`?"),
        ] {
            let error = text.parse::<DeviceSpec>().unwrap_err().to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
        let specs =
            ["packet:a", "tap:a", "packet:a,queues=2"].map(|text| text.parse::<DeviceSpec>().unwrap());
        assert_eq!(check_together(&specs.each_ref()).map_err(|(index, _)| index), Err(2));
    }
}
