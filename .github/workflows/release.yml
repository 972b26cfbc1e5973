name: Release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
jobs:
  version:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - name: Check that the tag is the version in Cargo.toml
        run: test "$GITHUB_REF_NAME" = "v$(packaging/version)"
  test:
    needs: version
    uses: ./.github/workflows/ci.yml
  build:
    needs: test
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup target add "$TARGET"
      - run: packaging/build "$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: target/packages
      - if: matrix.target == 'x86_64-unknown-linux-gnu'
        uses: mamba-org/setup-micromamba@v3
      - name: Install the packages, and use them
        if: matrix.target == 'x86_64-unknown-linux-gnu'
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          tests/check-packages
  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      # Every build has the same package that chooses a platform. Merged in parallel, their copies could be mixed up.
      - uses: actions/download-artifact@v8
        with:
          path: builds
      - run: for file in builds/*/*; do cp "$file" .; done
      - uses: astral-sh/setup-uv@v7
      - run: uv publish --trusted-publishing always ./*.whl
      - name: Publish to npm, the platforms first
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NODE_AUTH_TOKEN"
          for package in ./caliper-rs-[a-z]*.tgz ./caliper-rs-[0-9]*.tgz; do
            # If this job is run again, it passes over what it has already published.
            name=$(basename "${package%-*}")
            [ -n "$(npm view "$name@${GITHUB_REF_NAME#v}" version 2>/dev/null)" ] || npm publish "$package"
          done
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
      - run: sha256sum caliper-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes caliper-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
