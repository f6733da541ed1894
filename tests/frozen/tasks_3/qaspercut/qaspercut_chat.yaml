include: qaspercut.yaml
task: qaspercut_chat
defines: qaspercut_chat
doc_to_text: "{{context}}\nAnswer these questions:\nQ: {{question}}?A:"
metadata:
  version: 1
  window: 8192
  expects_chat_template: true
  shows: the paper from its first gold evidence on, in chat wording
  protocol: >-
    OpenCompass's qaspercut in its chat wording, as one user turn.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
