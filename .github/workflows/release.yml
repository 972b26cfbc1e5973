name: Release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/ci.yml
  build:
    needs: test
    strategy:
      matrix:
        include:
          # A binary needs a glibc as new as the one it was built with, and the runner's is newer than many users have.
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: "rust:1.95-bookworm" }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, container: "rust:1.95-bookworm" }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup target add "$TARGET"
      - run: cargo build --locked --release --target "$TARGET"
      - run: tar -czf "caliper-$TARGET.tar.gz" LICENSE README.md -C "target/$TARGET/release" caliper
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: caliper-*.tar.gz
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum caliper-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes caliper-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
