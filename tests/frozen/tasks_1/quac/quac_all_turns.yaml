include: quac.yaml
task: quac_all_turns
process_docs: !function hooks.every_turn
fewshot_config:
  process_docs: !function hooks.one_turn_each # the same shots as quac
process_results: !function hooks.score_quac_official
metric_list:
  - metric: official_f1
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: heq_q
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: heq_d
    aggregation: !function hooks.heq_d
    higher_is_better: true
  - metric: heq_d_stderr
    aggregation: !function hooks.heq_d_stderr
    higher_is_better: false
  - metric: unfiltered_f1
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: f1
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: trimmed
    aggregation: !function hooks.mean
    higher_is_better: false
metadata:
  version: 1
  protocol: Every question of every dialogue, scored as the QuAC authors do.
