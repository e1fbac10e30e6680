# The Go code of the gRPC protocols, which is committed.

PROTOS := $(addprefix cluster-autoscaler/internal/integration/,providerserver/externalgrpc/externalgrpc.proto grpcexpander/grpcplugin/expander.proto)

.PHONY: proto proto-check
proto: ## Generate the code of the provider and expander protocols
	for proto in $(PROTOS); do go -C tools/protogen run . '$(CURDIR)'/$$proto; done

proto-check: ## Fail if that code is stale
	@fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	for proto in $(PROTOS); do \
		rm -f "$$fresh"/*; cp $$proto "$$fresh"; \
		go -C tools/protogen run . "$$fresh/$${proto##*/}"; \
		diff -r $${proto%/*} "$$fresh" || { echo 'The generated code is stale: run make proto.' >&2; exit 1; }; \
	done
