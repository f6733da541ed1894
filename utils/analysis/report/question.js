// Draws the open question: its gold answers, each side's reply, its dialogue, and what was given.
// A function whose part does not apply returns an empty list.

function questionView(section, entry) {
  const facts = [entry.title, entry.id, ...entry.groups].filter((fact) => fact);
  return [
    element("h2", { tabIndex: -1 }, entry.question || entry.id),
    hint(facts.join(" \u00b7 ")),
    titled("Gold answers", textList("ul", entry.goldAnswers)),
    sideBySide(replyView, section, entry),
    dialogueView(section, entry),
    sideBySide(givenView, section, entry),
  ];
}

/** An article for each side, with what `viewOfSide` draws for it. */
function sideBySide(viewOfSide, section, entry) {
  const articles = sidesOf(section).map(
    (side) => element("article", {}, viewOfSide(section, entry, side)),
  );
  return element("div", { className: "sides" }, articles);
}

function replyView(section, entry, side) {
  const reply = entry.replies[side];
  const details = detailsOf(entry, side);
  const heading = isPair(section) ? sideName(section, side) : "The reply";
  const parts = [
    element("h3", {}, heading, badges(reply.findings)),
    scoreView(section, entry, side),
  ];
  if (reply.error) {
    parts.push(titled("The request failed", textBox(reply.error)));
  } else {
    parts.push(titled("Answer that was scored", textBox(reply.answer)));
  }
  if (details.lenientAnswer !== null) {
    parts.push(titled(lenientTitle(section, entry, side), textBox(details.lenientAnswer)));
  }
  if (reply.reply.trim() !== reply.answer) {
    parts.push(titled("Whole reply", textBox(reply.reply)));
  }
  if (details.ownFields.length > 0) {
    parts.push(titled("Its own fields", textList("ul", details.ownFields)));
  }
  if (details.reasoning) {
    parts.push(folded("Reasoning", textBox(details.reasoning)));
  }
  if (details.aboutReply) {
    parts.push(hint(details.aboutReply));
  }
  return parts;
}

/** The score under the section's metric, and under the task's own if that is another. */
function scoreView(section, entry, side) {
  const uncounted = `not counted, since ${section.whyUncounted}`;
  const score = entry.isCounted ? entry.scoreTexts[side] : uncounted;
  const parts = [`${section.metric}: `, element("strong", {}, score)];
  const ownMetric = section.ownMetrics[side];
  const ownScore = entry.replies[side].ownScoreText;
  if (ownMetric !== section.metric && ownScore !== null) {
    parts.push(` (its task's own ${ownMetric}: ${ownScore})`);
  }
  return paragraph(parts);
}

function lenientTitle(section, entry, side) {
  const score = entry.lenientScoreTexts[side];
  if (score === null) {
    return "Lenient answer";
  }
  return `Lenient answer (${section.metric}_lenient: ${score})`;
}

/** Every turn of the entry's dialogue that the section has, if it has several. */
function dialogueView(section, entry) {
  const turns = entriesOf(section).filter(
    (other) => other.cluster === entry.cluster && other.turn !== null,
  );
  if (turns.length < 2) {
    return [];
  }
  turns.sort((first, second) => first.turn - second.turn);
  const items = turns.map((turn) => {
    const question = link(linkToEntry(turn), `Turn ${turn.turn}: ${turn.question}`);
    const replies = sidesOf(section).map((side) => replyInDialogue(section, turn, side));
    return element("li", { ariaCurrent: turn === entry ? "true" : null }, question, replies);
  });
  return [element("h3", {}, "The dialogue"), element("ol", { className: "dialogue" }, items)];
}

function replyInDialogue(section, turn, side) {
  const reply = turn.replies[side];
  const name = isPair(section) ? [sideName(section, side), ", "] : [];
  const score = turn.isCounted ? turn.scoreTexts[side] : "not counted";
  const label = element("small", {}, name, `${score}: `);
  return element("div", {}, label, textInDialogue(reply), badges(reply.findings));
}

function textInDialogue(reply) {
  if (reply.reply.trim()) {
    return reply.reply.trim();
  }
  if (reply.error) {
    return element("em", {}, "the request failed");
  }
  // A finding's badge says why there is no text. "No answer" would read as the model's choice.
  return reply.findings.length > 0 ? [] : element("em", {}, "no answer");
}

/** What one side was given: why, its history, its marked context, and its prompt. */
function givenView(section, entry, side) {
  const details = detailsOf(entry, side);
  const isFunction = section.areFunctions[side];
  const wasPromptSent = details.prompt !== "" && !isFunction;
  // A request that failed may never have reached the model.
  const verb = entry.replies[side].error ? " was sent" : " was given";
  const parts = [
    element("h3", {}, "What ", sideName(section, side), verb),
    details.explanations.map((sentence) => paragraph(sentence)),
  ];
  if (wasPromptSent && details.keptContext && !details.isContextInPrompt) {
    parts.push(paragraph("The prompt does not hold this context whole."));
  }
  parts.push(unseenEvidenceView(details), retrievalView(details));
  if (details.background) {
    parts.push(titled("Title and background", textBox(details.background)));
  }
  if (details.history) {
    const title = wasPromptSent ? "History, as it was sent" : "History";
    parts.push(titled(title, textBox(details.history)));
  }
  parts.push(titled("Context", passageView(details)));
  if (wasPromptSent) {
    parts.push(folded("The prompt, as it was sent", textBox(details.prompt)));
  } else if (details.prompt) {
    parts.push(folded("The row's prompt, which it need not have used", textBox(details.prompt)));
  }
  return parts;
}

/** What a user's system says that it chose. What cannot be marked in the context is shown here. */
function retrievalView(details) {
  const parts = [];
  if (details.retrieved) {
    parts.push(foldedTexts("What it retrieved, in its order", details.retrieved));
  }
  if (details.namedEvidence) {
    parts.push(foldedTexts("The evidence that it named", details.namedEvidence));
  }
  const missing = reportedTexts(details).flatMap((text) => linesNotIn(details.context, text));
  const elsewhere = [...new Set(missing)];
  if (elsewhere.length > 0) {
    const title = "Texts that it chose and that are not in the context below";
    parts.push(titled(title, textList("ul", elsewhere)));
  }
  return parts;
}

function foldedTexts(title, texts) {
  if (texts.length === 0) {
    return hint(`${title}: nothing.`);
  }
  return folded(`${title} (${texts.length})`, textList("ol", texts));
}

/** The text that the model read, or null if that is not known. */
function textThatWasRead(details) {
  if (details.retrieved) {
    return details.retrieved.join("\n");
  }
  return details.surelySawContext ? details.keptContext : null;
}

/** The annotators' evidence that the model lacked. Nothing, unless we know what it read. */
function unseenEvidenceView(details) {
  const read = textThatWasRead(details);
  if (read === null || details.evidence.length === 0) {
    return [];
  }
  const seen = withSingleSpaces(read);
  const unseen = details.evidence.filter((passage) => !seen.includes(withSingleSpaces(passage)));
  if (unseen.length === 0) {
    const subject = details.retrieved ? "It retrieved" : "The model was shown";
    return hint(`${subject} every passage that the annotators gave as evidence.`);
  }
  const lack = details.retrieved ? "it did not retrieve" : "the model was not shown";
  return titled(`Evidence that ${lack} whole`, unseen.map(evidenceBox));
}

function evidenceBox(passage) {
  // QASPER puts these words before the caption of a table or a figure.
  return textBox(passage.replace(/^FLOAT SELECTED: /, "A table or figure: "));
}
