# The node and the tools that the other files here rely on.
load ../helpers/common
load ../helpers/kafka

setup_file() {
	kafka_start
}

teardown_file() {
	kafka_stop
}

@test "the node keeps its topics over a restart, and the Java tools reach it" {
	kafka_topic greetings 2 retention.ms=-1
	echo hello | kcat -b "$KAFKA_BROKER" -P -t greetings
	kafka_restart
	prints hello kcat -b "$KAFKA_BROKER" -C -t greetings -e -q
	expect 0 kafka_tool TopicCommand --bootstrap-server "$KAFKA_BROKER" --describe
	assert_output --regexp 'greetings.*PartitionCount: 2.*retention.ms=-1'
}
