# Jobs for GitLab. They split a run into four shards, and merge their reports into one verdict.
# The backend, the spec files and the baseline come from [tool.opcert] in pyproject.toml.
conformance:
  parallel: 4
  script:
    - pip install ./third_party/opcert
    - opcert run -n auto --device npu:0 --shard $CI_NODE_INDEX/$CI_NODE_TOTAL --out shard-$CI_NODE_INDEX
  artifacts: { when: always, paths: [shard-*] }

verdict:
  needs: [conformance]
  when: always
  script:
    - pip install ./third_party/opcert
    - opcert merge shard-* --out opcert-results
  artifacts:
    when: always
    paths: [opcert-results]
    reports: { junit: opcert-results/junit.xml }
