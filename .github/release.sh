#!/usr/bin/env bash
# The steps of workflows/release.yml: `check`, `publish`, and `tag DIGEST`.
set -euo pipefail

version=$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' agent_eval/__init__.py)
image=$REGISTRY/${GITHUB_REPOSITORY,,}
# The step that signs the provenance looks for the login in Docker's file.
export REGISTRY_AUTH_FILE=$HOME/.docker/config.json

refuse() {
    echo "::error::$*" >&2
    exit 1
}

check() {
    [[ $GITHUB_REF == "refs/heads/$DEFAULT_BRANCH" ]] ||
        refuse "$GITHUB_REF is not the default branch. Run the workflow on $DEFAULT_BRANCH."
    [[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] ||
        refuse "agent_eval/__init__.py has the version '$version'. Write it as MAJOR.MINOR.PATCH."
    grep -Eq "^## ${version//./\\.}([[:space:]]|$)" CHANGELOG.md ||
        refuse "CHANGELOG.md has no section '## $version'. Add it."
    grep -qx '  image: Dockerfile' action.yml ||
        refuse "action.yml has no line '  image: Dockerfile' for the digest to replace. Restore it."
    released=$(git ls-remote --tags origin "refs/tags/v$version")
    [[ -z $released ]] || refuse "v$version is already released. Raise the version in agent_eval/__init__.py."
}

publish() {
    # The source label links the package to the repository.
    buildah build --platform linux/amd64,linux/arm64 --manifest release \
        --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
        --label "org.opencontainers.image.revision=$GITHUB_SHA" \
        --label "org.opencontainers.image.version=$version" .
    buildah login --username "$GITHUB_ACTOR" --password-stdin "$REGISTRY" <<<"$TOKEN"
    buildah manifest push --all --digestfile "$RUNNER_TEMP/digest" release "docker://$image:$version"
    printf 'image=%s\ndigest=%s\n' "$image" "$(<"$RUNNER_TEMP/digest")" >>"$GITHUB_OUTPUT"
}

tag() {
    local digest=$1
    # A runner pulls an action's image without a login.
    skopeo inspect --raw --no-creds "docker://$image@$digest" >/dev/null ||
        refuse "$image@$digest cannot be pulled without a login. Make the package public, and run the workflow again."
    sed -i "s|^  image: Dockerfile$|  image: docker://$image:$version@$digest|" action.yml
    git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
        commit --quiet --message "Release $version" action.yml
    # Only the tag leads to this commit, so the default branch goes on building its own code.
    git push --quiet origin "HEAD:refs/tags/v$version"
    echo "\`uses: $GITHUB_REPOSITORY@$(git rev-parse HEAD) # v$version\`" >>"$GITHUB_STEP_SUMMARY"
}

"$@"
