# The Go code of the provider protocol, which is committed.

PROTO_DIR := cluster-autoscaler/internal/integration/providerserver/externalgrpc

.PHONY: proto proto-check
proto: ## Generate the code of the provider protocol
	go -C tools/protogen run . '$(CURDIR)/$(PROTO_DIR)/externalgrpc.proto'

proto-check: ## Fail if that code is stale
	@fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	cp $(PROTO_DIR)/externalgrpc.proto "$$fresh"; \
	go -C tools/protogen run . "$$fresh/externalgrpc.proto"; \
	diff -r $(PROTO_DIR) "$$fresh" || { echo 'The generated code is stale: run make proto.' >&2; exit 1; }
