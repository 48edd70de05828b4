name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Ahead of the runner's own, which may be Helm 3.
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - run: .ci/run checks
      # Hosted runners have cgroup v2, on which the node bed does not run.
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - run: KUBECONFIG="$HOME/.kube/config" .ci/run node --existing-cluster --load-with 'kind load image-archive'
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: target/testbed/logs

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build each image, start it and check its size
        run: |
          for target in operator webhook-server convctl; do
            docker build --target "$target" --tag "$target" .
            docker run --rm --read-only --network none "$target" --help
            test "$(docker image inspect --format '{{.Size}}' "$target")" -lt 60000000
          done
