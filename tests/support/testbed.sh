#!/bin/bash
# A small real cluster on one Linux machine, for root: the hosts login and node1..nodeN on a bridge
# with no route out, and the host outside, which reaches login alone. Each has its own network,
# name and /run, and each node its own process table. Files are shared, as they would be over NFS.
#
#   testbed up DIR N [--slurm]      print "ready", and stay up until standard input closes
#   testbed cut|heal DIR NODE       silently drop the node's packets, or stop doing so
#   testbed crash|boot DIR NODE     SIGKILL all its processes, or start it again
#
# DIR/run/HOST.pid names a process whose namespaces to enter. Hosts see $SERVERS/usr laid over /usr,
# and have the users root and, with the same key, guest. Logs are in DIR/log.
# $NODES, $PARTITIONS and $GRES replace the equal nodes of eight GPUs.
set -euo pipefail
SELF=$(realpath "$0")

die() { echo "testbed: $*" >&2; exit 1; }
hosts() { awk '/^10\.77\./ {print $2}' "$DIR/hosts"; }
has_slurm() { [[ -e $DIR/slurm.conf ]]; }
await() { # await WHAT COMMAND...
    local what=$1 end=$((SECONDS + 120))
    shift
    until "$@" &>/dev/null; do
        ((SECONDS < end)) || die "gave up on $what: $(tail -n 5 "$DIR"/log/*)"
        sleep 0.05
    done
}

write_names() {
    {
        printf '%s\n' "127.0.0.1 localhost" "10.78.0.1 gateway" "10.78.0.2 outside" "10.77.0.1 login"
        for ((i = 1; i <= N; i++)); do echo "10.77.0.$((i + 1)) node$i"; done
    } >"$DIR/hosts"
    printf '%s: files\n' passwd group shadow hosts services protocols >"$DIR/nsswitch.conf"
    printf '%s\n' "root:*:0:0::$DIR/home/root:/bin/bash" "sshd:*:101:65534::/run/sshd:/bin/false" \
        "guest:*:4242:4242::$DIR/home/guest:/bin/bash" "nobody:*:65534:65534::/:/bin/false" \
        >"$DIR/passwd"
    install -d -o 4242 -g 4242 "$DIR/home/guest"
}

write_ssh() {
    for key in id host_key authority; do ssh-keygen -q -t ed25519 -N '' -C "$key" -f "$DIR/$key"; done
    ssh-keygen -q -s "$DIR/authority" -h -I hosts -n "$(hosts | paste -sd,)" "$DIR/host_key.pub"
    cp "$DIR/id.pub" "$DIR/authorized_keys"
    for host in gateway $(hosts); do echo "$host $(<"$DIR/host_key.pub")"; done >"$DIR/known_hosts"
    printf '%s\n' "Host *" "User root" "IdentityFile $DIR/id" "IdentitiesOnly yes" \
        "UserKnownHostsFile $DIR/known_hosts" >"$DIR/ssh_config"
    printf '%s\n' "HostKey $DIR/host_key" "HostCertificate $DIR/host_key-cert.pub" \
        "AuthorizedKeysFile $DIR/authorized_keys" "TrustedUserCAKeys $DIR/authority.pub" \
        "Port 22" "Port 2222" "StrictModes no" "UsePAM no" "PasswordAuthentication no" \
        "KbdInteractiveAuthentication no" "PermitUserRC no" "SetEnv TMPDIR=$DIR/tmp" \
        >"$DIR/sshd_config"
}

write_slurm() {
    mkdir -p "$DIR"/{dev,state} $(hosts | sed "s|^|$DIR/spool/|")
    (umask 077; head -c 128 /dev/urandom >"$DIR/munge.key")
    for i in {0..7}; do mknod "$DIR/dev/gpu$i" c 1 3; done # Copies of /dev/null.
    local gres=${GRES:-"Name=gpu Type=fake File=DEV/gpu[0-7]"}
    echo "${gres//DEV/$DIR/dev}" >"$DIR/gres.conf"
    # cred_expire is also how long a requeued job must wait.
    printf '%s\n' ClusterName=testbed SlurmctldHost=login SlurmUser=root \
        "AuthInfo=socket=$DIR/munge.sock,cred_expire=5" "StateSaveLocation=$DIR/state" \
        "SlurmdSpoolDir=$DIR/spool/%n" "SlurmctldLogFile=$DIR/log/slurmctld" \
        "SlurmdLogFile=$DIR/log/slurmd.%n" ProctrackType=proctrack/linuxproc TaskPlugin=task/none \
        MpiDefault=none MailProg=/bin/true GresTypes=gpu,shard SlurmdParameters=config_overrides \
        SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory DefMemPerCPU=1024 \
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1 \
        ReturnToService=2 SlurmdTimeout=15 KillWait=10 \
        PreemptType=preempt/partition_prio PreemptMode=REQUEUE \
        "PartitionName=urgent Nodes=ALL PriorityTier=2" >"$DIR/slurm.conf"
    printf '%s\n' "${NODES:-NodeName=node[1-$N] CPUs=32 RealMemory=256000 Gres=gpu:fake:8}" \
        "${PARTITIONS:-PartitionName=main Nodes=ALL Default=YES}" >>"$DIR/slurm.conf"
}

