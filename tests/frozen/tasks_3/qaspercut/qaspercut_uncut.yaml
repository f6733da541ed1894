include: qaspercut.yaml
task: qaspercut_uncut
defines: qaspercut_uncut
process_docs: !function hooks.whole_paper
metadata:
  version: 1
  window: 8192
  shows: the whole paper
  protocol: >-
    OpenCompass's qasper: extractive questions, with the whole paper.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
