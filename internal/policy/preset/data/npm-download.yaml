# The npm preset, for downloading only
#
# TLS is opened, and only GET and HEAD pass, so nothing can be published.
# The audit, which npm sends as a POST, is switched off.
environment:
  set: {npm_config_audit: "false"}
