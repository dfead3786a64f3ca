# See docs/releasing.md. `make test-image` runs the steps that call release.sh. It has not run on GitHub itself.
name: release

on: workflow_dispatch

permissions: {}

concurrency: release

jobs:
  release:
    name: Publish the image and tag its digest
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write # the tag
      packages: write # the image
      id-token: write # signs the provenance
      attestations: write # stores the provenance
    env:
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: true # The last step pushes the tag.
      - name: Check the branch, the version and the changelog
        run: .github/release.sh check
        env:
          DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      - name: Install the tools, and an emulator for arm64
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq buildah skopeo qemu-user-static
      - id: publish
        name: Build and push the image
        run: .github/release.sh publish
        env:
          TOKEN: ${{ github.token }}
      - name: Sign and push the provenance
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ steps.publish.outputs.image }}
          subject-digest: ${{ steps.publish.outputs.digest }}
          push-to-registry: true
          create-storage-record: false
      - name: Commit the digest and tag that commit
        run: .github/release.sh tag "$DIGEST"
        env:
          DIGEST: ${{ steps.publish.outputs.digest }}
