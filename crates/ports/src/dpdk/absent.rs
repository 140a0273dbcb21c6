//! What a build without the feature does.

use std::sync::Arc;

use penstock_runtime::Pool;

use super::Spec;
use crate::{Device, PortError};

pub(crate) fn open_all(devices: &[(&str, &Spec)], _: &Arc<Pool>) -> Result<Vec<Device>, PortError> {
    let Some((name, _)) = devices.first() else { return Ok(Vec::new()) };
    let remedy = "install libdpdk-dev and pkgconf, and build it with `--features dpdk`";
    Err(PortError::BadInput(format!("port {name}: this penstock was built without DPDK; {remedy}")))
}

#[cfg(test)]
mod tests {
    use penstock_runtime::PoolPart;

    use super::*;

    #[test]
    fn only_a_dpdk_port_is_refused_and_told_how_to_get_it() {
        let pool = Pool::new(&[PoolPart { node: None, buffers: 1 }]).unwrap();
        assert!(open_all(&[], &pool).is_ok());
        let error = open_all(&[("a", &"net_null0".parse().unwrap())], &pool).err().unwrap();
        assert!(error.to_string().ends_with("build it with `--features dpdk`"), "{error}");
    }
}
