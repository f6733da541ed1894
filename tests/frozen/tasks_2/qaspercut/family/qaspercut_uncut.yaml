include: ../qaspercut_uncut.yaml
task: qaspercut_uncut
tag: qaspercut_family
