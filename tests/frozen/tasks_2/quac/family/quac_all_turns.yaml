include: ../quac_all_turns.yaml
task: quac_all_turns
tag: quac_family
