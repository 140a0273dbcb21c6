#!/usr/bin/env bash
# What `run` checks, in the working folder of its cluster.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=scripts/kube-guest/cluster.sh
source "$here/cluster.sh"

# has TEXT COMMAND...
has() { [[ $("${@:2}") == *"$1"* ]]; }
# check WHAT TEXT COMMAND...
check() { wait_for 600 "$1" has "${@:2}" && echo "ok: $1"; }
in_pod() { kubectl exec pinned -- "$@"; }
in_dataplane() { kubectl exec --namespace penstock daemonset/penstock-dataplane --container dataplane -- "$@"; }
of_node() { kubectl get node guest --output "jsonpath=$1"; }
granted() { on_node 'cat /var/lib/kubelet/cpu_manager_state'; }
# The CPUs of the guest's first task and of its serial line's interrupt.
host_cpus() { on_node "echo \"[\$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/1/status) \$(cat /proc/irq/4/smp_affinity_list)]\""; }
shared_pool() { granted | sed 's/.*"defaultCpuSet":"\([^"]*\)".*/\1/'; }
is_host_in_shared_pool() { local pool && pool=$(shared_pool) && has "[$pool $pool]" host_cpus && echo "yes, $pool"; }

penstock kube manifests | kubectl apply --filename - >/dev/null
check 'the agent labels its Node' true of_node '{.metadata.labels.feature\.node\.kubernetes\.io/cpu-hardware_multithreading}'
check 'the kubelet has 64 healthy ports' 64 of_node '{.status.allocatable.penstock/port}'

plugin='{"type": "penstock", "kind": "memif", "bridge": "pods", "interface": "net1"}'
on_node "grep -q penstock /etc/cni/net.d/10-pods.conflist || sed -i 's/]}\$/, $plugin]}/' /etc/cni/net.d/10-pods.conflist"
kubectl apply --filename "$here/../../examples/kubernetes/pinned.yaml" >/dev/null
check 'the pinned pod runs' ready kubectl logs pinned
cpu=$(in_pod cat /sys/fs/cgroup/cpuset.cpus.effective)
check "it has CPU $cpu to itself" "\"router\":\"$cpu\"" granted
check "the host's tasks and interrupts keep to the shared pool" yes is_host_in_shared_pool
check 'its buffers are on reserved huge pages' 'KernelPageSize:     2048 kB' in_pod grep -A3 memfd /proc/1/smaps
check 'it sees nothing of the node but its own socket' '<ports>' in_pod sh -c 'cd /run/penstock && printf "<%s>" * | grep -x "<ports>"'
kubectl get configmap --namespace penstock penstock-dataplane --output 'jsonpath={.data.node\.toml}' >node.toml
printf '[ports.gateway]\nbridge = "pods"\naddresses = ["10.7.0.1/24"]\n' >>node.toml
kubectl exec --stdin --namespace penstock daemonset/penstock-dataplane --container dataplane -- penstock apply - <node.toml >/dev/null
check "it answers the node's data plane over memif" '"received": 3' in_dataplane penstock ping 10.7.0.2 --count 3 --json
check 'its half of a core is reported' SplitSiblings kubectl events --for pod/pinned

kubectl delete pod/pinned >/dev/null
kubectl config view --raw >bench.kubeconfig
KUBECONFIG=bench.kubeconfig kubectl config set-credentials admin \
    --token "$(kubectl create token --namespace penstock penstock-bench)" >/dev/null
# measure WHAT ROWS CONDITION ARGUMENT...
# There must be so many rows, each with a rate, and for which jq's CONDITION holds.
measure() {
    KUBECONFIG=bench.kubeconfig penstock bench "${@:4}" --kube --json --db results.db --method mrr --trials 2 \
        --duration 1s --memory 512Mi --patience 10m >"$4.json"
    jq --exit-status "[.runs[].results[]] | length == $2 and all(.mpps > 0 and ($3))" "$4.json" >/dev/null ||
        { echo "error: it is not true that $1; see $PWD/$4.json" >&2 && return 1; }
    check "$1, and leaves no Job" 'No resources' sh -c 'kubectl get jobs --namespace penstock 2>&1'
}
measure 'bench --kube returns a result' 1 '.setup | contains("reserved")' patch --huge-pages 256Mi

kubectl delete daemonsets --all --cascade=foreground --namespace penstock >/dev/null
check 'the host has its CPUs back' '[0-5 0-5]' host_cpus
penstock kube manifests | kubectl apply --filename - >/dev/null
offers() { kubectl logs --namespace penstock daemonset/penstock-agent | grep -c '^offering 64'; }
check 'a new agent registers' 1 offers
on_node "id=\$(cat /run/kubelet.pid); kill \$id; while kill -0 \$id 2>/dev/null; do sleep 1; done; start-kubelet"
check 'it registers again with the next kubelet' 2 offers

measure 'a chain crosses two pods' 1 '.functions == 2' chain --functions 2 --oversubscribe --huge-pages 128Mi
# The study takes every CPU that pods can have.
kubectl delete daemonsets --all --cascade=foreground --namespace penstock >/dev/null
printf 'workloads = "patch"\nconditions = ["shared", "shared-noisy", "isolated", "isolated-noisy"]\n' >isolation.toml
measure 'the study of isolation has its pods set apart' 4 '.caveats | all(test("kubelet") | not)' \
    isolation.toml --image lab:1
