include: qaspercut.yaml
task: qaspercut_abstract
task_alias: qaspercut_abstract (not lm-eval's qasper protocol)
process_docs: !function hooks.abstract_only
metadata:
  version: 1
  window: 8192
  protocol: >-
    qaspercut's questions, prompt and metrics, with only the title and abstract.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
