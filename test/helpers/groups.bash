# For tests of consumer groups. Load it after common.
# shellcheck shell=bash

# positions TOPIC GROUP: the saved position in each partition, on one line.
positions() {
	tank-group list "$1" "$2" -J | jq .position | xargs
}

# is_at POSITIONS TOPIC GROUP
is_at() {
	[[ $(positions "$2" "$3" 2>/dev/null) == "$1" ]]
}

# waits_for_lock FILE: some process is blocked on a lock of it.
waits_for_lock() {
	grep -qE -- "-> .*:$(stat -c %i "$1") " /proc/locks
}
