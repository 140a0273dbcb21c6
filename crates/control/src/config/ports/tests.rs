use penstock_dataplane::{PortKind, VlanProtocol, VlanSettings};

use crate::config::tests::{TWO_PORTS, assert_refused, load_files};

#[test]
fn virtual_ports_follow_the_devices_and_take_their_defaults_from_below() {
    let text = "ports.gw = { bridge = 'lan', addresses = ['10.0.0.1/24'] }
        ports.inner = { parent = 'outer', vlan = 7 }
        ports.outer = { parent = 'a', vlan = 100, vlan_protocol = '802.1ad', mtu = 4000 }
        ports.a = { device = 'memif:@a', mtu = 9000, mac = '02:00:00:00:00:09' }
        ports.b = { device = 'memif:@b', mtu = 8000 }
        ports.c = { device = 'memif:@c', addresses = ['10.0.0.1/24'], punt = 'linux' }
        ports.linux.device = 'memif:@d'
        bridges.lan.ports = ['inner', 'b']
        vrfs.blue = { ports = ['gw'], routes = ['default via 10.0.0.2'], linux_table = 100 }
        routing.linux_table = 'main'";
    let config = load_files(text, "").unwrap();
    let (ports, vrfs) = (&config.settings.ports, &config.settings.vrfs);
    let mtus: Vec<_> = ports.iter().map(|port| format!("{} {}", port.name, port.mtu)).collect();
    assert_eq!(mtus.join(" "), "a 9000 b 8000 c 1500 linux 1500 gw 4000 inner 4000 outer 4000");
    assert_eq!(
        ports[6].kind,
        PortKind::Vlan(VlanSettings { parent: 0, id: 100, protocol: VlanProtocol::Service })
    );
    assert_eq!((ports[5].mac, ports[2].punt), (ports[0].mac, Some(3)));
    assert_eq!(ports[4].mac.to_string(), "02:39:5b:2c:e6:98");
    let summary: Vec<_> =
        vrfs.iter().map(|vrf| (&vrf.ports[..], vrf.routes.len(), vrf.linux_table)).collect();
    assert_eq!(summary, [(&[0, 2, 6][..], 0, Some(254)), (&[4], 1, Some(100))]);
    assert_eq!(config.warnings, []);
}

#[test]
fn mistakes_in_virtual_ports_and_vrfs_have_a_line_and_a_hint() {
    const LAN: &str = "\n[bridges.lan]\nports = ['a']";
    for (text, wanted) in [
        ("vlan = 5", ":5: port `b` has both `device` and `vlan`…a port of its own"),
        ("bridge = 'lan'", ":5: port `b` has both `device` and `bridge`"),
        ("[ports.v]\nvlan = 5", ":5: `v` has no `parent`"),
        ("[ports.v]\nparent = 'a'", ":5: `v` has no `vlan`"),
        ("[ports.v]\nparent = 'a'\nvlan = 4095", ":7: …cannot be 4095"),
        ("[ports.v]\nparent = 'aa'\nvlan = 1", ":6: unknown port `aa`"),
        ("[ports.v]\nparent = 'v'\nvlan = 1", ":6: …more than 2 VLANs away"),
        ("[ports.v]\nparent = 'a'\nvlan = 1\nvlan_protocol = '802.1d'", ":8: unknown VLAN protocol"),
        ("[ports.v]\nparent = 'a'\nvlan = 1\nmtu = 1501", ":8: the MTU is over that of port `a`, 1500"),
        ("[ports.v]\nparent = 'a'\nvlan = 1\n[ports.w]\nparent = 'a'\nvlan = 1", ":8: …the same VLAN"),
        (&format!("[ports.g]\nbridge = 'lam'{LAN}"), ":6: unknown bridge `lam`…`lan`"),
        (&format!("[ports.g]\nbridge = 'lan'\n[ports.h]\nbridge = 'lan'{LAN}"), ":7: …of one bridge"),
        (&format!("[ports.g]\nbridge = 'lan'\n[ports.v]\nparent = 'g'\nvlan = 1{LAN}"), ":8: …no VLANs"),
        ("[ports.g]\nbridge = 'lan'\n[bridges.lan]\nports = ['g']", ":6: …always routed"),
        ("punt = 'b'", ":5: port `b` has a `punt`, but is in the `punt` of port `b`"),
        (&format!("punt = 'a'{LAN}"), ":7: port `a` is in both"),
        ("punt = 'v'\n[ports.v]\nparent = 'a'\nvlan = 1", ":5: port `v` has no device"),
        ("[vrfs.default]\nports = []", ":5: …under [routing]"),
        ("[vrfs.x]\nports = ['a']\n[vrfs.y]\nports = ['a']", ":8: port `a` is in both VRF `x` and VRF `y`"),
        (
            "[vrfs.x]\nports = ['a']\nroutes = ['default dev b']",
            ":7: port `b` is in VRF `default`, not in `x`",
        ),
        ("[routing]\nlinux_table = '100'", ":6: …without quotes"),
    ] {
        assert_refused(load_files(format!("{TWO_PORTS}{text}"), ""), wanted);
    }
}

#[test]
fn an_mtu_over_the_devices_own_is_a_warning() {
    let config = |mtu| {
        format!(
            "ports.a = {{ device = 'dpdk:net_null0,mac=02:00:00:00:00:01', mtu = {mtu}, addresses = ['10.0.0.1/24'] }}"
        )
    };
    let warnings = |mtu| load_files(config(mtu), "").unwrap().warnings;
    assert_eq!(warnings(1500), []);
    assert!(warnings(1501)[0].message.starts_with("the device's own MTU is 1500"));
}
