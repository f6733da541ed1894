# lm-eval's own definitions, with only the data source replaced. NOT qaspercut's protocol.
group: qasper_builtin
task:
  - &builtin
    task: qasper_bool
    class: !function hooks.BuiltinTask
    custom_dataset: !function hooks.load_papers
  - <<: *builtin
    task: qasper_freeform
metadata:
  version: 1
