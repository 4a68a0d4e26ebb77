# For tests of brokers' files. Load it after helpers/common.
# shellcheck shell=bash disable=SC2154 # common.bash sets the variables

foreign() {
	"$PYTHON" "$HELPERS/foreign.py" "$@"
}

# as_expected ARGUMENT...: what tank-cat reads, in the form of the samples' expected files.
as_expected() {
	tank-cat -J "$@" | foreign tsv
}

# Makes $TANK_DIR a copy of the directory that the TANK broker wrote.
use_tank_samples() {
	needs_samples
	needs_kafka_python
	cp -r "$TANK_SAMPLES/tank/data/." "$TANK_DIR"
	chmod -R u+w "$TANK_DIR"
	# shellcheck disable=SC2034 # for the tests
	EXPECTED=$TANK_SAMPLES/tank/expected
}

# obeys_tank TOPIC [PARTITION]: the broker's rules hold, and it would read what tank-cat reads.
obeys_tank() {
	foreign tank "$TANK_DIR/$1/${2:-0}" >theirs.tsv &&
		as_expected "$1" -p "${2:-0}" | cmp - theirs.tsv && quietly tank-fsck "$1"
}

# under_limits COMMAND...: it ends within 200 MB and ten seconds of processor time.
under_limits() {
	local status=0
	(ulimit -t 10 && exec /usr/bin/time -q -f %M -o peak "$@") || status=$?
	# A sanitizer's own memory would be most of it.
	[[ $TANK_BUILD == */asan ]] || (($(<peak) < 200000)) || return 90
	return "$status"
}
