//! The built program with a Linux guest in QEMU, which `scripts/guest` starts.

#[path = "../common/mod.rs"]
mod common;
mod rig;

use common::{patch, process::Folder, run::Run};
use rig::Guest;

#[test]
fn vhost_ports_carry_a_linux_guest_through_a_restart_needs_guest() {
    let folder = Folder::new();
    let config = patch([("a", "vhost:a.sock,role=server,queues=2"), ("b", "vhost:b.sock,role=server")]);
    let first = Run::start(&folder, &config);
    // Under emulation, QEMU 7.2 crashes without vectors=0.
    let nics = [("a", 1, 2), ("b", 2, 1)].map(|(id, number, queues)| {
        format!(
            "-chardev socket,id={id},path={id}.sock,reconnect=1 -netdev vhost-user,id={id},chardev={id},queues={queues}
            -device virtio-net-pci,netdev={id},addr=1{number},vectors=0,mq=on "
        )
    });
    let mut guest = Guest::boot(&folder, &[], include_str!("vhost.sh"), &nics.concat());
    guest.wait_for("restart");
    let first = first.stop();
    let second = Run::start(&folder, &config);
    folder.write("restarted", "");
    guest.finish();
    for ended in [first, second.stop()] {
        for port in ["a", "b"] {
            assert!(ended.json["ports"][port]["tx_bytes"].as_u64() > Some(500_000), "{}", ended.json);
        }
    }
}

/// In the guest, as not every kernel has VLANs.
#[test]
fn vlans_and_a_routed_interface_suit_those_of_linux_needs_guest() {
    let folder = Folder::new();
    Guest::boot(&folder, &[], include_str!("vlans.sh"), "").finish();
    common::run::assert_balanced(&serde_json::from_slice(&folder.read("vlans.json")).unwrap());
}

/// An e1000 and a virtio NIC, each on a wire to one of the guest's own.
#[cfg(feature = "dpdk")]
#[test]
fn dpdk_ports_forward_on_emulated_nics_needs_guest() {
    let folder = Folder::new();
    folder.write(
        "patch.toml",
        patch([("a", "dpdk:00:13.0,mtu=9000"), ("b", "dpdk:00:14.0,mtu=9000,ring=256")]),
    );
    let virtio = "virtio-net-pci,disable-legacy=on,iommu_platform=on";
    let nics = [(1, 1, virtio), (2, 2, virtio), (3, 1, "e1000"), (4, 2, virtio)].map(|(number, wire, model)| {
        format!(" -netdev hubport,id=n{number},hubid={wire} -device {model},netdev=n{number},addr=1{number},romfile=")
    });
    let machine = format!("-M kernel-irqchip=split -device intel-iommu,intremap=on{}", nics.concat());
    let options =
        ["--kernel-arguments", "intel_iommu=on iommu=pt", "--dpdk-drivers", "bus_pci net_e1000 net_virtio"];
    Guest::boot(&folder, &options, include_str!("dpdk.sh"), &machine).finish();
    for driver in ["vfio-pci", "uio_pci_generic"] {
        let json: serde_json::Value =
            serde_json::from_slice(&folder.read(&format!("{driver}.json"))).unwrap();
        common::run::assert_balanced(&json);
        for port in ["a", "b"] {
            assert!(json["ports"][port]["tx_bytes"].as_u64() > Some(500_000), "{json}");
        }
    }
}
