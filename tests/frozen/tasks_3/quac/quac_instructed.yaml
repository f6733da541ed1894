include: quac_all_turns.yaml
task: quac_instructed
defines: quac_instructed
doc_to_text: "Answer the last question from the context, on one line and without explanation. \
  Copy the words of the context that answer it. \
  If the context does not answer it, write CANNOTANSWER.\n\n\
  Title: {{title}}\n\nBackground: {{background}}\n\n\
  Section: {{section_title}}\nContext: {{context}}\n\n\
  {% for pair in history %}Question: {{pair.question}}\nAnswer: {{pair.answer}}\n\n{% endfor %}\
  Question: {{question}}\nAnswer:"
compare_with: [quac_all_turns, quac]
format_advice: >-
  quac_instructed already instructs the model: check --apply_chat_template, or word the
  instruction anew in a variant (docs/variants.md).
metadata:
  version: 1
  shows: every turn, with its history, after an instruction
  protocol: quac_all_turns, after this project's instruction to copy and how to abstain.
