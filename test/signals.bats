#!/usr/bin/env bats
# SIGINT and SIGTERM finish what is in hand, promptly.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # quoted scripts; variables that helpers set
load helpers/common

setup() {
	common_setup
	tank-mktopic t
}

is_asleep() {
	[[ $(<"/proc/$1/stat") == *'(tank-'*') S '* ]]
}

@test "append: a signal stores and syncs whole lines, names a partial one, and ends it" {
	for signal in INT TERM; do
		start_fed tank-append t --receipt >receipts 2>messages
		printf '%s\nhalf' $signal >&7
		wait_until eval '[[ $(tank-cat t --tail 1) == "$signal" ]]'
		kill -$signal "$pid"
		finish "$pid" $((128 + $(kill -l $signal)))
		has_lines 1 receipts
		grep 'line 2: .*before the line was complete; 1 record stored' messages
		rm "$BATS_TEST_TMPDIR"/feed.*
	done
	prints $'INT\nTERM' tank-cat t
}

@test "append: lines that wait in its pipe when the signal comes are stored" {
	start_fed tank-append t --receipt >receipts
	echo 0 >&7
	wait_until has_lines 1 receipts
	kill -STOP "$pid"
	seq 5000 >&7
	kill -TERM "$pid"
	kill -CONT "$pid"
	finish "$pid" 143
	tank-cat t | cmp - <(seq 0 5000)
}

@test "append: a signal in the middle of a file leaves a beginning of it, all with receipts" {
	needs_strace
	numbered 1 60000 >input
	expect 143 "${STRACE[@]}" -P "$WORK/input" -e inject=read:signal=TERM:when=3 \
		tank-append t --receipt input
	stored=$((${output##* } + 1))
	((stored > 1 && stored < 60000))
	said "input.*line $((stored + 1))" "$stored records stored"
	tank-cat t | cmp - <(numbered 1 $stored)
}

@test "append: the same signal twice at once, as timeout sends it, still stores what was read" {
	needs_strace
	numbered 1 60000 >input
	expect 143 "${STRACE[@]}" -P "$WORK/input" -e inject=read,close:signal=TERM:when=1 \
		tank-append t --receipt input
	assert_output --regexp '^0 0 [0-9]+$'
}

@test "append: a signal that it was started to ignore stays ignored" {
	start_fed env --ignore-signal=INT tank-append t --receipt >receipts
	echo a >&7
	wait_until has_lines 1 receipts
	kill -INT "$pid"
	echo b >&7
	end_feed
	finish "$pid"
	prints $'a\nb' tank-cat t
}

@test "append: while it waits for a lock, a later signal ends it" {
	exec 8<"$TANK_DIR/t/0"
	flock 8
	start tank-append t -m never 8<&-
	wait_until grep -qE -e "-> FLOCK .* $pid " /proc/locks
	wait_until eval 'kill -TERM "$pid"; has_ended "$pid"'
	finish "$pid" 143
	exec 8<&-
	prints '' tank-cat t
}

@test "cat: a follower exits 0 on a signal" {
	tank-append t -m a
	for signal in INT TERM; do
		start tank-cat t -f >$signal
		wait_until has_lines 1 $signal
		kill -$signal "$pid"
		finish "$pid"
	done
}

@test "cat: an unfinished read dies by the signal, after whole records" {
	needs_strace
	numbered 1 30000 | tank-append t
	expect 143 bash -c '"$@" >seen' - "${STRACE[@]}" -e inject=write:signal=TERM:when=2 tank-cat t
	count=$(wc -l <seen)
	((count > 0 && count < 30000))
	cmp seen <(numbered 1 "$count")
}

@test "cat: a signal ends it though its reader has stalled" {
	numbered 1 30000 | tank-append t
	mkfifo pipe
	exec 8<>pipe
	start tank-cat t >pipe
	read -r -u 8
	wait_until is_asleep "$pid"
	kill -TERM "$pid"
	finish "$pid" 143
}
