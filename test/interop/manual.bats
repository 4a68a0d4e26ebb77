#!/usr/bin/env bats
# The examples in the manual that need an outside server.

load ../helpers/common
load ../helpers/examples

check_examples() {
	section EXAMPLES "$1" | run_examples interop
}

@test "the examples that need a server run, and print what they show" {
	mapfile -t pages < <(manual_pages | xargs -d '\n' grep -lxF '.\" test: interop')
	((${#pages[@]})) || skip "no page has any"
	for_each check_examples "${pages[@]}"
}
