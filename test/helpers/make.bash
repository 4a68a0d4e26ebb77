# For tests of the Makefile.
# shellcheck shell=bash disable=SC2154 # common.bash sets them

# make_built ARGUMENT...: on the commands under test, which it must not build again with other flags.
make_built() {
	make -s -C "$ROOT" -o all BUILD="$TANK_BUILD" "$@"
}

# make_fresh ARGUMENT...: with an empty build directory.
make_fresh() {
	make -s -C "$ROOT" BUILD="$WORK/build" "$@"
}
