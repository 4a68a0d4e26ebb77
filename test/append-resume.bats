#!/usr/bin/env bats
# tank-append --resume
# shellcheck disable=SC2154,SC2317 # variables that helpers set; functions that sweep calls
load helpers/common

setup() {
	common_setup
	tank-mktopic t -p 2
}

ship() {
	quietly tank-append t --resume log.1 log
}

@test "each run stores the new whole lines, in order" {
	printf '1\n2\n3' >log
	ship
	prints "$(seq 2)" tank-cat t
	ship
	printf '0\n4\n' >>log
	ship
	prints $'1\n2\n30\n4' tank-cat t
}

@test "a renamed file is finished before the new one" {
	seq 3 >log
	ship
	seq 4 5 >>log
	mv log log.1
	ship
	echo 6 >>log.1
	seq 7 9 >log
	ship
	ship
	prints "$(seq 9)" tank-cat t
}

@test "copytruncate loses and repeats nothing, wherever a run falls in it" {
	numbered 1 30 >log
	ship
	numbered 31 40 >>log
	cp log log.1
	numbered 41 50 >>log
	ship
	: >log
	ship
	numbered 51 120 >>log
	ship
	prints "$(numbered 1 120)" tank-cat t
}

@test "the NULs that truncation leaves under a writer without O_APPEND are not stored" {
	exec 8>log
	numbered 1 100 >&8
	ship
	cp log log.1 && truncate -s 0 log
	numbered 101 102 >&8
	ship
	numbered 103 104 >&8
	exec 8>&-
	ship
	prints "$(numbered 1 104)" tank-cat t
}

@test "files that begin with the same long banner are told apart" {
	{ numbered 1 20 && numbered 100 200; } >log
	ship
	mv log log.1
	{ numbered 1 20 && numbered 300 310; } >log
	ship
	prints "$(cat log.1 log)" tank-cat t
}

@test "one new line below the same long banner is stored, though the file never grows" {
	numbered 1 50 >log
	touch -d '1 minute ago' log
	ship
	mv log log.1
	{ numbered 1 20 && echo new; } >log
	ship
	ship
	prints "$(cat log.1 log)" tank-cat t
}

@test "a copy that logrotate has only begun is not stored again" {
	numbered 1 500 >log
	touch -d '1 minute ago' log
	ship
	head -c 8192 log >log.1
	ship
	tank-cat t | cmp - log
}

@test "a rotated file's unfinished line is stored once the writer has gone on" {
	printf '1\nhalf' >log
	ship
	mv log log.1 && touch log
	ship
	prints 1 tank-cat t
	echo 2 >>log
	ship
	ship
	prints $'1\nhalf\n2' tank-cat t
}

@test "a line is not split between copying and truncating, or because another log is newer" {
	printf '1\nha' >log
	cp log log.1
	echo lf >>log
	ship
	printf 'wh' >app
	echo 2 >app2
	quietly tank-append t --resume app app2
	echo ole >>app
	quietly tank-append t --resume app app2
	prints $'1\nhalf\n2\nwhole' tank-cat t
}

@test "half a JSON line in a rotated file is warned of once, and holds nothing up" {
	printf '{"id":1}\n{"id' >log-20260131
	echo '{"id":1,"n":2}' >log
	expect 0 tank-append t --resume log-20260131 log --key-field id
	said 'warning: log-20260131: line 2: .*passing over that unfinished line'
	quietly tank-append t --resume log-20260131 log --key-field id
	prints $'{"id":1}\n{"id":1,"n":2}' tank-cat t
}

@test "a damaged checkpoint names the way out, and does not stop retention" {
	seq 3 >log
	quietly tank-append t --resume log -p 0
	flip "$TANK_DIR/t/.checkpoints/resume" 30
	refuses 3 'resume: damaged.*if it is removed' tank-append t --resume log
	expect 0 tank-retain t -p 0 --before-offset 3
	said 'warning: .*resume: damaged'
	prints '' tank-cat t
}

@test "it reads only the new bytes, and an idle run writes nothing" {
	needs_strace
	numbered 1 20000 >log
	ship
	echo new >>log
	"${STRACE[@]}" -P log -e trace=read,pread64 tank-append t --resume log 2>/dev/null
	assert [ "$(awk '{ sum += $NF } END { print sum }' trace)" -lt 20000 ]
	prints new tank-cat t --tail 1
	traced "$WRITES,$SYNCS,$RENAMES,$NAMINGS" tank-append t --resume log
	assert_equal "$(<trace)" ''
}

@test "a bad line is named by its number in the file, and those before it are stored" {
	echo '{"id":1}' >log
	quietly tank-append t --resume log --key-field id
	printf '{"id":2}\nbroken\n' >>log
	refuses 1 'log: line 3: .*; 1 record stored' tank-append t --resume log --key-field id
	refuses 1 'log: line 3: .*; 0 records stored' tank-append t --resume log --key-field id
}

@test "what cannot be shipped is named, and the other files go on" {
	refuses 1 'log: No such file' tank-append t --resume log.1 log
	seq 3 >log
	seq 9 | gzip >log.2.gz
	refuses 1 'log.2.gz: is compressed' tank-append t --resume log.2.gz log
	prints "$(seq 3)" tank-cat t
	refuses 2 'regular files' tank-append t --resume /dev/null
	refuses 2 'needs files' tank-append t --resume
	refuses 2 'cannot go with --whole' tank-append t --resume --whole log
}

@test "overlapping runs store each line once" {
	numbered 1 20000 >log
	start tank-append t --resume log
	ship
	finish "$pid"
	tank-cat t | cmp - log
}

@test "a kill or an error at any point loses nothing, even if the file is gone by the next run" {
	seq 2 >log.1
	quietly tank-append t --resume log.1 --spread
	save_data
	prepare() {
		restore_data && seq 4 >log.1 && seq 5 8 >log
	}
	check() {
		expect 0 tank-append t --resume log.1 log --spread
		assert_equal "$(tank-cat t | sort)" "$(seq 8)"
	}
	sweep KILL "pwrite64,$SYNCS,$RENAMES" prepare check tank-append t --resume log.1 log --spread
	sweep ENOSPC pwrite64 prepare check tank-append t --resume log.1 log --spread

	prepare
	expect 137 inject KILL fsync 1 tank-append t --resume log
	: >log
	expect 0 tank-append t --resume log
	assert_equal "$(tank-cat t | sort | xargs)" '1 2 5 6 7 8'
}
