#!/usr/bin/env bash
# A one-node Slurm on loopback, for tests. Needs root and Debian or Ubuntu.
#   scripts/local_slurm.sh install | start DIR | stop DIR
# While it runs, Slurm's commands need SLURM_CONF=DIR/slurm.conf.
set -euo pipefail

case "${1:-}" in
install)
    command -v slurmctld >/dev/null && command -v munged >/dev/null && exit
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq slurm-wlm munge >/dev/null
    ;;
start)
    dir=$(realpath "$2") host=$(hostname -s)
    mkdir -p "$dir/state" "$dir/spool"
    (umask 077 && head -c 1024 /dev/urandom >"$dir/munge.key")
    munged --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" --pid-file="$dir/munged.pid" \
        --log-file="$dir/munged.log" --seed-file="$dir/munge.seed"
    cat >"$dir/slurm.conf" <<CONF
ClusterName=cvdist
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=${SLURM_TEST_PORT:-16817}
SlurmdPort=$((${SLURM_TEST_PORT:-16817} + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.socket,cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
MpiDefault=none
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000
PartitionName=debug Nodes=$host Default=YES State=UP
PartitionName=closed Nodes=$host State=DOWN
CONF
    export SLURM_CONF=$dir/slurm.conf
    slurmctld
    slurmd
    for _ in $(seq 60); do
        [ "$(sinfo -h -p debug -o %t 2>/dev/null)" = idle ] && exit
        sleep 0.5
    done
    echo "Slurm did not come up; see $dir/*.log" >&2
    exit 1
    ;;
stop)
    dir=$(realpath "$2")
    export SLURM_CONF=$dir/slurm.conf
    scancel --user "$(id -un)" || true
    for _ in $(seq 20); do [ -z "$(squeue -h)" ] && break || sleep 0.5; done
    for daemon in slurmd slurmctld munged; do
        [ -f "$dir/$daemon.pid" ] && kill "$(cat "$dir/$daemon.pid")" || true
    done
    ;;
*)
    sed -n '2,4s/^# //p' "$0" >&2
    exit 2
    ;;
esac
