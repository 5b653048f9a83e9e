#!/usr/bin/env bash
# A one-node Slurm on the loopback interface, for trying `mlsctl reproduce --executor slurm`.
#
#   apt-get install --no-install-recommends slurm-wlm
#   eval "$(scripts/start_slurm.sh start DIR)"     # as root; exports SLURM_CONF
#   scripts/start_slurm.sh stop DIR
#
# Its configuration, key, state and logs all stay in DIR. Jobs in the partition `urgent` pre-empt
# those in the default one. SLURM_PORT and the port after it must be free.
set -euo pipefail

action=${1:?usage: $0 start|stop DIR}
home=$(realpath -m "${2:?usage: $0 start|stop DIR}")
port=${SLURM_PORT:-16817}
export SLURM_CONF=$home/slurm.conf

configure() {
    mkdir -p "$home"/{state,spool}
    [[ -f $home/munge.key ]] || mungekey --create --keyfile "$home/munge.key"
    cat >"$SLURM_CONF" <<CONF
ClusterName=mlsctl
SlurmctldHost=$(hostname -s)($address)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
# Listen only on the address of the host's name, which start() has checked.
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$home/munge.socket,cred_expire=10
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
# No control groups, which a container may not be allowed to make.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
NodeName=node NodeHostname=$(hostname -s) NodeAddr=$address CPUs=$(env -u OMP_NUM_THREADS nproc) RealMemory=$(free -m | awk '/^Mem/ {print $2}')
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
CONF
}

start() {
    address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')
    if [[ $address != 127.* ]]; then
        echo "The host's name is not a loopback address, so Slurm would listen on the network." >&2
        exit 1
    fi
    configure
    # --force: munged would refuse a folder under /tmp.
    munged --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
        --pid-file "$home/munged.pid" --log-file "$home/munged.log" --seed-file "$home/munge.seed"
    slurmctld -c
    slurmd -N node
    for _ in {1..60}; do
        if [[ $(sinfo -h -p main -o %t 2>/dev/null) == idle ]]; then
            printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
            return
        fi
        sleep 0.5
    done
    echo "Slurm did not come up: see the logs in $home." >&2
    stop
    exit 1
}

stop() {
    [[ -f $home/slurmctld.pid ]] && scancel --partition=main && scancel --partition=urgent
    for _ in {1..80}; do
        [[ -f $home/slurmctld.pid && -n $(squeue -h) ]] || break
        sleep 0.5
    done
    for daemon in slurmd slurmctld munged; do
        [[ -f $home/$daemon.pid ]] || continue
        pid=$(<"$home/$daemon.pid")
        if [[ $(ps -o comm= -p "$pid") == "$daemon" ]]; then
            kill "$pid"
            while [[ $(ps -o state= -p "$pid") == [^Z] ]]; do sleep 0.1; done
        fi
        rm -f "$home/$daemon.pid"
    done
}

case $action in
    start | stop) "$action" ;;
    *) echo "usage: $0 start|stop DIR" >&2 && exit 2 ;;
esac
