# From the repository's root:
#
#     docker build --file deployments/Dockerfile --build-arg VERSION=$(git describe --always) --tag settle .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -tags timetzdata -ldflags "-s -w -X main.version=$VERSION" -o /settle ./cmd/settle

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /settle /usr/local/bin/settle
USER 65532:65532
# On this address the daemon refuses to start without SETTLE_TOKEN.
ENV SETTLE_HTTP_ADDR=:8470 SETTLE_CONFIG=/etc/settle/settle.yaml
EXPOSE 8470
ENTRYPOINT ["/usr/local/bin/settle"]
CMD ["run"]
