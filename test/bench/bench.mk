# What `make bench` compares with, beyond what the tests need.
.PHONY: setup-bench

# Debian's redis-server package would also start a service, and redis-tools has the same program.
setup-bench: setup-interop
	$(call install_packages,sqlite3 redis-tools)
