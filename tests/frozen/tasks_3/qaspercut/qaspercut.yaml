# OpenCompass's qaspercut. NOT the protocol of lm-eval's qasper_bool and qasper_freeform.
task: qaspercut
defines: qaspercut # a copy or an include with another name or prompt is labelled as its variant
class: !function hooks.SeekqaTask # fits the window, clusters the Stderr, signs the run
custom_dataset: !function hooks.load_papers
validation_split: validation # and no fewshot_split: the protocol is zero-shot
process_docs: !function hooks.cut_at_evidence
output_type: generate_until
# Most questions already end in "?". OpenCompass adds another.
doc_to_text: "{{context}}\nAnswer these questions:\nQ: {{question}}?\nA:"
doc_to_target: answers
generation_kwargs:
  until: [] # replies often begin with a line feed
  max_gen_toks: 50
  do_sample: false
  temperature: 0
process_results: !function hooks.score_qasper
metric_list: # the headline first
  - metric: f1
  - metric: em
  - metric: opencompass_acc
  - metric: f1_lenient
visible:
  answer_visible: !function hooks.answer_visible
cluster: paper_id
label: not lm-eval's qasper protocol
asks_only: an extractive answer
compare_with: [qaspercut]
covered_by: qasper_full
format_advice: >-
  To instruct the model, run qasper_full, or the variant qaspercut_instructed of docs/variants.md.
metadata:
  version: 1
  window: 8192
  shows: the paper from its first gold evidence on
  protocol: >-
    OpenCompass's qaspercut: extractive questions, with the paper from its first gold evidence on.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
