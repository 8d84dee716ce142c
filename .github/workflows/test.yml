name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      # The tests run binaries from temporary folders, which no AppArmor profile names.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # The guests of the tests boot Debian's kernel, which Ubuntu's apt does not have.
      - name: Fetch Debian's kernel
        run: |
          docker run --rm -v "$PWD:/src" debian:12 /src/scripts/needs/vm.sh
          sudo chown -R "$USER" .tools
      - run: make build lint
      - run: make test
      - run: make dist
