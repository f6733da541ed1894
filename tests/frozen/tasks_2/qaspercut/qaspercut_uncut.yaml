include: qaspercut.yaml
!function hooks.TASK: qaspercut_uncut # see family/README.md
process_docs: !function hooks.whole_paper
metadata: &about
  name: qaspercut_uncut
  version: 1
  definition: "c4d0f55a870a"
  window: 8192
  place: 3
  shows: the whole paper
  protocol: >-
    OpenCompass's qasper: extractive questions, with the whole paper.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
parent: *about
