.PHONY: bench

bench: build control-plane ## Measure stock beside zonewise; BENCH='-nodes 5000' passes flags, BENCH=-h lists them
	@$(call go-build,bin/bench,./test/bench,$(LDFLAGS))
	@bin/bench $(BENCH)
