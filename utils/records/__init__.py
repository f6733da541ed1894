"""What every layer shares: a run's setup, a task's description, a request, a reply, a question.

docs/development.md has a glossary of the pack's own words.
"""
