#!/usr/bin/env bash
# A one-node Kubernetes, for tests, with an image built from deploy/Dockerfile. Needs root, Debian and micromamba.
#   scripts/local_kubernetes.sh install | start DIR | stop DIR
# It runs in a network namespace of its own. While it does, DIR/enter runs a command there, with its settings.
# The image is localhost/cvdist:test, and the volume "cvdist" is DIR/volume. KUBERNETES_HOME holds what is installed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
home=${KUBERNETES_HOME:-$root/.venv-kubernetes}
dir=$(realpath -m "${2:-.}")
space=cvdist-k8s-$(basename "$dir")
node=10.77.0.1

build_images() {
    local buildah=(buildah --root "$home/images" --runroot "$home/run") base
    if ! "${buildah[@]}" inspect localhost/base >/dev/null 2>&1; then # no registry is needed
        mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | sed -n 1p)
        debootstrap --variant=minbase --include=libgomp1,ca-certificates bookworm "$home/base" "$mirror" >/dev/null
        micromamba create --quiet --yes --always-copy --prefix "$home/base/opt/python" --relocate-prefix /opt/python \
            --channel conda-forge "python=$(cat "$root/.python-version")" pip >/dev/null # Debian's is too old
        base=$("${buildah[@]}" from scratch)
        "${buildah[@]}" add --quiet "$base" "$home/base" / >/dev/null
        "${buildah[@]}" config --env PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin --cmd "sleep infinity" "$base"
        "${buildah[@]}" commit --quiet --rm "$base" localhost/base >/dev/null
        "${buildah[@]}" push --quiet localhost/base "docker-archive:$home/base.tar:localhost/base:latest"
    fi
    # The build trusts the certificates that this machine trusts.
    printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$home/pip.conf"
    "${buildah[@]}" build --quiet --isolation chroot --pull-never --build-arg BASE=localhost/base --tag localhost/cvdist:test \
        --volume "$home/pip.conf:/etc/pip.conf:ro" --volume /etc/ssl/certs:/etc/ssl/certs:ro -f "$root/deploy/Dockerfile" "$root" >/dev/null
    rm -f "$home/cvdist.tar"
    "${buildah[@]}" push --quiet localhost/cvdist:test "docker-archive:$home/cvdist.tar:localhost/cvdist:test"
}

write_settings() {
    cat >"$dir/enter" <<ENTER
#!/usr/bin/env bash
export KUBECONFIG='$dir/kubeconfig' PATH='$home/programs/bin':"\$PATH" KUBECACHEDIR='$dir/cache'
unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
exec nsenter --net='/run/netns/$space' "\$@"
ENTER
    chmod +x "$dir/enter"
    token=$(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' \n')
    echo "$token,admin,1,system:masters" >"$dir/tokens.csv"
    openssl genrsa -out "$dir/accounts.key" 2048 2>/dev/null
    cat >"$dir/kubeconfig" <<CONFIG
---
{apiVersion: v1, kind: Config, current-context: test, users: [{name: admin, user: {token: "$token"}}],
 clusters: [{name: test, cluster: {server: "https://$node:6443", insecure-skip-tls-verify: true}}],
 contexts: [{name: test, context: {cluster: test, user: admin}}]}
CONFIG
    cat >"$dir/containerd.toml" <<CONFIG
version = 2
root = "$dir/containerd"
state = "$dir/state"
grpc.address = "$dir/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/base:latest"
disable_apparmor = true
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni" }
CONFIG
    cat >"$dir/cni/pods.conflist" <<CONFIG
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
 "subnet": "10.78.0.0/24", "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "$dir/addresses"}}]}
CONFIG
    cat >"$dir/kubelet.yaml" <<CONFIG
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, address: $node, cgroupDriver: cgroupfs,
 containerRuntimeEndpoint: "unix://$dir/containerd.sock", failSwapOn: false, cgroupsPerQOS: false,
 enforceNodeAllocatable: [], clusterDNS: [$node], clusterDomain: cluster.local, resolvConf: "", podLogsDir: "$dir/logs",
 imageGCHighThresholdPercent: 100, evictionHard: {memory.available: 100Mi}, authorization: {mode: AlwaysAllow},
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, localStorageCapacityIsolation: false}
CONFIG
    echo "cluster.local:53 {
    bind $node
    kubernetes cluster.local {
        kubeconfig $dir/kubeconfig test
    }
}" >"$dir/Corefile"
}

