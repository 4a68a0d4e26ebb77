# make setup-fuzz fuzz: runs each libFuzzer target in test/fuzz under ASan and UBSan.
# make fuzz ONLY='json batch' FUZZ_SECONDS=20 runs only those, each for that long.
FUZZ_SECONDS ?= 300
FUZZ_TARGETS := $(or $(ONLY),$(basename $(notdir $(call kept,test/fuzz/*.c))))
FUZZ_SUPPORT := $(call objects,$(wildcard test/fuzz/support/*.c))

.PHONY: setup-fuzz fuzzers fuzz

setup-fuzz: setup
	$(call install_packages,clang libclang-rt-dev llvm)

fuzzers:
	@$(MAKE) --no-print-directory $(FUZZ_TARGETS:%=$(BUILD)/fuzz/seeds/%) BUILD=$(BUILD)/fuzz \
		CC=clang HARDENING= LDFLAGS=-fsanitize=fuzzer \
		CFLAGS='-O1 -g -fno-omit-frame-pointer $(SANITIZERS) -fsanitize=fuzzer-no-link'

fuzz: fuzzers
	@test/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# support/harness.c says why these calls are replaced.
$(BUILD)/targets/%: $(BUILD)/obj/test/fuzz/%.o $(FUZZ_SUPPORT) $(ARCHIVES)
	@mkdir -p $(@D)
	$(call show,LD) $(CC) $(TANK_CFLAGS) $(TANK_LDFLAGS) -o $@ $^ $(TANK_LIBS) \
		-Wl,--wrap=usleep,--wrap=inotify_init1,--wrap=socket

$(BUILD)/seeds/%: $(BUILD)/targets/%
	@rm -rf $@ $@.new && mkdir -p $@.new
	$(call show,SEED) $< --sow $@.new && mv $@.new $@
