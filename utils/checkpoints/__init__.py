"""What a checkpoint holds, and whether a loaded model is the one that was saved.

A checkpoint is a folder or a name on the Hub: a whole model, or a PEFT adapter for one. Nothing
here knows of lm-eval. transformers and peft are imported only when they are needed.
"""
