"""The `hf-fast` backend: the replies of lm-eval's `hf` backend, with less work.

Many prompts start with the same paper or passage. `hf-fast` runs that start through the model once,
stops each reply as soon as its score is settled, and checks several guessed tokens in one step.

Our own words
-------------
row     One prompt, and the reply that is being decoded for it.
lane    One flat cache of keys and values, for rows whose prompts start alike. It holds what they
        share only once.
slot    The place of one token in a lane. A token's *position* is its index in its own row.
stack   Lanes that are padded to one size and kept in one tensor, so that one call of attention
        serves them all.
draft   A guess at a reply's next tokens, copied from earlier text. The model checks it in one step.

To *read* is to run prompt tokens through the model, which is also called prefill. A *step* is one
forward pass that adds to every unfinished reply.

The prompts "A B C" (row 0) and "A B D E" (row 1), with replies of up to two tokens, are one lane:

    slot           0    1    2    3    4    5    6    7    8
    token          A    B    C    D    E    x0   y0   x1   y1
    seen by rows   0-1  0-1  0    1    1    0    1    0    1
    position       0    1    2    2    3    3    4    4    5

Row 0 replies x0 x1, and row 1 replies y0 y1. Each sees just what it would see alone. If the model
has read "the red fox ran home" and a reply now ends in "the red fox", the draft is "ran home".

The files
---------
model                        the backend, which sends each request one of three ways: to `hf` as it
                             is, to `lane_generation`, or to `padded_generation`
request_reader               what a request asks for, read as `hf` reads it
support, lane_probe,
padding_probe, logits        find out which way gives a model's own replies
decoder                      decodes one batch of lanes, with `passes`, `prefixes` and `drafts`
lanes, costs                 put rows into lanes, and lanes into stacks
attention, stack,
reading, step                the tensors: a forward pass, and attention over lanes
endings, memory, notices     when a reply ends, how large a batch may be, and what the user is told
internals                    all that leans on private parts of lm-eval and transformers
"""
