#!/usr/bin/env bats
load helpers/common

@test "random appends, compactions, retention and clock jumps agree with a plain list" {
	for seed in 2 5 6; do
		"$PYTHON" "$HELPERS/upkeep_model.py" "$seed" 70
	done >totals
	prints true jq -s 'all(.replaced > 0 and .purged > 0 and .expired > 0)' totals
}
