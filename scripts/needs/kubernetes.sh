#!/bin/sh
# Puts the programs of a Kubernetes cluster, and Helm, at .tools/kubernetes.
set -eu
cd "$(dirname "$0")/../.."
target=$PWD/.tools/kubernetes
kubernetes=1.34.3
packages="kubernetes-server=$kubernetes kubernetes-node=$kubernetes kubernetes-client=$kubernetes
	etcd=3.4.16 cni-plugins=1.3.0 coredns=1.8.4 runc=1.4.1 kubernetes-helm=4.2.0"

[ "$(cat "$target/packages" 2>/dev/null)" != "$packages" ] || exit 0
if ! command -v micromamba >/dev/null; then
	echo "Please install micromamba. The tests fetch Kubernetes $kubernetes from conda-forge with it." >&2
	exit 1
fi
rm -rf "$target"
micromamba create -q -y -p "$target" -c conda-forge $packages
echo "$packages" >"$target/packages"
