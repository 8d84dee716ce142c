# The package sources that apt is set up with
#
# Asks `apt-get indextargets`. The box's system folders are read-only, so this
# serves `apt-get download` and containers that use the same sources.
