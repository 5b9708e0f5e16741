# shellcheck shell=bash
# Completion for symctl. Commands, options and their choices come from its own --help.

_symctl_words() {
	local command=${COMP_WORDS[1]} current=$1 previous=$2
	if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
		"${COMP_WORDS[0]}" --help | sed -nE 's/^  ([a-z-]+)  +[a-z].*/\1/p'
	elif [[ $current == -* ]]; then
		"${COMP_WORDS[0]}" "$command" --help | sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p'
	elif [[ $previous == --* ]]; then
		"${COMP_WORDS[0]}" "$command" --help |
			sed -nE "s/^  (-., |    )${previous//[^a-z-]/} ([a-z|]+\|[a-z]+).*/\2/p" | tr '|' ' '
	elif [[ $command == cache ]] && ((COMP_CWORD == 2)); then
		echo list verify evict
	elif [[ $command == autofdo ]] && ((COMP_CWORD == 2)); then
		echo create show merge diff working-set
	fi
}

_symctl() {
	local current=${COMP_WORDS[COMP_CWORD]} words
	words=$(_symctl_words "$current" "${COMP_WORDS[COMP_CWORD - 1]}" 2>/dev/null)
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _symctl symctl
