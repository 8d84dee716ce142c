# Your npm registries, scoped ones included
#
# Asks `npm config list`, and gives the box a ~/.npmrc that names the same
# registries and holds no token.