serve() { "$dir/enter" setsid "$@" >"$dir/$1.log" 2>&1 </dev/null & }

wait_for() {
    for _ in $(seq 80); do "$dir/enter" "$@" >/dev/null 2>&1 && return || sleep 0.5; done
    echo "Kubernetes did not come up ($*); see $dir/*.log" >&2
    return 1
}

case "${1:-}" in
install)
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 apt-get install -y -qq --no-install-recommends \
        containerd runc buildah debootstrap containernetworking-plugins iproute2 iptables >/dev/null
    [ -x "$home/programs/bin/kubelet" ] || micromamba create --quiet --yes --prefix "$home/programs" --channel conda-forge \
        kubernetes-server kubernetes-node kubernetes-client etcd coredns >/dev/null
    build_images
    ;;
start)
    mkdir -p "$dir/cni" "$dir/volume" && chmod 777 "$dir/volume"
    write_settings
    sysctl vm.overcommit_memory kernel.panic kernel.panic_on_oops >"$dir/sysctl" # the kubelet changes these
    ip netns add "$space"
    ip -n "$space" link set lo up
    ip -n "$space" link add node type veth peer name other
    ip -n "$space" address add $node/24 dev node
    ip -n "$space" link set node up && ip -n "$space" link set other up
    ip -n "$space" route add default dev node
    "$dir/enter" sysctl -q net.ipv4.ip_forward=1
    serve etcd --data-dir "$dir/etcd" --unsafe-no-fsync
    serve containerd --config "$dir/containerd.toml"
    serve kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address $node --advertise-address $node \
        --cert-dir "$dir/certificates" --token-auth-file "$dir/tokens.csv" --service-cluster-ip-range 10.79.0.0/24 \
        --service-account-key-file "$dir/accounts.key" --service-account-signing-key-file "$dir/accounts.key" \
        --service-account-issuer https://$node:6443 --kubelet-preferred-address-types InternalIP
    wait_for ctr --address "$dir/containerd.sock" version
    for image in base cvdist; do
        "$dir/enter" ctr --address "$dir/containerd.sock" --namespace k8s.io images import "$home/$image.tar" >/dev/null
    done
    wait_for kubectl get --raw /readyz
    serve kube-controller-manager --kubeconfig "$dir/kubeconfig" --leader-elect=false --secure-port 0 \
        --service-account-private-key-file "$dir/accounts.key"
    serve kube-scheduler --kubeconfig "$dir/kubeconfig" --leader-elect=false --secure-port 0
    serve kubelet --config "$dir/kubelet.yaml" --kubeconfig "$dir/kubeconfig" --root-dir "$dir/kubelet" \
        --cert-dir "$dir/certificates" --hostname-override node --node-ip $node
    serve kube-proxy --kubeconfig "$dir/kubeconfig" --hostname-override node --conntrack-max-per-core 0
    serve coredns -conf "$dir/Corefile"
    wait_for kubectl wait --for condition=Ready node/node --timeout 1s
    wait_for kubectl get serviceaccount default
    "$dir/enter" kubectl apply -f "$root/deploy/volume.yaml" -f - >/dev/null <<VOLUME
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: cvdist},
 spec: {accessModes: [ReadWriteOnce], capacity: {storage: 10Gi}, hostPath: {path: "$dir/volume"}}}
VOLUME
    ;;
stop)
    "$dir/enter" kubectl delete jobs,pods --all --force --timeout 20s >/dev/null 2>&1 || true
    containers=(ctr --address "$dir/containerd.sock" --namespace k8s.io)
    "${containers[@]}" tasks list --quiet | xargs -r "${containers[@]}" tasks delete --force >/dev/null 2>&1 || true
    ip netns pids "$space" | xargs -r kill -9 # the namespace is this script's, and so is all that runs in it
    ip netns delete "$space"
    findmnt --list --noheadings --output TARGET | { grep "^$dir/" || true; } | sort -r | xargs -r umount --lazy
    sysctl -q -p "$dir/sysctl"
    ;;
*)
    sed -n '2,5s/^# //p' "$0" >&2
    exit 2
    ;;
esac
