.PHONY: bench

# The control plane inherits GOGC, and so leaves more of a small machine to the schedulers, which do not.
# GOMEMLIMIT keeps the API server from filling the machine at 5,000 nodes.
bench: build control-plane ## Measure stock beside zonewise; BENCH='-nodes 5000' passes flags, BENCH=-h lists them
	@$(call go-build,bin/bench,./test/bench,$(LDFLAGS))
	@GOGC=400 GOMEMLIMIT=9GiB bin/bench $(BENCH)
