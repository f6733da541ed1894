include: ../quac.yaml
task: quac
tag: quac_family
