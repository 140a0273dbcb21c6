# shellcheck shell=sh
# Linux's own VLANs as peers: host 1 is behind two tags and host 2 behind one, and penstock bridges them.

modprobe -a veth 8021q
for host in 1 2; do
    ip netns add $host
    ip link add name to$host mtu 9008 up type veth peer name wire mtu 9008 netns $host
    ip -n $host link set wire up
done
ip -n 1 link add link wire name outer up type vlan protocol 802.1ad id 100
ip -n 1 link add link outer name lan mtu 9000 up type vlan id 7
ip -n 2 link add link wire name lan mtu 9000 up type vlan id 20
ip -n 1 address add 10.0.0.1/24 dev lan
ip -n 2 address add 10.0.0.2/24 dev lan

cat >vlans.toml <<END
ports.to1.device = "packet:to1"
ports.to2.device = "packet:to2"
ports.outer = { parent = "to1", vlan = 100, vlan_protocol = "802.1ad" }
ports.inner = { parent = "outer", vlan = 7, mtu = 9000 }
ports.single = { parent = "to2", vlan = 20, mtu = 9000 }
ports.gateway = { bridge = "lan", addresses = ["10.0.0.9/24"] }
bridges.lan.ports = ["inner", "single"]
END
penstock run vlans.toml --control /tmp/control --json >vlans.json &
running=$!
talk
for host in 1 2; do
    on $host ping -q -c1 -w60 10.0.0.9
    penstock ping 10.0.0.$host --control /tmp/control --count 1 --timeout 60s
done
kill $running
wait $running
