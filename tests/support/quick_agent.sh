# Does what AGENT in project.py does without prompts/behaviour.py. Starting Python would double a run's cost.
# Where it does not apply, it returns to the command that sourced it.
read -r first 2>/dev/null <agent.py
if [ "$first" != "# The usual stand-in agent." ] || [ -e prompts/behaviour.py ]; then return 0; fi

read_files() {
    for path in "$1"/* "$1"/.[!.]*; do
        if [ -f "$path" ]; then
            read -r first <"$path"
        elif [ -d "$path" ] && [ ! -L "$path" ]; then
            read_files "$path"
        fi
    done
}

read_text() {
    text=
    while IFS= read -r line || [ -n "$line" ]; do text="$text|$line"; done
}

read_files prompts
read_files .agents/skills
read_text
case $text in *unknown*) read_text 2>/dev/null <.agents/skills/triage/SKILL.md || text= ;; *) text= ;; esac
case $text in
*"Near a deadline"*) echo low ;;
*"answer medium"*) echo medium ;;
*) echo low ;;
esac
exit 0
