include: qaspercut.yaml
task: qaspercut_uncut
task_alias: qaspercut_uncut (not lm-eval's qasper protocol)
process_docs: !function hooks.whole_paper
metadata:
  version: 1
  window: 8192
  protocol: >-
    OpenCompass's qasper: extractive questions, with the whole paper.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