wire() {
    local address host mac arp=()
    # Fixed ARP entries, since the kernel's cache of learnt ones is shared by all namespaces.
    for ((i = 1; i <= N + 1; i++)); do
        printf -v 'arp[i]' 'neigh add 10.77.0.%d lladdr 02:77:00:00:00:%02x dev eth0' $i $i
    done
    printf "netns add $NS-%s\n" net outside $(hosts) | ip -batch -
    {
        echo "link add br0 up type bridge"
        for host in $(hosts); do
            echo "link add $host up master br0 type veth peer name eth0 netns $NS-$host"
        done
    } | ip -n "$NS-net" -batch -
    grep '^10\.77\.' "$DIR/hosts" | while read -r address host; do
        printf -v mac '02:77:00:00:00:%02x' "${address##*.}"
        printf '%s\n' "link set lo up" "link set eth0 address $mac addrgenmode none" \
            "addr add $address/24 dev eth0" "link set eth0 up" "${arp[@]}" |
            ip -n "$NS-$host" -batch -
    done
    printf '%s\n' "link add eth1 up type veth peer name eth0 netns $NS-outside" \
        "addr add 10.78.0.1/24 dev eth1" | ip -n "$NS-login" -batch -
    printf '%s\n' "link set lo up" "addr add 10.78.0.2/24 dev eth0" "link set eth0 up" |
        ip -n "$NS-outside" -batch -
}

boot() {
    local own_processes=()
    [[ $1 != node* ]] || own_processes=(--pid --fork --kill-child --mount-proc)
    rm -f "$DIR/run/$1".*
    env -i PATH="$PATH" SERVERS="$SERVERS" setsid nsenter --net="/run/netns/$NS-$1" \
        unshare --uts --mount "${own_processes[@]}" "$SELF" _init "$DIR" "$1" \
        </dev/null &>>"$DIR/log/$1" &
    echo $! >"$DIR/run/$1.pid"
    disown
}

init() { # A host's first process: it starts the daemons, and then reaps orphans.
    echo "$1" >/proc/sys/kernel/hostname
    [[ ! -d $SERVERS/usr ]] || mount -t overlay overlay -o "lowerdir=$SERVERS/usr:/usr" /usr
    cp "$DIR/hosts" "$DIR/run/$1.hosts"
    mount --bind "$DIR/run/$1.hosts" /etc/hosts
    for file in nsswitch.conf passwd; do mount --bind "$DIR/$file" "/etc/$file"; done
    mount -t tmpfs tmpfs /dev/shm
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir /run/sshd
    export SLURM_CONF=$DIR/slurm.conf PATH=/usr/sbin:/usr/bin:/sbin:/bin
    if has_slurm && [[ $1 == login ]]; then
        munged --force --socket "$DIR/munge.sock" --key-file "$DIR/munge.key" \
            --log-file "$DIR/log/munged" --pid-file /run/munged.pid --seed-file /run/munged.seed
        slurmctld
    elif has_slurm && [[ $1 == node* ]]; then
        await munged test -S "$DIR/munge.sock"
        slurmd -b # Tell the controller that this node has rebooted.
    fi
    /usr/sbin/sshd -f "$DIR/sshd_config" -E "$DIR/log/sshd.$1" -o PidFile="$DIR/run/$1.sshd"
    while :; do sleep infinity & wait || :; done
}

all_idle() {
    local states
    states=$(SLURM_CONF=$DIR/slurm.conf nsenter -t "$(<"$DIR/run/login.pid")" --net --mount \
        /usr/bin/sinfo -h -p urgent -t idle -o '%D %t')
    [[ $states == "$N idle" ]]
}

slay() { # True once nothing is left in these namespaces.
    local pids
    pids=$(for namespace; do ip netns pids "$namespace"; done)
    # Frozen first, as in a real crash: srun has a child that cancels the step if srun dies before it.
    [[ -z $pids ]] || { kill -STOP $pids; kill -KILL $pids; false; }
}

down() {
    local all
    all=$(ip netns list | awk -v ours="$NS-" 'index($1, ours) == 1 {print $1}')
    if [[ -n $all ]]; then
        await "processes to end" slay $all
        printf 'netns del %s\n' $all | ip -batch -
    fi
    rm -rf "$DIR"
}

up() {
    N=$1
    mkdir -m 755 "$DIR" "$DIR"/{home,home/root,log,run}
    mkdir -m 1777 "$DIR/tmp"
    trap down EXIT
    write_names
    write_ssh
    [[ ${2:-} != --slurm ]] || write_slurm
    wire
    for host in outside $(hosts); do boot "$host"; done
    for host in outside $(hosts); do await "sshd on $host" test -s "$DIR/run/$host.sshd"; done
    ! has_slurm || await "Slurm's nodes" all_idle
    echo ready
    read -r || :
}

COMMAND=$1 DIR=$2
shift 2
NS=gangrun$(cksum <<<"$DIR" | cut -d' ' -f1)
case $COMMAND in
    up) up "$@" ;;
    cut) ip -n "$NS-net" link set "$1" nomaster ;;
    heal) ip -n "$NS-net" link set "$1" master br0 ;;
    crash) await "processes to end" slay "$NS-$1" ;;
    boot) boot "$1"; await "sshd on $1" test -s "$DIR/run/$1.sshd" ;;
    _init) init "$1" ;;
    *) die "unknown command $COMMAND" ;;
esac
