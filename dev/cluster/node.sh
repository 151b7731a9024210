#!/usr/bin/env bash
# The first process of a node, in its own network, PID and mount namespaces.
#   node.sh CGROUP DIRECTORY HOSTNAME
# DIRECTORY holds containerd.toml and commands, whose lines are the kubelet's and kube-proxy's command lines.
set -euo pipefail
cgroup=$1 directory=$2

cgroup_mounts() { awk '$3 ~ /^cgroup2?$/ {print $2, $3, $4}' /proc/self/mounts; }
unified() { [ -e /sys/fs/cgroup/cgroup.controllers ]; }

# Move into a child of the caller's cgroup, so that pods stay under the caller's own limits. In a unified
# hierarchy a cgroup with processes cannot share its controllers, so there the node goes under the root.
enter_child_cgroup() {
  local path type options own
  while read -r path type options; do
    if unified; then own=/
    elif [ "$type" = cgroup2 ]; then own=$(sed -n 's/^0:://p' /proc/self/cgroup)
    else own=$(grep -E ":([^:]*,)?${options##*,}(,[^:]*)?:" /proc/self/cgroup | cut -d: -f3); fi
    own=$path${own%/}
    if unified; then share_controllers; fi
    mkdir -p "$own/$cgroup"
    echo "$own/$cgroup" >>"$directory/cgroups"
    if [ "$type" = cgroup ] && [ -e "$own/cpuset.mems" ]; then
      cat "$own/cpuset.cpus" >"$own/$cgroup/cpuset.cpus"
      cat "$own/cpuset.mems" >"$own/$cgroup/cpuset.mems"
    fi
    echo $$ >"$own/$cgroup/cgroup.procs"
  done < <(cgroup_mounts)
}

share_controllers() { sed -E 's/[^ ]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control; }

if [ -z "${IN_CHILD_CGROUP:-}" ]; then
  enter_child_cgroup
  IN_CHILD_CGROUP=1 exec unshare --cgroup bash "$0" "$@"
fi

echo "$3" >/proc/sys/kernel/hostname
mounts=$(cgroup_mounts)
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r path type options; do
  mkdir -p "$path" && mount -t "$type" -o "$options" "$type" "$path"
done <<<"$mounts"
if unified; then
  mkdir -p /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  share_controllers
fi

cd "$directory"
mkdir -p lib log sysctl
mount -t tmpfs tmpfs /run
mount --bind lib /var/lib
mount --bind log /var/log
mount --make-rshared /
# The kubelet insists on these machine-wide settings: show it files that already hold them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  path=sysctl/$(basename "${setting%=*}")
  echo "${setting#*=}" >"$path" && mount --bind "$path" "/proc/sys/${setting%=*}"
done

containerd --config containerd.toml >containerd.log 2>&1 &
until [ -S containerd.sock ]; do sleep 0.1; done
source commands
wait
