include: ../qaspercut.yaml
task: qaspercut
tag: qaspercut_family
