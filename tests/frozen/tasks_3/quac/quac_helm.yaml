# HELM's code, faults included: the history omits the turn just before the question.
include: quac.yaml
task: quac_helm
defines: quac_helm
custom_dataset: !function hooks.load_helm_dialogues
process_docs: !function hooks.helm_turns
num_fewshot: 5
fewshot_config:
  process_docs: !function hooks.helm_shot_order
  sampler: first_n
doc_to_text: "Title: {{title}}\n\nBackground: {{background}}\n\n\
  Section: {{section_title}}\nPassage: {{context}}\n\n\
  {% for pair in history %}Question: {{pair.question}}\nAnswer: {{pair.answer}}\n\n{% endfor %}\
  Question: {{question}}\nAnswer:"
generation_kwargs:
  until: ["\n"]
  max_gen_toks: 100
  do_sample: false
  temperature: 0
process_results: !function hooks.score_helm
metric_list:
  - metric: helm_f1
  - metric: helm_em
  - metric: helm_quasi_em
metadata:
  version: 1
  shows: HELM's drawn turn, without the turn before it
  protocol: HELM's QuAC scenario as its code runs it, which omits the turn before the question.
