#!/usr/bin/env bash
# A one-node Grid Engine, for tests. Needs root and Debian or Ubuntu.
#   scripts/local_grid_engine.sh install | start DIR | stop DIR
# It runs in a network namespace of its own. While it does, DIR/enter runs a command there, with its settings.
set -euo pipefail
dir=$(realpath -m "${2:-.}")
space=cvdist-sge-$(basename "$dir")
case "${1:-}" in
install)
    command -v qconf >/dev/null && [ -x /usr/sbin/sge_qmaster ] && [ -x /usr/sbin/sge_execd ] && exit
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 apt-get install -y -qq --no-install-recommends \
        gridengine-master gridengine-exec gridengine-client iproute2 >/dev/null
    ;;
start)
    ip netns add "$space"
    ip -n "$space" link set lo up
    mkdir -p "$dir/default/common" "$dir/qmaster/job_scripts" "$dir/execd" "$dir/spooldb"
    for part in bin lib util utilbin; do ln -s "/var/lib/gridengine/$part" "$dir/$part"; done
    # Debian's own way of naming a host, which cvdist must see through.
    printf '127.0.0.1 localhost\n127.0.1.1 node\n' >"$dir/hosts"
    cat >"$dir/enter" <<ENTER
#!/usr/bin/env bash
export SGE_ROOT='$dir' SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
exec ip netns exec '$space' unshare --uts sh -c 'hostname node && mount --bind "\$SGE_ROOT/hosts" /etc/hosts && exec "\$@"' - "\$@"
ENTER
    chmod +x "$dir/enter"
    echo node >"$dir/default/common/act_qmaster"
    echo "node localhost" >"$dir/default/common/host_aliases"
    sed -e 's/^admin_user.*/admin_user none/' -e "s|/var/spool/gridengine|$dir|" /usr/share/gridengine/default-bootstrap \
        >"$dir/default/common/bootstrap"
    sed -e "s|/var/spool/gridengine|$dir|" -e 's/^\(min_[ug]id\).*/\1 0/' -e 's/^load_report_time.*/load_report_time 00:00:02/' \
        /usr/share/gridengine/default-configuration >"$dir/configuration"
    tools=/usr/lib/gridengine resources=/usr/share/gridengine/util/resources
    "$dir/enter" $tools/spoolinit berkeleydb libspoolb "$dir/spooldb" init
    "$dir/enter" $tools/spooldefaults configuration "$dir/configuration"
    "$dir/enter" $tools/spooldefaults complexes $resources/centry
    "$dir/enter" $tools/spooldefaults usersets $resources/usersets
    "$dir/enter" $tools/spooldefaults pes $resources/pe
    "$dir/enter" $tools/spooldefaults managers root
    "$dir/enter" $tools/sge_qmaster
    for _ in $(seq 40); do "$dir/enter" qconf -as node >/dev/null 2>&1 && break || sleep 0.5; done
    "$dir/enter" qconf -ssconf | sed -e 's/^schedule_interval.*/schedule_interval 0:0:1/' >"$dir/scheduler"
    "$dir/enter" qconf -Msconf "$dir/scheduler"
    "$dir/enter" qconf -sq | sed -e 's/^qname.*/qname all.q/' -e 's/^hostlist.*/hostlist node/' -e 's/^slots.*/slots 16/' \
        -e 's/^pe_list.*/pe_list smp/' -e 's/^load_thresholds.*/load_thresholds NONE/' >"$dir/queue"
    "$dir/enter" qconf -Aq "$dir/queue"
    "$dir/enter" $tools/sge_execd
    for _ in $(seq 60); do
        "$dir/enter" qhost | grep '^node' | grep -qv ' - *$' && exit
        sleep 0.5
    done
    echo "Grid Engine did not come up; see $dir/qmaster/messages" >&2
    exit 1
    ;;
stop)
    ip netns pids "$space" | xargs -r kill -9 # the namespace is this script's, and so is all that runs in it
    ip netns delete "$space"
    ;;
*)
    sed -n '2,4s/^# //p' "$0" >&2
    exit 2
    ;;
esac
