#!/bin/sh
# The test of the packages builds them in a closed network, so nfpm comes first.
exec make -s -C "$(dirname "$0")/../.." dist-tools
