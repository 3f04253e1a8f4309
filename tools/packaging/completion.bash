# Bash completion for addrtop. It asks the program, so it knows whatever that version does.
# shellcheck shell=bash

# Completes the last item of a comma-separated list.
_addrtop_offer() {
  mapfile -t COMPREPLY < <(compgen -P "${cur%"${cur##*,}"}" -W "$1" -- "${cur##*,}")
}

_addrtop_value() {
  local program=$1 subcommand=$2 flag=$3 kind=$4
  case $kind in
    FILE | OLD) _filedir ;;
    DIR) _filedir -d ;;
    PID,...) _addrtop_offer "$(cd /proc && compgen -G '[0-9]*')" ;;
    USER) _addrtop_offer "$(compgen -u)" ;;
    EVENT,...) _addrtop_offer "$(_addrtop_events "$program")" ;;
    *)
      case $flag in
        --user) _addrtop_offer "$(compgen -u)" ;;
        # A wrong value is answered with the right ones, and with --help nothing runs.
        *) _addrtop_offer "$("$program" "$subcommand" "$flag" '?' --help 2>&1 >/dev/null |
          sed -n 's/.*choose from: //p')" ;;
      esac
      ;;
  esac
}

_addrtop_events() {
  "$1" list --format csv 2>/dev/null |
    awk -F, 'NR > 1 && $1 != "source" && $2 ~ /^[[:alnum:]_.\/-]+$/ { print $2 }'
}

_addrtop() {
  # shellcheck disable=SC2034 # _init_completion sets them all
  local cur prev words cword split
  _init_completion -s || return
  local program=${words[0]/#\~\//$HOME/} subcommand=top index
  for ((index = 1; index < COMP_CWORD; ++index)); do
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      _command_offset $((index + 1))
      return
    fi
  done

  if [[ $cur != -* && ($cword == 1 && $split == false || $prev == help) ]]; then
    _addrtop_offer "$("$program" --help | awk '!NF { on = 0 } on { print $1 } /^Subcommands:/ { on = 1 }')"
    return
  fi
  [[ ${words[1]} == -* ]] || subcommand=${words[1]}

  # Each line is a flag's names, and then what it takes.
  local flags kind
  flags=$("$program" "$subcommand" --help 2>/dev/null | awk -F '  ' '/^  -/ { print $2 }')
  kind=$(awk -v flag=",$prev," 'index("," $1 ",", flag) { print $2 }' <<<"$flags")
  if [[ $kind ]]; then
    _addrtop_value "$program" "$subcommand" "$prev" "$kind"
  elif [[ -z $cur || $cur == -* ]]; then
    ((cword == 1)) && flags+=$'\n--version'
    _addrtop_offer "$(awk '{ gsub(",", " ", $1); print $1 }' <<<"$flags")"
  else
    # As for the second of -i A B.
    _filedir
  fi
}

complete -F _addrtop addrtop
