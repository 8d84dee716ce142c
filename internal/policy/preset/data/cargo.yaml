# Your Cargo registries
#
# Reads the registries and source replacements in Cargo's config.toml, and
# gives the box a ~/.cargo/config.toml with those alone. Download hosts, and
# the default registry, come from the indexes that Cargo has cached, so Cargo
# must have fetched a crate once outside the box.
