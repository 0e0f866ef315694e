# shellcheck shell=bash
# Completes commands and options from the program's own help, so it cannot go out of date.
_croupier() {
  local word=${COMP_WORDS[COMP_CWORD]} depth=1 found
  [[ ${COMP_WORDS[1]} == profile ]] && depth=2
  if ((COMP_CWORD <= depth)); then
    found=$("$1" "${COMP_WORDS[@]:1:COMP_CWORD-1}" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')
  elif [[ $word == -* ]]; then
    found=$("$1" "${COMP_WORDS[@]:1:depth}" --help 2>/dev/null | sed -nE 's/^  (-h,)?(--[a-z-]+).*/\2/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$found" -- "$word")
}
complete -o default -F _croupier croupier
