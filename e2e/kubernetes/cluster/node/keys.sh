#!/bin/bash
# Makes the cluster's keys. One certificate serves the API server, the kubelet and every client.
set -euo pipefail
cd "$STATE"
newKey=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
openssl req -x509 "${newKey[@]}" -keyout ca.key -out ca.crt -subj /CN=cluster
openssl req -x509 "${newKey[@]}" -keyout admin.key -out admin.crt -subj /O=system:masters/CN=admin -CA ca.crt -CAkey ca.key \
	-addext basicConstraints=CA:FALSE \
	-addext "subjectAltName=IP:127.0.0.1,IP:$NODE,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
