#!/usr/bin/env bash
# For workflows: opens or updates a pull request with the changes to the release lines, if any.
# Usage: propose.sh BRANCH TITLE BODY_FILE
set -euo pipefail

git add patches VERSIONS.md
if git diff --cached --quiet; then
	echo "The release lines have not changed."
	exit 0
fi
git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' commit --quiet -m "$2"
git push --force origin "HEAD:refs/heads/$1"
if [[ $(gh pr list --head "$1" --json number --jq length) == 0 ]]; then
	gh pr create --head "$1" --title "$2" --body-file "$3"
else
	gh pr edit "$1" --body-file "$3"
fi
