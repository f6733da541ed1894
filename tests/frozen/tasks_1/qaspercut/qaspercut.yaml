# OpenCompass's qaspercut. NOT the protocol of lm-eval's qasper_bool and qasper_freeform.
task: qaspercut
task_alias: qaspercut (not lm-eval's qasper protocol)
tag: qaspercut_family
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
metric_list:
  - metric: f1
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: em
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: opencompass_acc
    aggregation: !function hooks.mean
    higher_is_better: true
  - metric: trimmed
    aggregation: !function hooks.mean
    higher_is_better: false
  - metric: answer_visible
    aggregation: !function hooks.mean
    higher_is_better: true
metadata:
  version: 1
  window: 8192
  protocol: >-
    OpenCompass's qaspercut: extractive questions, with the paper from its first gold evidence on.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
