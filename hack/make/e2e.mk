.PHONY: e2e

bin/karpenter: $(wildcard hack/karpenter/*)
	$(call go-build,$@,.,$(LDFLAGS),hack/karpenter)

e2e: build control-plane bin/karpenter ## Run zonewise with the real Karpenter, on the local control plane
	go test -ldflags='$(LDFLAGS)' -tags e2e -count=1 -timeout 20m -v ./test/e2e
