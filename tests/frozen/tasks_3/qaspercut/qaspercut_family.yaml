# Runs as a tag does. A real tag would pass to every YAML that includes one of these tasks.
task: qaspercut_family
class: !function hooks.Family
members: [qaspercut, qaspercut_abstract, qaspercut_chat, qaspercut_uncut]
