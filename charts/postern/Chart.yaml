apiVersion: v2
name: postern
description: Confines the network of unprivileged pods to an allowlist, and records what they do.
type: application
version: 0.1.0
# Native sidecars and ValidatingAdmissionPolicy are both on by default from 1.30.
kubeVersion: ">=1.30.0-0"
