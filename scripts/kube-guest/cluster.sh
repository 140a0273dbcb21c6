# shellcheck shell=bash
# The parts of the cluster, whose files are in the working folder.

# QEMU shows this machine's loopback at the first, which is also where pods look for the API server.
api_address=10.96.0.1 node_address=10.96.0.15
study_tools=(ip tc qperf stress-ng)

# wait_for SECONDS WHAT COMMAND...
wait_for() {
    local end=$((SECONDS + $1)) what=$2
    shift 2
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < end)) || { echo "error: gave up waiting for $what; the logs are in $PWD" >&2 && return 1; }
        sleep 3
    done
}

# on_node COMMAND
on_node() {
    rm -f answer
    echo "$1" >request.new && mv request.new request
    wait_for 300 "the node to run: $1" test -e answer && cat answer
}

# An archive with the pods' sandbox, with penstock where the Containerfile puts it, and with `lab:1`, which
# also has the tools of the study of isolation.
# make_images BUSYBOX
make_images() (
    mkdir -p image/{base/bin,penstock/usr/local/{bin,libexec},lab/{bin,usr/local/bin}}
    cp "$1" image/base/bin
    for name in $("$1" --list); do [[ $name == busybox ]] || ln -s busybox "image/base/bin/$name"; done
    install -d -m 1777 image/base/tmp
    ln bin/penstock image/penstock/usr/local/bin/penstock
    ln bin/penstock image/penstock/usr/local/libexec/penstock-cni
    for name in "${study_tools[@]}"; do cp "$(command -v "$name")" image/lab/usr/local/bin; done
    # BusyBox's shell would take its own `ip`.
    cp /bin/sh image/lab/bin
    for layer in penstock lab; do
        ldd "image/$layer"/usr/local/bin/* | grep -oP '\s\K/\S+' | sort -u | xargs -r cp --parents --dereference -t "image/$layer"
    done
    version=$(penstock --version)
    cd image || exit
    for layer in base penstock lab; do tar -C "$layer" --owner=0 --group=0 -cf "$layer.tar" .; done
    digest() { echo "\"sha256:$(sha256sum "$1.tar" | cut -d' ' -f1)\""; }
    describe() {
        echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [$1]},
            \"config\": {\"Entrypoint\": [$2], \"Env\": [\"PATH=/usr/local/bin:/bin\"]}}"
    }
    describe "$(digest base)" '"/bin/sleep", "86400"' >base.json
    describe "$(digest base), $(digest penstock)" '"/usr/local/bin/penstock"' >penstock.json
    describe "$(digest base), $(digest penstock), $(digest lab)" '"/usr/local/bin/penstock"' >lab.json
    echo "[{\"Config\": \"base.json\", \"RepoTags\": [\"sandbox:1\"], \"Layers\": [\"base.tar\"]},
        {\"Config\": \"penstock.json\", \"RepoTags\": [\"${version/ /:}\"], \"Layers\": [\"base.tar\", \"penstock.tar\"]},
        {\"Config\": \"lab.json\", \"RepoTags\": [\"lab:1\"], \"Layers\": [\"base.tar\", \"penstock.tar\", \"lab.tar\"]}]" \
        >manifest.json
    tar -cf ../images.tar ./*.json ./*.tar --transform 's,^\./,,'
    cd .. && rm -r image
)

start_control_plane() {
    ip link set lo up
    ip address add "$api_address" dev lo
    ip address add "$node_address" dev lo
    # QEMU passes the source on, and the guest would drop its own address.
    ip route replace local "$node_address" dev lo src "$api_address" table local
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens.csv
    cat >kubeconfig <<CONFIG
apiVersion: v1
kind: Config
current-context: guest
clusters: [{name: guest, cluster: {server: "https://$api_address", certificate-authority: "$PWD/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: guest, context: {cluster: guest, user: admin}}]
CONFIG
    etcd --data-dir=etcd --unsafe-no-fsync &>etcd.log &
    kube-apiserver --etcd-servers=http://127.0.0.1:2379 --secure-port=443 --advertise-address="$api_address" \
        --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
        --service-account-{key,signing-key}-file=accounts.key --service-account-issuer=https://localhost \
        --service-cluster-ip-range=10.96.0.0/24 --kubelet-preferred-address-types=InternalIP &>apiserver.log &
    wait_for 300 'the API server' kubectl get --raw /readyz
    local options=(--kubeconfig=kubeconfig --leader-elect=false --secure-port=0)
    kube-scheduler "${options[@]}" &>scheduler.log &
    kube-controller-manager "${options[@]}" --root-ca-file=apiserver.crt --node-monitor-grace-period=10m &>controllers.log &
}

# start_node GUEST_SCRIPT
start_node() {
    "$1" --cpus 6 --sockets 1 node.sh -device virtio-net-pci,netdev=net,romfile= \
        -netdev "user,id=net,ipv6=off,net=10.96.0.0/24,host=$api_address,hostfwd=tcp:$node_address:10250-$node_address:10250" \
        &>console.log &
    wait_for 900 'the node' kubectl wait --for=condition=Ready node/guest --timeout=0
}
