# The object stores of the S3 tests and benchmark: from PATH, else from conda-forge into build/.
ifneq ($(filter s3,$(KEPT_PARTS)),)
S3_STORES := $(BUILD)/s3
INTEROP_PACKAGES += curl

.PHONY: setup-stores
setup-interop: setup-stores

setup-stores:
	@missing=; \
	for store in minio:minio-server weed:seaweedfs; do \
		PATH="$$PATH:$(S3_STORES)/bin" command -v "$${store%:*}" >/dev/null || \
			missing="$$missing $${store#*:}"; \
	done; \
	[ -n "$$missing" ] || exit 0; \
	command -v micromamba >/dev/null || { \
		echo "The S3 tests need minio and weed on PATH, or micromamba to fetch them." >&2; \
		exit 1; \
	}; \
	[ -d $(S3_STORES)/conda-meta ] && verb=install || verb=create; \
	micromamba $$verb -q -y -p $(abspath $(S3_STORES)) --override-channels -c conda-forge $$missing
endif
