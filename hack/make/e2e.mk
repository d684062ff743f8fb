.PHONY: e2e

bin/karpenter: $(wildcard hack/karpenter/*)
	$(call go-build,$@,.,$(LDFLAGS),hack/karpenter)

# Cluster Autoscaler is not served as a Go module, so it cannot be built here. The tests
# run in their own directory, so a relative path is made absolute.
e2e: build control-plane bin/karpenter ## Run zonewise with the real Karpenter, and with CLUSTER_AUTOSCALER=PATH
	CLUSTER_AUTOSCALER='$(abspath $(CLUSTER_AUTOSCALER))' go test -ldflags='$(LDFLAGS)' -vet=off -tags e2e -count=1 -timeout 60m -v -run '$(RUN)' ./test/e2e
	@test -n '$(CLUSTER_AUTOSCALER)' || \
	echo 'The tests with Cluster Autoscaler DID NOT RUN. To run them, set CLUSTER_AUTOSCALER to the path of its binary.'
