# A dev container behind Postern. Put in your own image for busybox, and build
# the postern image from the Dockerfile.
services:
  dev:
    image: busybox
    command: [sleep, infinity]
    stop_signal: SIGKILL
    network_mode: service:namespace
    volumes:
      - ..:/workspace
      - .:/workspace/.devcontainer:ro # or the task could rewrite its own policy
      - handout:/run/postern:ro
    depends_on:
      gateway: {condition: service_healthy}

  # Owns a network namespace with no link, and lends its sockets to the gateway.
  namespace:
    image: postern
    command: [sidecar, namespace]
    network_mode: none
    cap_drop: [ALL]
    cap_add: [NET_ADMIN, NET_RAW]
    read_only: true
    volumes: [link:/run/postern-link]

  # Enforces the policy and keeps the record.
  gateway:
    image: postern
    command: [sidecar]
    cap_drop: [ALL]
    read_only: true
    restart: on-failure
    depends_on: [namespace]
    volumes:
      - ./policy.yaml:/etc/postern/policy.yaml:ro
      - link:/run/postern-link
      - handout:/run/postern
      - records:/var/lib/postern
    healthcheck:
      test: [CMD, postern, sidecar, health]
      interval: 1s
      start_period: 30s

volumes:
  link: # never give the task this one
  handout: # the CA certificate and placeholders; nothing secret
  records:
