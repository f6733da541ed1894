include: qaspercut.yaml
!function hooks.TASK: qaspercut_chat # see family/README.md
doc_to_text: "{{context}}\nAnswer these questions:\nQ: {{question}}?A:"
metadata: &about
  name: qaspercut_chat
  version: 1
  definition: "cc673e5602a4"
  window: 8192
  expects_chat_template: true
  place: 2
  shows: the paper from its first gold evidence on, in chat wording
  protocol: >-
    OpenCompass's qaspercut in its chat wording, as one user turn.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
parent: *about
