include: ../qaspercut_chat.yaml
task: qaspercut_chat
tag: qaspercut_family
