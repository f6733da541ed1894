include: ../quac_instructed.yaml
task: quac_instructed
tag: quac_family
