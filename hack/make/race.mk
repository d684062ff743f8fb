.PHONY: race bin/zonewise-scheduler-race

# The race detector needs cgo, so this compiles Kubernetes a second time.
bin/zonewise-scheduler-race:
	@echo 'Building $@. The first time takes many minutes.'
	@mkdir -p bin && export CGO_ENABLED=1 && $(call go-build,$@,-race ./cmd/scheduler,$(VERSION_LDFLAGS))

# The test programs are built as usual. test/rig runs this scheduler for them, and fails if it has written a report.
# It is several times slower, so the soak allows it more time.
race: export ZONEWISE_TEST_SCHEDULER = $(abspath bin/zonewise-scheduler-race)
race: plugin control-plane bin/zonewise-scheduler-race ## Run the integration tests and one soak SEED under the race detector
	CGO_ENABLED=1 go test -race ./internal/rules/limits/...
	go test -ldflags='$(LDFLAGS)' -vet=off -count=1 -p 1 -timeout 60m ./test/integration/...
	@$(call go-build,bin/soak,./test/soak/cmd,$(LDFLAGS))
	GOGC=400 bin/soak -seeds='$(SEED)' -lag=10s -patience=3m $(SOAK_FLAGS)
