# QuAC as HELM describes it. For what HELM's code does, see quac_helm.yaml.
!function hooks.TASK: quac # see family/README.md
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
metadata: &about
  name: quac
  version: 1
  definition: "c002cc9b057b"
  stop_seed: 0
  place: 1
  shows: one drawn turn, with its history
  protocol: One drawn question per dialogue, after its whole history of at least two pairs.
parent: *about # what a variant inherits, since its own `metadata` replaces the block
