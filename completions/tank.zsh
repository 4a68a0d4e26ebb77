#compdef @COMMANDS@
# Completion of the tank commands.
local line
local -a whole unfinished

for line in ${(f)"$("@LIBEXECDIR@/tank-complete" "${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}")"}; do
	case $line in
	:files) compset -P '--*='; _files; return ;;
	:directories) compset -P '--*='; _files -/; return ;;
	*$'\t'*) whole+=("${line/$'\t'/:}") ;;
	*=) unfinished+=("$line") ;;
	*) whole+=("${line//:/\\:}") ;;
	esac
done
_describe argument whole -- unfinished -S ''
