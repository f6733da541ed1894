include: quac.yaml
task: quac_all_turns
defines: quac_all_turns
process_docs: !function hooks.every_turn
fewshot_config:
  process_docs: !function hooks.one_turn_each # the same shots as quac
process_results: !function hooks.score_quac_official
metric_list:
  - metric: official_f1
  - metric: heq_q
  - metric: heq_d
  - metric: unfiltered_f1
  - metric: f1
  - metric: official_f1_lenient
metadata:
  version: 1
  shows: every turn, with its history
  protocol: Every question of every dialogue, scored as the QuAC authors do.
