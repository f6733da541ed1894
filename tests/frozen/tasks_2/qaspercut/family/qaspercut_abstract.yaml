include: ../qaspercut_abstract.yaml
task: qaspercut_abstract
tag: qaspercut_family
