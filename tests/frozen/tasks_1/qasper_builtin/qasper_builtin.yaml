# lm-eval's own definitions, with only the data source replaced. NOT qaspercut's protocol.
group: qasper_builtin
task:
  - task: qasper_bool
    task_alias: qasper_bool (lm-eval's, not qaspercut's protocol)
    class: !function hooks.BuiltinTask
    custom_dataset: !function hooks.load_papers
  - task: qasper_freeform
    task_alias: qasper_freeform (lm-eval's, not qaspercut's protocol)
    class: !function hooks.BuiltinTask
    custom_dataset: !function hooks.load_papers
metadata:
  version: 1
