VERSION := 0.1.0

PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# Each is a pkg-config name and the Debian package that has it.
LINKED := libisal:libisal-dev libcjson:libcjson-dev libxxhash:libxxhash-dev
LOADED_ON_USE := zlib:zlib1g-dev snappy:libsnappy-dev liblz4:liblz4-dev libzstd:libzstd-dev
LIBRARIES := $(LINKED) $(LOADED_ON_USE)
modules = $(foreach library,$(1),$(firstword $(subst :, ,$(library))))
packages = $(foreach library,$(1),$(lastword $(subst :, ,$(library))))

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla
HARDENING ?= -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection
# Expanded late, so that `make setup demo` asks pkg-config only after installing it.
TANK_CPPFLAGS = -Ilib -Icmd -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DTANK_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(call modules,$(LIBRARIES)))) \
	$(CPPFLAGS)
TANK_CFLAGS = -std=c11 -pthread -fPIE $(WARNINGS) $(HARDENING) $(CFLAGS)
TANK_LDFLAGS = -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
TANK_LIBS = $(shell $(PKG_CONFIG) --libs $(call modules,$(LINKED))) -ldl $(LDLIBS)

LIB_SOURCES := $(wildcard lib/*/*.c)
# What one command needs beyond its own short file is in a directory beside it.
PART_SOURCES := $(wildcard cmd/*/*.c)
MAIN_SOURCES := $(wildcard cmd/*.c)
SOURCES := $(LIB_SOURCES) $(PART_SOURCES) $(MAIN_SOURCES)
COMMANDS := $(MAIN_SOURCES:cmd/%.c=%)
BINARIES := $(COMMANDS:%=$(BUILD)/bin/%)
ARCHIVES := $(BUILD)/libcmd.a $(BUILD)/libtank.a
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all clean check-libraries
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BINARIES)

check-libraries:
	@missing=; \
	for library in $(LIBRARIES); do \
		$(PKG_CONFIG) --exists "$${library%%:*}" 2>/dev/null || \
			missing="$$missing $${library#*:}"; \
	done; \
	command -v $(PKG_CONFIG) >/dev/null || missing=" pkg-config"; \
	if [ -n "$$missing" ]; then \
		echo "Missing packages:$$missing. Install them, or run 'make setup'." >&2; \
		exit 1; \
	fi

$(BUILD)/obj/%.o: %.c Makefile | check-libraries
	@mkdir -p $(@D)
	$(CC) $(TANK_CPPFLAGS) $(TANK_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/libtank.a: $(call objects,$(LIB_SOURCES))
$(BUILD)/libcmd.a: $(call objects,$(PART_SOURCES))
$(ARCHIVES):
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/bin/%: $(BUILD)/obj/cmd/%.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(TANK_CFLAGS) $(TANK_LDFLAGS) -o $@ $^ $(TANK_LIBS)

clean:
	rm -rf $(BUILD)

include test/test.mk

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
