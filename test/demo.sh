#!/usr/bin/env bash
# The main job on a real log file, in a temporary directory, showing each command.
set -eu

scratch=$(mktemp -d)
follower=
trap '[[ -z $follower ]] || kill "$follower"; rm -rf "$scratch"' EXIT
export TANK_DIR=$scratch/data

# Minimal images empty dpkg's log; its list of packages is always there.
for input in /var/log/dpkg.log /var/lib/dpkg/status /etc/passwd; do
	[[ -s $input && -r $input ]] && break
done

show() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}

echo "The data directory is TANK_DIR=$TANK_DIR; it is removed at the end."
show 'tank-mktopic logs -p 4 -c log.segment.bytes=64mb'
show "tank-append logs $input"
show "tank-cat logs --since 1hour -F '%p:%o %s\\n' | tail -n 3"
show "tank-cat logs | cmp - $input && echo 'the same, byte for byte'"
show 'tank-ls logs'

printf '\n$ %s\n' "tank-cat logs -f | grep -m 1 'install tank:' &"
mkfifo "$scratch/followed"
tank-cat logs -f >"$scratch/followed" &
follower=$!
timeout 60 grep -m 1 'install tank:' <"$scratch/followed" >"$scratch/seen" &
filter=$!
show "tank-append logs -k tank -H from=demo -m 'install tank: seen by the follower'"
wait "$filter"
cat "$scratch/seen"
wait "$follower" || true # it ends by SIGPIPE once its reader has gone
follower=

show 'tank-cat logs -k tank -J'
