include: quac_all_turns.yaml
!function hooks.TASK: quac_own_history # see family/README.md
compare_with: [quac_all_turns, quac]
format_advice: >-
  To instruct the model, run quac_instructed with `own_history: true` in its metadata.
metadata: &about
  name: quac_own_history
  version: 1
  definition: "0d73c0e73dfa"
  own_history: true
  place: 5
  shows: every turn, with the model's own answers as its history
  protocol: quac_all_turns, with the model's own earlier answers as the history.
parent: *about
