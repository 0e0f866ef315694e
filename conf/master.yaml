# Settings of croupier-master. docs/configuration.md is the reference.
#
#   croupier-master --config conf/master.yaml
#
# A line such as "#key: value" shows a default; remove the # to change it.

master:
  # The embedded store: applications, placements and receipts. Keep it on a disk that survives a restart.
  dir: /var/lib/croupier/master

  # The default serves only this machine. 0.0.0.0 or "::" listens on every interface; there is no authentication, so
  # use those only on a network that you trust.
  #host: 127.0.0.1

  # The name that others connect to. Set it behind NAT, or on a machine with several networks.
  #advertise: auto

  # For clients and workers.
  #rpc_port: 9097

  # For /, /metrics, /healthz and /readyz.
  #http_port: 9098

  # Silence after which a worker counts as lost.
  #worker_timeout: 30s

log:
  # debug, info, warning or error.
  #level: info
