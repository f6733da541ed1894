"""`seekqa report`: one offline page for error analysis."""
