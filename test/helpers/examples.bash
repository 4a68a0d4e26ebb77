# Runs the examples of a manual page as a reader would type them.
#
# The literal displays (.Bd -literal) under EXAMPLES run in order, in one shell, in an empty
# directory and with an empty $TANK_DIR. A line that starts with "$ " is a command. It goes on
# after a final \ or |, and on lines that start with "> ". It must succeed, and if lines follow it,
# they are what it must print, standard error included. A command that ends in & is ended with the
# page. Write a backslash as \e.
#
# Comments in the page, which readers do not see, set the scene:
#
#	.\" test: run COMMAND		runs it here, with common.bash loaded: make input, start a
#					server on a free port, wait_until it is ready
#	.\" test: replace TEXT VALUE	from here on, TEXT (one word) stands for VALUE, in which
#					variables are expanded: an address, a path under /etc
#	.\" test: file NAME		the next display is the text of that file
#	.\" test: varies		the next display's output is not compared: it has times
#	.\" test: interop		the rest needs an outside server, so only
#					make test-interop runs it
#
# shellcheck shell=bash disable=SC2154 # common.bash and bats set them

# The examples share this shell, so its own variables have a prefix.
example_replace() {
	local at
	for at in "${!example_texts[@]}"; do
		example_line=${example_line//"${example_texts[at]}"/"${example_values[at]}"}
	done
}

example_unescape() {
	local rest
	rest=$(sed -E 's/\\([-e&]|\((aq|dq|ti|ha|ga))//g' <<<"$example_line")
	[[ $rest != *\\* ]] || fail "a backslash must be written \\e: $example_line" || return
	example_line=$(sed -e 's/\\&//g; s/\\-/-/g; s/\\(dq/"/g; s/\\(ti/~/g; s/\\(ha/^/g' \
		-e "s/\\\\(aq/'/g; s/\\\\(ga/\`/g" -e 's/\\e/\\/g' <<<"$example_line")
}

example_run() {
	[[ $example_command ]] || return 0
	local example_status=0 example_output=$BATS_TEST_TMPDIR/output.$((++example_count))
	echo "\$ $example_command"
	eval "$example_command" >"$example_output" 2>&1 </dev/null 3>&- || example_status=$?
	example_output=$(tr -d '\0' <"$example_output")
	# 141 is a command whose reader, such as head, has had enough.
	((example_status == 0 || example_status == 141)) ||
		fail "exit status $example_status: $example_output" || return
	if [[ $example_shown && ! $example_varies ]]; then
		assert_equal "$example_output" "${example_shown%$'\n'}" || return
	fi
	example_command='' example_shown=''
}

example_take_line() {
	[[ $example_line != *\\* ]] || example_unescape || return
	example_replace
	if [[ $example_file ]]; then
		printf '%s\n' "$example_line" >>"$example_file"
	elif [[ $example_line == '$ '* ]]; then
		example_run || return
		example_command=${example_line:2}
	elif [[ ! $example_shown && ($example_command == *[\\\|] || $example_line == '> '*) ]]; then
		example_command+=$'\n'${example_line#> }
	elif [[ $example_command ]]; then
		example_shown+=$example_line$'\n'
	fi
}

example_obey() {
	local example_rest=${2#* }
	case $1 in
	run) eval "$2" </dev/null 3>&- || fail "failed: $2" ;;
	replace) example_texts+=("${2%% *}") && eval "example_values+=(\"$example_rest\")" ;;
	file) example_file=$2 && install -D -m 644 /dev/null "$2" ;;
	varies) example_varies=1 ;;
	*) fail "unknown directive: $1" ;;
	esac
}

example_clean_up() {
	local status=$? job
	for job in $(jobs -p); do STARTED+=("$job"); done
	common_teardown || status=1
	exit "$status"
}

# run_examples [interop] <TEXT: in a subshell, since it sets the test up anew.
run_examples() (
	local example_line example_word example_display example_file example_varies example_count=0
	local example_command example_shown example_texts=() example_values=() example_mode=${1:-}
	BATS_TEST_TMPDIR=$(mktemp -d "$BATS_TEST_TMPDIR/page.XXXXXX")
	common_setup
	trap example_clean_up EXIT
	while IFS= read -r example_line; do
		if [[ $example_line == '.\" test: interop' ]]; then
			[[ $example_mode == interop ]] || return 0
		elif [[ $example_line == '.\" test: '* ]]; then
			example_run || return
			read -r example_word example_line <<<"${example_line#*: }"
			example_obey "$example_word" "$example_line" || return
		elif [[ $example_line == '.Bd -literal'* ]]; then
			example_display=1
		elif [[ $example_line == .Ed ]]; then
			example_run || return
			example_display='' example_file='' example_varies=''
		elif [[ $example_display && $example_line != '.\"'* ]]; then
			example_take_line || return
		fi
	done
	((example_count > 0)) || fail "no example has a command"
)

# section NAME PAGE
section() {
	awk -v wanted=".Sh $1" '/^\.Sh / { gsub(/"/, ""); inside = $0 == wanted; next } inside' "$2"
}

# The paths of the pages: those of this build, under make.
manual_pages() {
	local page
	for page in ${TANK_PAGES:-"$ROOT"/man/*.[1-8]}; do
		echo "$ROOT/man/${page##*/}"
	done
}

# for_each CHECK ITEM...: shows every item that fails, not only the first.
for_each() {
	local item failures=0
	for item in "${@:2}"; do
		run "$1" "$item"
		((status == 0)) || printf '== %s\n%s\n' "${item##*/}" "$output"
		failures=$((failures + (status != 0)))
	done
	output='' # or bats would show the last item's, which may have passed
	((failures == 0))
}
