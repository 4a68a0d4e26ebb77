#!/usr/bin/env bash
# Usage: write-bucket.sh VERSION, with that release's commands and minio on PATH.
#
# Leaves every kind of object, and the data directories of their owner and of a follower that is
# behind, in VERSION/bucket.tar.gz. Beside it are the records and positions that
# interop/s3-released.bats expects of a clone. A release's files are never written again.
set -euo pipefail -o noclobber

here=$(realpath "${0%/*}")
release=$here/$1
mkdir -p "$release"
HELPERS=${here%/*}/helpers TANK_BUILD=${here%/test/*}/build PYTHON=python3
WORK=$(mktemp -d /tmp/tank-release.XXXXXX)
export TZ=UTC LC_ALL=C
# shellcheck source=test/helpers/s3.bash
source "$HELPERS/s3.bash"
# shellcheck source=test/released/bucket.bash
source "$here/bucket.bash"
# shellcheck source=test/released/contents.bash
source "$here/contents.bash"

wait_until() {
	local deadline=$((SECONDS + 90))
	until "$@"; do
		((SECONDS < deadline)) && sleep 0.1 || return
	done
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

# hourly TOPIC FIRST LAST: a batch for each number, stamped that many hours into 2020.
hourly() {
	for ((n = $2; n <= $3; n++)); do
		echo "{\"key\":\"k$n\",\"payload\":\"$n\",\"ts\":$((1577836800000 + n * 3600000))}" |
			tank-append -J "$1"
	done
}

trap 'store_stop; rm -rf "$WORK"' EXIT
cd "$WORK"
store_start minio
use_store
use_prefix released
make_keys a b gone

# Two owners, a revoked founder, an expired beginning and a fork that still reads it.
use_machine gone
remote_topic plain -c log.segment.bytes=150 -c local.retention.bytes=1
hourly plain 0 3
tank-cat plain -g late -c 1 >/dev/null
tank-sync plain
add_machine a plain
use_machine a
tank-sync --take-over plain
tank-sync --revoke "$(on gone tank-sync --key)" plain
add_machine b plain
hourly plain 4 7
tank-cat plain -g 'night shift' -c 5 >/dev/null
tank-sync plain
tank-branch plain fork --at 5
tank-append plain+fork -m forked
tank-sync plain+fork
tank-retain plain -p 0 --before-offset 2

remote_topic mended
for word in one two six; do tank-append mended -m $word; done
tank-cat mended -g late -c 1 >/dev/null
printf X | dd of=a/mended/0/00000000000000000000.log bs=1 seek=139 conv=notrunc status=none
tank-fsck mended --repair >/dev/null 2>&1

# One order, a setting of one partition, and a switch that the follower has yet to learn of.
remote_topic ordered -p 2 -c offset.scope=topic -c compression.type=zstd
tank-config ordered -p 1 flush.secs=7
hourly ordered 0 5
tank-cat ordered -g audit -c 4 >/dev/null
tank-sync ordered
add_machine b ordered
tank-branch ordered wide --partitions 3
tank-branch ordered --switch wide
tank-sync --all

on new tank-sync --clone "$URL" --all
on new all_records >"$release/bucket-records.jsonl"
on new all_positions >"$release/bucket-positions.jsonl"
tank-append plain -m unpushed
save_objects
tar -c --sort name --owner 0 --group 0 --numeric-owner a b objects objects.txt |
	gzip -9n >"$release/bucket.tar.gz"
