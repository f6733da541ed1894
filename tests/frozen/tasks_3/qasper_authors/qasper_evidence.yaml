include: qasper_full.yaml
task: qasper_evidence
defines: qasper_evidence
custom_dataset: !function hooks.load_captioned_papers
process_docs: !function hooks.numbered_passages
doc_to_text: "{{context}}\n\n\
  Which of the numbered passages above are needed to answer the question? Write their numbers \
  on one line, separated by commas, or None if the paper does not answer it.\n\
  Question: {{question}}\nPassages:"
process_results: !function hooks.score_qasper_evidence
metric_list:
  - metric: evidence_f1
  - metric: evidence_f1_lenient
visible:
  evidence_visible: !function hooks.evidence_visible
takes_context: false # its numbers name the passages of the whole paper
format_advice: >-
  qasper_evidence already instructs the model: check --apply_chat_template, or word the instruction
  anew in a variant (docs/variants.md).
compare_with: [] # no other task asks for evidence
metadata:
  version: 2
  shows: the paper as numbered paragraphs and captions
  protocol: >-
    The QASPER authors' Evidence-F1 over numbered passages. The prompt is seekqa's.
    A different protocol from lm-eval's qasper_bool and qasper_freeform.
