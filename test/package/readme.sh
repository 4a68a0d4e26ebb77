#!/bin/bash
# readme.sh README: types the README's example, and fails unless it prints what is shown there.
# It needs only the commands on PATH, so it also runs where nothing else is installed.
set -u

# shellcheck disable=SC2016 # the backquotes are Markdown's
shown=$(sed -n '/^```console$/,/^```$/{/^```/!p}' "$1")
[[ $shown ]] || exit
while IFS= read -r line; do
	[[ $line == '$ '* ]] || continue
	echo "$line"
	timeout 30 bash -c "${line:2}" </dev/null 2>&1 || echo "exit status $?"
done <<<"$shown" | diff - <(echo "$shown")
