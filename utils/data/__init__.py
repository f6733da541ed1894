"""Find, verify and read the data sets, and read the files that users give.

A data set goes from the `data` setting to checked papers or dialogues:

    corpora          one record for each data set: its parser, official files and usual folder
    locations        finds the files that the setting stands for
    sources          reads a split from them, and says where it came from
    official         downloads and verifies an official file
    qasper, quac     the parsers

A user's file of replies, contexts or rewritten questions becomes rows:

    rows             the layouts that JSON tools and pandas write
    tables           CSV and TSV
    retrieval_runs   a retriever's output, such as a TREC run
    rankings         each question's context, from any of these

Both rest on `files` and `archives`, which turn bytes into JSON values, and on `fields`, which
reads those values with errors that name the file, the record and the field. `output` writes what
a command makes.
"""
