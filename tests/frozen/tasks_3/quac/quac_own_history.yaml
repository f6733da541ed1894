include: quac_all_turns.yaml
task: quac_own_history
defines: quac_own_history
compare_with: [quac_all_turns, quac]
format_advice: >-
  To instruct the model, run quac_instructed with `own_history: true` in its metadata.
metadata:
  version: 1
  own_history: true
  shows: every turn, with the model's own answers as its history
  protocol: quac_all_turns, with the model's own earlier answers as the history.
