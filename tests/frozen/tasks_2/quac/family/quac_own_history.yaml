include: ../quac_own_history.yaml
task: quac_own_history
tag: quac_family
