# shellcheck shell=bash
# Completion of the tank commands, for bash-completion.
_tank() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword word
	_init_completion -n =: || return
	words=("${words[@]:0:cword}" "$cur")
	COMPREPLY=()
	while IFS=$'\t' read -r word _; do
		case $word in
		:files | :directories)
			[[ $cur == --*=* ]] && cur=${cur#*=}
			if [[ $word == :files ]]; then _filedir; else _filedir -d; fi
			;;
		*)
			# Readline replaces only what follows the last =.
			[[ $cur == *=* && $COMP_WORDBREAKS == *=* ]] && word=${word#"${cur%=*}="}
			[[ $word == *= ]] && compopt -o nospace
			COMPREPLY+=("$word")
			;;
		esac
	done < <("@LIBEXECDIR@/tank-complete" "${words[@]//[\"\'\\]/}")
}

complete -F _tank @COMMANDS@
