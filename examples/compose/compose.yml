# An app and its database, with the app behind Postern. Both are played by
# busybox: put in your own images. Build the postern image from the Dockerfile.
services:
  app:
    image: busybox
    command: [sh, -c, "echo hello from the app > /tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
    stop_signal: SIGKILL
    network_mode: service:namespace
    volumes: [handout:/run/postern:ro]
    depends_on:
      gateway: {condition: service_healthy}

  db:
    image: busybox
    command: [sh, -c, "echo hello from the database > /tmp/index.html; exec httpd -f -p 5432 -h /tmp"]
    stop_signal: SIGKILL
    # A sibling is not under the policy, so this one gets no way out.
    networks: [back]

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
    networks: [default, back]
    ports: ["127.0.0.1:8080:8080"] # the gateway relays what the policy publishes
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

networks:
  back: {internal: true}
