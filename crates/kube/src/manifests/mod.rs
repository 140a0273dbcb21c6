//! The YAML that installs penstock in a cluster.

use penstock_platform::LABEL_PREFIX;

use crate::{Error, PROGRAM};

const PARTS: [&str; 4] = [
    include_str!("access.yaml"),
    include_str!("agent.yaml"),
    include_str!("dataplane.yaml"),
    include_str!("bench.yaml"),
];
/// What begins a line that is only there with a Secret for the metrics.
const WITH_SECRET: &str = "#+";

/// All of it, for `kubectl apply`. With a Secret, metrics are served beyond loopback.
pub fn render(image: &str, namespace: &str, metrics_secret: Option<&str>) -> Result<String, Error> {
    check_namespace(namespace)?;
    metrics_secret.map_or(Ok(()), |name| check_name("the Secret's name", name, 253))?;
    let is_in_reference = |it: char| it.is_ascii_alphanumeric() || "._-/:@[]".contains(it);
    if image.is_empty() || !image.chars().all(is_in_reference) {
        let image = image.escape_debug();
        return Err(Error::BadInput(format!(
            "`{image}` is no image; write one such as example.org/penstock:1"
        )));
    } else if namespace == "default" || namespace.starts_with("kube-") {
        return Err(Error::BadInput(format!(
            "the manifests own their namespace and admit privileged pods to it, so it cannot be `{namespace}`"
        )));
    }
    let whole = PARTS.join("---\n");
    let lines = whole.lines().filter_map(|line| match line.strip_prefix(WITH_SECRET) {
        Some(rest) => metrics_secret.map(|_| format!("  {rest}\n")),
        None => Some(format!("{line}\n")),
    });
    let values = [
        ("{IMAGE}", image),
        ("{NAMESPACE}", namespace),
        ("{SECRET}", metrics_secret.unwrap_or_default()),
        ("{ADDRESS}", if metrics_secret.is_some() { "0.0.0.0" } else { "127.0.0.1" }),
        ("{PROGRAM}", PROGRAM),
        ("{PREFIX}", LABEL_PREFIX),
    ];
    Ok(values.iter().fold(String::from_iter(lines), |text, (name, value)| text.replace(name, value)))
}

pub(crate) fn check_namespace(namespace: &str) -> Result<(), Error> {
    check_name("the namespace", namespace, 63)?;
    if namespace.contains('.') {
        return Err(Error::BadInput(format!("the namespace `{namespace}` cannot have a dot")));
    }
    Ok(())
}

/// Refuses what Kubernetes would not take as an object's name.
pub(crate) fn check_name(what: &str, name: &str, longest: usize) -> Result<(), Error> {
    let is_label = |label: &str| {
        let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        !label.is_empty() && label.chars().all(is_allowed) && label.trim_matches('-') == label
    };
    if name.len() <= longest && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Error::BadInput(format!(
        "{what} `{}` is not valid: write up to {longest} lower-case letters and digits, with any `-` between them",
        name.escape_debug()
    )))
}
