#!/usr/bin/env bash
# Usage: write.sh VERSION, with that release's commands on PATH.
#
# Leaves a data directory with every kind of local file in VERSION/files.tar.gz, and beside it the
# records and positions that released.bats expects. A release's directory is never written again.
set -euo pipefail

here=$(realpath "${0%/*}")
release=$here/$1
mkdir "$release"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export TANK_DIR=data TZ=UTC LC_ALL=C

keyed() {
	for ((n = $1; n <= $2; n++)); do echo "k$((n % 4)):$n"; done
}

tank-mktopic plain -p 2 -c log.segment.bytes=300
for codec in none gzip snappy lz4 zstd; do
	keyed 1 4 | sed "s/\$/ $(printf "$codec%.0s" {1..20})/" |
		tank-append plain -K : -H "codec=$codec" --compress $codec
done
printf 'gone:\nno key\n\n' | tank-append plain -K : -Z -p 0
tank-cat plain -g 'night shift' -c 3 >/dev/null

tank-mktopic table -c log.cleanup.policy=compact
keyed 1 12 | tank-append table -K :
tank-append table -k k0 -Z -m ''
tank-compact table --force

tank-mktopic expired -c log.segment.bytes=150
seq -f %0100.0f 3 | tank-append expired --id first
tank-cat expired -g late -c 1 >/dev/null
tank-retain expired -p 0 --before-offset 2

tank-mktopic mended
for word in one two six; do tank-append mended -m $word; done
tank-cat mended -g late -c 1 >/dev/null
printf X | dd of=data/mended/0/00000000000000000000.log bs=1 seek=139 conv=notrunc status=none
tank-fsck mended --repair >/dev/null 2>&1 || (($? == 3))

tank-mktopic shipped derived
seq 3 >access.log
tank-append shipped --resume access.log
tank-run shipped -g copier --to derived -- sed 's/^/copy /'

tank-mktopic bundles -c log.format=tank -c log.segment.bytes=100
for first in 1 5 9; do keyed $first $((first + 3)) | tank-append bundles -K :; done

tank-mktopic ordered -p 3 -c offset.scope=topic
keyed 1 8 | tank-append ordered -K :
tank-cat ordered -g audit -c 5 >/dev/null
tank-branch ordered fork --at 4
tank-append ordered+fork -m forked
tank-branch ordered wide --partitions 5

tank-mktopic served
exec 3< <(exec tank-serve --listen 127.0.0.1:0 2>&1)
server=$!
read -r _ _ address <&3
seq 3 | kcat -P -b "$address" -t served -X enable.idempotence=true
kill "$server"
wait "$server"

tank-mktopic flows counts alerts
mkdir licenses
events-license keygen --private-key vendor.key --public-key vendor.pem --bits 2048
events-license sign --private-key vendor.key --uuid trial --limit 100 --expires 2099-01-01 \
	>licenses/trial.json
seq -f '{"flow":%g}' 5 | tank-append flows
events-count -t flows -T counts --now '2026-12-24 12:00'
events-monitor -t counts -T alerts --licenses licenses --public-key vendor.pem --state monitor \
	--now '2026-12-24 12:01'

# shellcheck source=test/released/contents.bash
source "$here/contents.bash"
all_records >"$release/records.jsonl"
all_positions >"$release/positions.jsonl"
tar -c --sort name --owner 0 --group 0 --numeric-owner data access.log licenses monitor vendor.pem |
	gzip -9n >"$release/files.tar.gz"
