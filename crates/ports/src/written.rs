//! Device strings from specs. An option that has its default is left out.

use std::fmt::{self, Display, Formatter};

use crate::{
    DeviceSpec, dpdk,
    kernel::Kind,
    memif::{self, Role, Secret},
    shared,
};

fn option(out: &mut Formatter, key: &str, value: Option<impl Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(out, ",{key}={value}"))
}

fn role(out: &mut Formatter, role: Role) -> fmt::Result {
    option(out, "role", (role == Role::Server).then_some("server"))
}

/// It reads back to an equal spec, but for a secret, which is written as `(kept)`.
impl Display for DeviceSpec {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Dpdk(spec) => {
                write!(out, "dpdk:{}", spec.for_driver())?;
                option(out, "mac", spec.mac)?;
                option(out, "mtu", Some(spec.mtu).filter(|&mtu| mtu != dpdk::Spec::DEFAULT_MTU))?;
                option(out, "ring", Some(spec.ring).filter(|&ring| ring != dpdk::Spec::DEFAULT_RING))?;
            }
            Self::Kernel(spec) => {
                write!(out, "{}:{}", if spec.kind == Kind::Tap { "tap" } else { "packet" }, spec.interface)?;
            }
            Self::Memif(spec) => {
                write!(out, "memif:{}", spec.socket)?;
                option(out, "id", Some(spec.id).filter(|&id| id != 0))?;
                role(out, spec.role)?;
                option(out, "ring", Some(spec.ring).filter(|&ring| ring != memif::Spec::DEFAULT_RING))?;
                option(out, "secret", (spec.secret != Secret::default()).then_some(Secret::KEPT))?;
                option(out, "zero_copy", spec.zero_copy.then_some(true))?;
            }
            Self::Pcap(spec) => {
                let files = [("rx", &spec.rx), ("tx", &spec.tx)];
                let files = files.map(|(key, path)| Some(format!("{key}={}", path.as_ref()?.display())));
                write!(out, "pcap:{}", files.into_iter().flatten().collect::<Vec<_>>().join(","))?;
            }
            Self::Shared(spec) => {
                write!(out, "shared:{}", spec.name)?;
                option(out, "ring", Some(spec.ring).filter(|&ring| ring != shared::Spec::DEFAULT_RING))?;
            }
            Self::Vhost(spec) => {
                write!(out, "vhost:{}", spec.socket.display())?;
                role(out, spec.role)?;
            }
            Self::Xdp(spec) => {
                write!(out, "xdp:{}", spec.interface)?;
                option(out, "mode", spec.mode.map(|mode| mode.name()))?;
            }
        }
        option(out, "queues", Some(self.queues()).filter(|&queues| queues != 1))
    }
}

#[cfg(test)]
mod tests {
    use penstock_runtime::{Pool, PoolPart};

    use super::*;

    fn spec(text: &str) -> DeviceSpec {
        text.parse().unwrap()
    }

    #[test]
    fn every_option_is_written_as_it_is_read() {
        for text in [
            "dpdk:0000:3b:00.0",
            "dpdk:net_null0,size=128,mac=02:00:00:00:00:01,mtu=9000,ring=512,queues=2",
            "memif:/a",
            "memif:@a,id=3,ring=64,secret=(kept),zero_copy=true,queues=2",
            "memif:a,role=server",
            "packet:eth1,queues=4",
            "tap:tap0",
            "pcap:",
            "pcap:tx=b",
            "pcap:rx=a,tx=b",
            "shared:inspect",
            "shared:/a,ring=64,queues=2",
            "vhost:/a,role=server,queues=2",
            "xdp:eth1,mode=zero-copy,queues=2",
        ] {
            assert_eq!(spec(text).to_string(), text);
        }
    }

    #[test]
    fn a_secret_is_kept_only_from_the_same_end_of_the_same_link() {
        let running = spec("memif:/tmp/a,id=1,secret=sesame");
        let shown = spec(&running.to_string());
        assert_eq!(shown.to_string(), "memif:/tmp/a,id=1,secret=(kept)");
        assert_eq!(shown.clone().keeping_secret_of(&running), running);
        let changed = spec("memif:/tmp/a,id=1,secret=new");
        assert_eq!(changed.clone().keeping_secret_of(&running), changed);
        for other in ["b,id=1,secret=s", "a,secret=s", "a,id=1,role=server,secret=s", "a,id=1"] {
            assert_eq!(shown.clone().keeping_secret_of(&spec(&format!("memif:/tmp/{other}"))), shown);
        }
        let pool = Pool::new(&[PoolPart { node: None, buffers: 1024 }]).unwrap();
        let error = crate::open_all(&[("vm", &shown)], &pool).err().unwrap().to_string();
        assert!(error.starts_with("vm: there is no running secret for `secret=(kept)` to keep"), "{error}");
    }
}
