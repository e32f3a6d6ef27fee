# Runs one command. It is started ahead of time, and waits for its mark on stdin: see processes.ts.
echo 1000 >/proc/self/oom_score_adj
# Loads the locale now, rather than while the model waits.
LANG=C.UTF-8 :
read -r || exit
ulimit -x "$REPLY"
unset REPLY
exec </dev/null
. /.glovebox/shell/state

# The state is saved in two places: a command may replace the trap, or exit before the last lines.
__save() {
  set +eux
  {
    # Bash would repeat its warning about a variable, such as a missing locale, before every command.
    echo '{ :'; export -p; echo '} 2>/dev/null'
    printf 'umask '; umask
    printf 'cd -- %q 2>/dev/null || { cd -P .; echo "[glovebox: the last folder has gone, so this starts in $PWD.]"; }\n' "$PWD"
    printf 'OLDPWD=%q\n' "$OLDPWD"
  } >|/.glovebox/shell/state
  __save() { :; }
}
trap '{ __save; } 2>/dev/null' EXIT
. /.glovebox/shell/command
{ __status=$?; __save; } 2>/dev/null
exit $__status
