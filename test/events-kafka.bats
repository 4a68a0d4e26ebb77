#!/usr/bin/env bats
# What can be shown of the Kafka client with no cluster. interop/events.bats has the rest.
# shellcheck disable=SC2154 # variables that helpers set

load helpers/common
load helpers/events

setup_file() {
	make_keys
}

# configure [ATTRIBUTE]
configure() {
	reserve_port
	cat >config.yml <<-EOF
		counters:
		  kafka: &kafka
		    read_topics: [flows]
		    write_topic: counts
		    attributes: {bootstrap.servers: "$RESERVED", go.events.channel.enable: true, ${1:-}}
		monitor: {kafka: *kafka}
	EOF
}

@test "an unreachable cluster is an error within the time given" {
	configure
	license one 1
	echo '{}' >in
	SECONDS=0
	refuses 1 "Kafka at $RESERVED: unreachable.* within 0.3s: .*Connection refused" \
		events-count --config config.yml --timeout 0.3
	refuses 1 "Kafka at $RESERVED: counts: not delivered within" \
		events-count --config config.yml --timeout 0.3 in
	expect 3 "${MONITOR[@]}" --config config.yml --timeout 0.3 --check
	((SECONDS < 15))
}

@test "a follower warns, goes on trying, and stops when asked" {
	configure
	start events-count --config config.yml -f --timeout 0.1 2>log
	wait_until grep -q 'warning: .*unreachable.*still trying' log
	sleep 0.6
	kill -TERM "$pid"
	finish "$pid"
}

@test "an attribute that librdkafka does not know is named" {
	configure 'no.such.thing: 1'
	refuses 2 'attribute no.such.thing' events-count --config config.yml
}

@test "with nowhere for the state, a run sends nothing, and a service warns and goes on" {
	configure
	license one 1
	touch file
	refuses 1 'nowhere to remember.*file/data.*give --state' \
		"${MONITOR[@]}" --config config.yml --dir file/data
	start "${MONITOR[@]}" --config config.yml --dir file/data -f 2>log
	wait_until grep -q 'still trying' log
	grep -q 'warning: nowhere to remember' log
	kill -TERM "$pid"
	finish "$pid"
}
