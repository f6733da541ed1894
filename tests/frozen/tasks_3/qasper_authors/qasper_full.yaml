# The QASPER authors' questions and metric, with this project's prompt. NOT lm-eval's qasper.
task: qasper_full
defines: qasper_full # a copy or an include with another name or prompt is labelled as its variant
class: !function hooks.SeekqaTask
custom_dataset: !function hooks.load_papers
validation_split: validation # and no fewshot_split: the protocol is zero-shot
process_docs: !function hooks.every_question
output_type: generate_until
doc_to_text: "{{context}}\n\n\
  Answer the question from the paper above, on one line and without explanation. \
  Copy the shortest phrase that answers it where you can, and separate several with commas. \
  For a yes/no question write Yes or No. If the paper does not say, write Unanswerable.\n\
  Question: {{question}}\nAnswer:"
doc_to_target: answers
generation_kwargs:
  until: []
  max_gen_toks: 128
  do_sample: false
  temperature: 0
process_results: !function hooks.score_qasper_full
metric_list: # the headline first
  - metric: answer_f1
  - metric: answer_f1_extractive
  - metric: answer_f1_abstractive
  - metric: answer_f1_boolean
  - metric: answer_f1_unanswerable
  - metric: answer_f1_lenient
visible:
  answer_visible: !function hooks.span_visible
  evidence_recall: !function hooks.evidence_recall
takes_context: true # the setting `context` may show something other than the whole paper
cluster: paper_id
label: not lm-eval's qasper protocol; seekqa's prompt
compare_with: [qaspercut]
format_advice: >-
  qasper_full already instructs the model: check --apply_chat_template, or word the instruction
  anew in a variant (docs/variants.md).
metadata:
  version: 1
  shows: title, abstract and the whole paper, with every question
  protocol: >-
    The QASPER authors' Answer-F1 on every question, with the whole paper. The prompt is seekqa's.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
