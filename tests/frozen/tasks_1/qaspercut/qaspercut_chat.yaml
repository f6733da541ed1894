include: qaspercut.yaml
task: qaspercut_chat
task_alias: qaspercut_chat (not lm-eval's qasper protocol)
doc_to_text: "{{context}}\nAnswer these questions:\nQ: {{question}}?A:"
metadata:
  version: 1
  window: 8192
  expects_chat_template: true
  protocol: >-
    OpenCompass's qaspercut in its chat wording, as one user turn.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
