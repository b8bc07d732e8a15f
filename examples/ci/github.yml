# A job for GitHub Actions. It splits a run into four shards, and merges their reports into one verdict.
# The backend, the spec files and the baseline come from [tool.opcert] in pyproject.toml.
on: [push, pull_request]

jobs:
  conformance:
    runs-on: [self-hosted, npu]
    strategy:
      fail-fast: false
      matrix: { shard: [1, 2, 3, 4] }
    steps:
      - uses: actions/checkout@v4
      - run: pip install ./third_party/opcert
      - run: opcert run -n auto --device npu:0 --shard ${{ matrix.shard }}/4 --out shard-${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: "shard-${{ matrix.shard }}", path: "shard-${{ matrix.shard }}" }
  verdict:
    needs: conformance
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pip install ./third_party/opcert
      - uses: actions/download-artifact@v4
      - run: opcert merge shard-* --out opcert-results
      - run: cat opcert-results/report.md >> "$GITHUB_STEP_SUMMARY"
        if: always()
