# QuAC as HELM describes it. For what HELM's code does, see quac_helm.yaml.
task: quac
defines: quac # a copy or an include with another name or prompt is labelled as its variant
class: !function hooks.SeekqaTask # fits the window, clusters the Stderr, signs the run
custom_dataset: !function hooks.load_dialogues
validation_split: validation
fewshot_split: train
process_docs: !function hooks.one_turn_each
output_type: generate_until
doc_to_text: "Title: {{title}}\n\nBackground: {{background}}\n\n\
  Section: {{section_title}}\nContext: {{context}}\n\n\
  {% for pair in history %}Question: {{pair.question}}\nAnswer: {{pair.answer}}\n\n{% endfor %}\
  Question: {{question}}\nAnswer:"
doc_to_target: answers
generation_kwargs:
  until: ["\nQuestion:"]
  max_gen_toks: 100
  do_sample: false
  temperature: 0
process_results: !function hooks.score_quac
metric_list: # the headline first
  - metric: f1
  - metric: em
  - metric: f1_lenient
cluster: dialogue_id
compare_with: [quac]
covered_by: quac_all_turns
format_advice: To instruct the model, run quac_instructed.
metadata:
  version: 1
  stop_seed: 0
  shows: one drawn turn, with its history
  protocol: One drawn question per dialogue, after its whole history of at least two pairs.
