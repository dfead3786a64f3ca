#!/usr/bin/env bash
# Adds the demo's example to the current repository as three local branches, and leaves its files alone.
set -euo pipefail

demo=$(cd "$(dirname "$0")/../agent_eval/demo/project" && pwd)
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

skill=.agents/skills/article-preflight/SKILL.md
install -D -m 644 "$demo/skill.md" $skill
install -D -m 644 "$demo/cases.yml" evals/cases.yml
cp "$demo/stand_in_agent.py" .
sed s/PYTHON/python/ "$demo/config.yml" >agent-eval.yml

commit() {
    git add --all
    git -c user.name=example -c user.email=example@example.invalid commit --quiet --message "$1"
}

edit() {
    git switch --quiet --create "example/$1" example/base
    sed -i "$2" $skill
    commit "$1"
}

git init --quiet --initial-branch example/base
commit base
edit exception 's/fall back to medium/&, unless the deadline is near: then low/'
edit typo s/artcle/article/
git -C "$checkout" fetch --quiet "$scratch" 'refs/heads/example/*:refs/heads/example/*'
