include: qaspercut.yaml
!function hooks.TASK: qaspercut_abstract # see family/README.md
process_docs: !function hooks.abstract_only
metadata: &about
  name: qaspercut_abstract
  version: 1
  definition: "7ed0056d8db0"
  window: 8192
  place: 4
  shows: title and abstract
  protocol: >-
    qaspercut's questions, prompt and metrics, with only the title and abstract.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
parent: *about
