include: qaspercut.yaml
task: qaspercut_abstract
defines: qaspercut_abstract
process_docs: !function hooks.abstract_only
metadata:
  version: 1
  window: 8192
  shows: title and abstract
  protocol: >-
    qaspercut's questions, prompt and metrics, with only the title and abstract.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
