#!/bin/bash
# A small real Kubernetes on one machine: the control plane on `login`, and a kubelet with
# containerd on node1..nodeN, on a private bridge with no route out. It needs root and cgroup v1,
# changes no setting of the machine, and takes its programs from $TOOLS.
#
#   kubebed.sh up DIR N         start it, print "ready NETNS", and remove it when the input closes
#   kubebed.sh pause-api DIR    kill the API server, which stays down until resume-api
#   kubebed.sh resume-api DIR
#
# Each node claims 8 nvidia.com/gpu. Pods reach each other and the API server, but there are no
# Services and no DNS, since kube-proxy would set the machine's conntrack limits. Logs: DIR/log.
set -euo pipefail
SELF=$(realpath "$0") IMAGE=docker.io/gangrun/test:1
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin
CONTROLLERS=(cpu cpuacct cpuset memory devices freezer blkio pids name=systemd)

die() { echo "kubebed: $*" >&2; exit 1; }
hosts() { awk '/^10\./ {print $2}' "$DIR/hosts"; }
await() { # await WHAT CMD...: retry for 90 s
    local what=$1 end=$((SECONDS + 90)); shift
    until ("$@") &>/dev/null; do
        ((SECONDS < end)) || die "timed out waiting for $what; its logs end in $(tail -n 5 "$DIR"/log/*)"
        sleep 0.3
    done
}

configure() {
    local i token; token=$(openssl rand -hex 16)
    mkdir -p "$DIR/log"
    { printf '%s\n' "127.0.0.1 localhost" "10.78.0.1 login"
      for ((i = 1; i <= $1; i++)); do echo "10.78.0.$((i + 1)) node$i"; done; } >"$DIR/hosts"
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=kubebed -keyout "$DIR/key" \
        -addext subjectAltName=IP:10.78.0.1 -out "$DIR/cert" 2>/dev/null
    echo "$token,admin,admin,system:masters" >"$DIR/tokens"
    cat >"$DIR/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: bed
contexts: [{name: bed, context: {cluster: bed, user: admin}}]
clusters: [{name: bed, cluster: {server: "https://10.78.0.1", certificate-authority: $DIR/cert}}]
users: [{name: admin, user: {token: "$token"}}]
END
    # Without CAP_SYS_RESOURCE no OOM score can be lowered: hence the two settings about it.
    cat >"$DIR/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$TOOLS/bin", conf_dir = "/run/cni.d"}
END
    cat >"$DIR/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
oomScoreAdj: 0
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
volumePluginDir: /run/flex
resolvConf: ""
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
nodeLeaseDurationSeconds: 8
END
}

wire() { # Host i is 10.78.0.i, and its pods are 10.79.i.0/24.
    local h i=0 j n; n=$(hosts | wc -l)
    ip netns add "$NS-net"; ip -n "$NS-net" link add br0 up type bridge
    for h in $(hosts); do
        ip netns add "$NS-$h"; i=$((i + 1))
        ip -n "$NS-net" link add "$h" up master br0 type veth peer name eth0 netns "$NS-$h"
        { printf '%s\n' "link set lo up" "addr add 10.78.0.$i/24 dev eth0" "link set eth0 up"
          for ((j = 2; j <= n; j++)); do ((j == i)) || echo "route add 10.79.$j.0/24 via 10.78.0.$j"; done
        } | ip -n "$NS-$h" -batch -
    done
}

