# For a tag such as v0.1.0: builds an archive and a wheel for each platform, runs a join with each
# wheel, and attaches them to a draft release. It publishes to no registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -q "^version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: stable
          manylinux: 2_28
          args: --release --strip --out dist
      - name: Install the wheel, and run a join
        run: |
          pip install --no-index dist/*.whl
          joinflow run topology/orders_users.toml --quiet | sort > found.csv
          tr -d '\r' < examples/orders_users/expected/joined.csv | sort | diff - found.csv
      - name: Have maturin build the binary next, for the same systems as the wheel
        run: rm pyproject.toml
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: stable
          manylinux: 2_28
          args: --release --strip --locked --bindings bin --out binary
      - name: Pack the binary, with its manual and completions
        env:
          NAME: joinflow-${{ matrix.target }}
        run: |
          mkdir -p "$NAME/completions"
          python -m zipfile -e binary/*.whl wheel
          install wheel/*.data/scripts/joinflow* "$NAME/"
          cp -r README.md LICENSE-* config docs "$NAME/"
          joinflow man > "$NAME/joinflow.1"
          for shell in bash zsh fish powershell; do
            joinflow completions "$shell" > "$NAME/completions/joinflow.$shell"
          done
          tar -czf "dist/$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum joinflow-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes joinflow-* SHA256SUMS
