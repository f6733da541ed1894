include: ../quac_helm.yaml
task: quac_helm
tag: quac_family