boot() { # A node's cgroups lie below the caller's, so that the caller's limits still hold.
    local c own new
    [[ $1 == login ]] || for c in "${CONTROLLERS[@]}"; do
        own=/sys/fs/cgroup/${c#*=}$(awk -F: -v c="$c" '$2 == c {print $3}' /proc/self/cgroup)
        new=$own/$NS-$1; echo "$new" >>"$DIR/cgroups"; mkdir -p "$new"
        if [[ $c == cpuset ]]; then cp "$own"/cpuset.{cpus,mems} "$new"; fi
        echo $BASHPID >"$new/cgroup.procs"
    done
    exec env -i PATH="$PATH" TOOLS="$TOOLS" setsid -f nsenter --net="/run/netns/$NS-$1" \
        unshare --uts --ipc --mount --cgroup --pid --fork --mount-proc "$SELF" _init "$DIR" "$1" \
        </dev/null &>>"$DIR/log/$1"
}

init() { # Process 1 of a host. These mounts are seen by this host alone.
    hostname "$1"; mount --bind "$DIR/hosts" /etc/hosts; mount -t tmpfs tmpfs /run
    if [[ $1 == login ]]; then control_plane; else node "$1" $((${1#node} + 1)); fi
    while :; do sleep infinity & wait || :; done
}

api_server() {
    while :; do
        kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 10.78.0.1 \
            --secure-port 443 --service-cluster-ip-range 10.78.0.0/24 --authorization-mode RBAC \
            --tls-cert-file "$DIR/cert" --tls-private-key-file "$DIR/key" --token-auth-file "$DIR/tokens" \
            --service-account-issuer kubebed --service-account-key-file "$DIR/key" \
            --service-account-signing-key-file "$DIR/key" --kubelet-preferred-address-types InternalIP \
            --default-{not-ready,unreachable}-toleration-seconds=10 &>>"$DIR/log/apiserver" &
        echo $! >"$DIR/api.pid"
        wait $! || :
        while [[ -e $DIR/paused ]]; do sleep 0.1; done
    done
}

control_plane() { # The Service `kubernetes` gets the first address of the range, which is login's.
    local common=(--kubeconfig "$DIR/kubeconfig" --leader-elect=false --secure-port 0)
    etcd --data-dir /run/etcd --heartbeat-interval 20 --election-timeout 200 &>>"$DIR/log/etcd" &
    api_server &
    await "the API server" kubectl --kubeconfig "$DIR/kubeconfig" --cache-dir /run get --raw /readyz
    kube-scheduler "${common[@]}" &>>"$DIR/log/scheduler" &
    kube-controller-manager "${common[@]}" --root-ca-file "$DIR/cert" --node-monitor-period 2s \
        --node-monitor-grace-period 15s --service-account-private-key-file "$DIR/key" \
        --flex-volume-plugin-dir /run/flex &>>"$DIR/log/controllers" &
}

node() {
    local c s
    mkdir -p "$DIR/$1"/{lib,log} /run/{cni.d,sys}
    mount --bind "$DIR/$1/lib" /var/lib; mount --bind "$DIR/$1/log" /var/log
    mount -t sysfs sysfs /sys; mount -o remount,bind,ro /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup # The node sees no cgroup but its own.
    for c in "${CONTROLLERS[@]}"; do
        mount --mkdir -t cgroup -o "$c" cgroup "/sys/fs/cgroup/${c#*=}"
    done
    # A kubelet wants these machine-wide settings. It is shown files that hold them, and cannot
    # write the real ones; with protectKernelDefaults it does not try.
    for c in vm kernel fs; do mount --bind -o ro "/proc/sys/$c" "/proc/sys/$c"; done
    for s in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
        kernel/keys/root_max{keys=1000000,bytes=25000000}; do
        c=${s%=*}; echo "${s#*=}" >"/run/sys/${c##*/}"; mount --bind "/run/sys/${c##*/}" "/proc/sys/$c"
    done
    mount --make-rshared / # with this node's containers, not with the machine
    cat >/run/cni.d/bed.conf <<END
{"cniVersion": "1.0.0", "name": "bed", "type": "bridge", "isGateway": true, "ipam":
 {"type": "host-local", "subnet": "10.79.$2.0/24", "routes": [{"dst": "10.78.0.0/15"}]}}
END
    containerd --config "$DIR/containerd.toml" &>>"$DIR/log/containerd.$1" &
    await containerd ctr -n k8s.io images import "$TOOLS/image.tar"
    await "the API server" kubectl --kubeconfig "$DIR/kubeconfig" --cache-dir /run get --raw /readyz
    kubelet --config "$DIR/kubelet.yaml" --kubeconfig "$DIR/kubeconfig" --node-ip "10.78.0.$2" \
        &>>"$DIR/log/kubelet.$1" &
}

first() { # the host's process 1, which is the child of its `unshare`
    local p
    for p in $(ip netns pids "$NS-$1"); do
        if [[ $(cat "/proc/$p/comm" 2>/dev/null) == unshare ]]; then pgrep -P "$p"; return; fi
    done
    false
}
on() {
    local p; p=$(first "$1") || die "$1 is not running"
    exec nsenter -t "$p" --net --uts --ipc --mount --pid --wdns="$PWD" \
        env KUBECONFIG="$DIR/kubeconfig" KUBECACHEDIR="$DIR/cache" "${@:2}"
}
slay() { local p; p=$(first "$1") || return 0; kill -KILL "$p"; false; } # true once it is gone
ready() {
    local gpus='{"nvidia.com/gpu": "8"}'
    (on login kubectl get --raw "/api/v1/nodes/$1/proxy/healthz") &&
        (on login kubectl patch node "$1" --subresource status \
            -p "{\"status\": {\"capacity\": $gpus, \"allocatable\": $gpus}}") &&
        [[ $(on login kubectl get node "$1" -o 'jsonpath={.spec.taints}{.status.conditions[-1].status}') == True ]]
}

up() {
    local h
    (umask 077; mkdir "$DIR")
    trap down EXIT
    configure "$1"; wire
    for h in $(hosts); do (boot "$h"); done
    for h in $(hosts | tail -n +2); do await "$h" ready "$h"; done
    await "the service account" on login kubectl get sa/default cm/kube-root-ca.crt
    echo "ready /run/netns/$NS-login"
    read -r || :
}

down() {
    local h c
    for h in $(hosts) net; do
        [[ -e /run/netns/$NS-$h ]] || continue
        await "$h to end" slay "$h"; ip netns del "$NS-$h"
    done
    [[ ! -e $DIR/cgroups ]] || for c in $(<"$DIR/cgroups"); do
        [[ ! -d $c ]] || await "cgroup $c" find "$c" -depth -type d -delete
    done
    rm -rf --one-file-system "$DIR"
}

CMD=$1 DIR=$2; shift 2
NS=kb$(cksum <<<"$DIR" | cut -d' ' -f1)
case $CMD in
    up) up "$@" ;;
    pause-api) touch "$DIR/paused"; on login sh -c "kill -KILL $(<"$DIR/api.pid")" ;;
    resume-api) rm "$DIR/paused"; await "the API server" on login kubectl get --raw /readyz ;;
    _init) init "$1" ;;
    *) die "unknown command $CMD" ;;
esac
