# make test: the unit tests, then the bats files against the built commands.
# make test TESTS=test/tank-cat.bats runs only those named.
UNIT_SOURCES := $(call kept,test/unit/*.c)
UNIT_BINARIES := $(UNIT_SOURCES:test/unit/%.c=$(BUILD)/unit/%)
TESTS ?= $(UNIT_BINARIES) $(call kept,test/*.bats)

.PHONY: test

$(BUILD)/unit/%: $(BUILD)/obj/test/unit/%.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(call show,LD) $(CC) $(TANK_CFLAGS) $(TANK_LDFLAGS) -o $@ $^ $(TANK_LIBS) \
		$(shell $(PKG_CONFIG) --libs cmocka)

test: all $(UNIT_BINARIES)
	@TANK_BUILD=$(abspath $(BUILD)) TANK_COMMANDS="$(COMMANDS)" TANK_PAGES="$(PAGES)" \
		test/run $(TESTS)
