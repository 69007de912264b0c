# `make test` installs what the tests need and runs them all. Each test-* target runs one kind,
# and installs nothing. PYTEST_FLAGS passes options on, such as `-k redis`.

include tests/unit/unit.mk
include tests/e2e/invented.mk
include $(wildcard tests/*/fuzz.mk tests/*/workloads.mk)

# Debian's own Python, since that is the one that its pytest is installed for.
PYTEST = BUILD=$(BUILD) /usr/bin/python3 -B -m pytest $(PYTEST_FLAGS)

.PHONY: test test-programs test-e2e test-vm

# The suites run one at a time, since some of them measure time.
test:
	tools/setup build test
	$(PARALLEL_MAKE) test-programs
	$(PARALLEL_MAKE) test-unit $(if $(wildcard tests/fuzz/fuzz.mk),test-fuzz)
	$(MAKE) --keep-going --jobs=1 test-e2e test-vm

test-programs: all examples workloads $(INVENTED) $(UNIT_TESTS)

test-e2e: all examples workloads $(INVENTED)
	$(PYTEST) tests/e2e --ignore tests/e2e/guests

test-vm: all workloads
	$(PYTEST) tests/e2e/guests
