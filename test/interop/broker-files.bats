#!/usr/bin/env bats
# The files of a real broker, read and checked while it runs, and served by it after a repair.
# shellcheck disable=SC2030,SC2031,SC2154 # variables that helpers set
load ../helpers/common
load ../helpers/kafka

setup_file() {
	kafka_start log.cleaner.backoff.ms=200
}

teardown_file() {
	kafka_stop
}

FORMAT='%o %T %k %S %s\n'

produce() {
	kcat -b "$KAFKA_BROKER" -P -t "$@" 2>>kcat.log
}

consume() {
	kcat -b "$KAFKA_BROKER" -C -e -q -f "$FORMAT" -t "$@"
}

has_stored() {
	tank-cat -s "$KAFKA_DATA/$1-0" --read-uncommitted 2>/dev/null | grep -x "$2" >/dev/null
}

has_flag() {
	tank-dump -J "$KAFKA_DATA/$1-0" | jq -se --arg flag "$2" 'any(.[].flags[]?; . == $flag)' >/dev/null
}

@test "every codec, and committed and aborted transactions, read as a consumer reads them" {
	kafka_topic mixed 1 index.interval.bytes=100
	for codec in none gzip snappy lz4 zstd; do
		seq -f "$codec-%g" 500 | produce mixed -z $codec -X batch.num.messages=50
	done
	# kcat reads its input in blocks, so it gets more than one.
	start_fed kcat -b "$KAFKA_BROKER" -P -t mixed -X transactional.id=aborts 2>>kcat.log
	seq -f aborted-%g 2000 >&7
	wait_until has_stored mixed aborted-1
	seq -f committed-%g 5 | produce mixed -X transactional.id=commits
	kill -KILL "$pid"
	# The next producer with that id aborts what the last one left open.
	echo successor | produce mixed -X transactional.id=aborts
	wait_until has_flag mixed abort

	tank-cat -s "$KAFKA_DATA/mixed-0" -F "$FORMAT" >ours
	consume mixed | cmp - ours
	prints 2506 grep -vc aborted ours
	tank-cat -s "$KAFKA_DATA/mixed-0" -F "$FORMAT" --read-uncommitted >ours
	consume mixed -X isolation.level=read_uncommitted | cmp - ours
	grep -q aborted ours
	quietly tank-fsck -s "$KAFKA_DATA"/*-0
}

@test "what the broker's cleaner leaves reads as a consumer reads it, and is sound" {
	kafka_topic cleaned 1 cleanup.policy=compact segment.ms=100 min.cleanable.dirty.ratio=0 \
		index.interval.bytes=100
	seq 300 | sed -E 's/.*(.)/k\1:&/' | produce cleaned -K: -X enable.idempotence=true \
		-X batch.num.messages=7
	seq 0 9 | sed 's/.*/k&:new/' | produce cleaned -K:
	echo k3: | produce cleaned -K: -Z
	is_cleaned() {
		echo last:x | produce cleaned -K:
		has_flag cleaned delete-horizon
	}
	wait_until is_cleaned
	reads_alike() {
		tank-cat -s "$KAFKA_DATA/cleaned-0" -F "$FORMAT" | cmp -s - <(consume cleaned)
	}
	wait_until reads_alike
	tank-dump -J "$KAFKA_DATA/cleaned-0" | jq -se 'any(.count == 0)'
	quietly tank-fsck -s "$KAFKA_DATA/cleaned-0"
}

@test "the broker starts on a partition that was repaired, and serves what was intact" {
	kafka_topic hurt 1 index.interval.bytes=100
	seq 100 | produce hurt -X batch.num.messages=10
	kafka_stop
	flip "$KAFKA_DATA/hurt-0/$FIRST_SEGMENT" 400
	expect 3 tank-cat -s "$KAFKA_DATA/hurt-0" --skip-damaged -F "$FORMAT"
	intact=$output
	((${#lines[@]} >= 90))
	expect 0 tank-fsck -s "$KAFKA_DATA/hurt-0" --repair
	kafka_start
	prints "$intact" consume hurt
	echo more | produce hurt
	prints '100 more' tank-cat -s "$KAFKA_DATA/hurt-0" -o -1 -F '%o %s'
	quietly tank-fsck -s "$KAFKA_DATA"/*-0
}
