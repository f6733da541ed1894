# lm-eval's own definitions, with only the data source replaced. NOT qaspercut's protocol.
group: qasper_builtin
task:
  - &builtin
    task: qasper_bool
    class: !function hooks.BuiltinTask
    custom_dataset: !function hooks.load_papers
    label: lm-eval's, not qaspercut's protocol
    compare_with: [qaspercut, qasper_full]
    covered_by: qasper_full
    shows: title and abstract, with a choice of yes or no (lm-eval's qasper)
    asks_only: a yes/no answer
    choices: ["No", "Yes"] # as the authors' Answer-F1 spells them
  - <<: *builtin
    task: qasper_freeform
    shows: title and abstract, free-form questions (lm-eval's qasper)
    asks_only: a free-form answer
    choices: []
metadata:
  version: 1
