.PHONY: soak flood

SEED ?= 1
SEEDS ?= $(SEED)

# The control plane inherits GOGC, and so leaves more of a small machine to the schedulers, which do not.
soak: build control-plane ## Run random work under faults; SEED=7 or SEEDS=1-20, and SOAK_FLAGS=-help lists the rest
	@$(call go-build,bin/soak,./test/soak/cmd,$(LDFLAGS))
	GOGC=400 bin/soak -seeds='$(SEEDS)' $(SOAK_FLAGS)

flood: build control-plane ## Run the flood at full size: 10,000 impossible pods and 1,000 NodeGroups
	go test -ldflags='$(LDFLAGS)' -count=1 -timeout 20m -v ./test/integration/trust -run Flood -full
