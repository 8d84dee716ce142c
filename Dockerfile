# An image with nothing but the static binary and the public CA certificates.
# It serves `postern sidecar`, `postern kube` and `postern monitor`; see docs/containers.md and docs/kubernetes.md.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /postern ./cmd/postern

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /postern /usr/local/bin/postern
# The policy is /etc/postern/policy.yaml, and records go to /var/lib/postern.
ENV HOME=/ XDG_CONFIG_HOME=/etc XDG_STATE_HOME=/var/lib
ENTRYPOINT ["/usr/local/bin/postern"]
