# Runs as a tag does. A real tag would pass to every YAML that includes one of these tasks.
task: quac_family
class: !function hooks.Family
members: [quac, quac_all_turns, quac_helm, quac_instructed, quac_own_history]
