// Part 2: the state of the search after one frame. A label is [words, letters, continuation, isSpelled].
frameViews.push(showSearch);

const formatCount = (count, singular, plural) => `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
const formatScore = score => (score || 0).toFixed(1);
const quoteLabel = ([words, letters]) => createElement("q", createElement("bdi", `${words} ${letters}`.trim()));

const createLabel = ([words, letters, continuation, isSpelled], mark = "") => createElement("div", [
  createElement("bdi", words, {className: "note"}),
  createElement("bdi", [createElement(isSpelled ? "i" : "b", letters), createElement("span", continuation, {className: "note"})]),
  mark,
], {className: "label", dir: document.querySelector("[data-direction]").dataset.direction});

function fillList(id, count, header, rows) {
  fillTable(id, header, rows);
  getElement(id).dataset.count = count;
  getElement(id).createCaption().textContent =
    !count ? "None." : count > rows.length ? `${rows.length} of ${count.toLocaleString("en")} are listed.` : `${count} in all.`;
}

function showSearch(frame) {
  const summary = data.frames[frame];
  getElement("summary").textContent = describeThreshold(frame, summary);
  for (const name of ["active", "dropped"]) {
    fillList(name, summary[`${name}_count`], ["", "optical", "language", "score"], summary[name].map(item => [
      createLabel(item.label, item.fits_transcript ? "✓" : ""),
      ...[item.score - item.lm_score, item.lm_score, item.score].map(formatScore),
    ]));
  }
  fillList("merges", summary.merge_count, ["this hypothesis", "lost to"],
    summary.merges.map(({loser, winner}) => [createLabel(loser), createLabel(winner)]));
  getElement("word-ends-title").textContent = frame === lastFrame ? "Complete lines" : "Words that end at this frame";
  fillList("word-ends", summary.word_end_count, ["", "optical", "log p", "penalty", "score"], summary.word_ends.map(item => [
    createLabel([item.words, item.token_name, "", false]),
    formatScore(item.optical_score), item.log_probability.toFixed(2), formatScore(item.penalty), formatScore(item.score),
  ]));
  getElement("reason").replaceChildren(...frame === lastFrame ? explainWinner(summary) : explainDrop(summary));
  drawTree(summary);
}

function describeThreshold(frame, {threshold, is_limited_by_count, active_count, dropped_count}) {
  const active = formatCount(active_count, "hypothesis", "hypotheses");
  if (threshold === null) return `Frame ${frame} is the last, so nothing is dropped. The search ends with ${active}.`;
  return `After frame ${frame}, the threshold is ${formatScore(threshold)}${is_limited_by_count ? ", raised by max_active" : ""}. ` +
    `Above it, and kept: ${active}. Not above it, and dropped: ${dropped_count.toLocaleString("en")}.`;
}

function explainDrop({dropped, active, threshold}) {
  const [best] = active, hasLostTranscript = !active.some(item => item.fits_transcript);
  const item = dropped.find(item => hasLostTranscript && item.fits_transcript) ?? dropped[0];
  if (!item) return [];
  const describePart = score => Math.abs(score) < 0.05 ? "equally good" : `${formatScore(Math.abs(score))} ${score > 0 ? "better" : "worse"}`;
  return [
    "Why is ", quoteLabel(item.label), " dropped? Compared with the best, ", quoteLabel(best.label),
    `, its optical score is ${describePart(item.score - item.lm_score)}, and its language score is ` +
    `${describePart(item.lm_score)}. That makes ${formatScore(item.score)}, which is not above the threshold of ${formatScore(threshold)}.`,
  ];
}

function explainWinner({word_ends: [winner], active: [best]}) {
  if (!winner) return ["No hypothesis has finished its last word, so no line is complete."];
  const [words, letters, continuation] = best.label;
  const result = ["The winner is the best complete line, ", quoteLabel([winner.words, ""]), ". "];
  if (`${words} ${letters === "␣" ? "" : letters + continuation}`.trim() === winner.words) return result;
  return [...result, "The leader, ", quoteLabel(best.label), letters === "␣"
    ? ", loses once the language model has scored the end of the line."
    : ", is inside a word. To win, a hypothesis must have finished its word, and the language model must then score the end of the line."];
}

// Draw the prefix tree of the listed hypotheses' current words, with a mark for each hypothesis at its letter.
function drawTree({active, dropped}) {
  const createNode = (name, depth) => ({name, depth, children: new Map(), marks: []});
  const root = createNode("start", 0);
  for (const item of [...active, ...dropped]) {
    const [, letters, , isSpelled] = item.label;
    let node = root;
    for (const name of [...(isSpelled ? ["✎"] : []), ...letters]) {
      if (!node.children.has(name)) node.children.set(name, createNode(name, node.depth + 1));
      node = node.children.get(name);
    }
    node.marks.push(item === active[0] ? "best" : active.includes(item) ? "kept" : "dropped");
  }
  const nodes = [];
  let leafCount = 0;
  (function assignRows(node) {
    const children = [...node.children.values()].sort((a, b) => a.name.localeCompare(b.name));
    children.forEach(assignRows);
    node.row = children.length ? (children[0].row + children.at(-1).row) / 2 : leafCount++;
    nodes.push(node);
  })(root);
  const columnWidth = Math.min(56, 290 / Math.max(...nodes.map(node => node.depth), 1)), rowHeight = 250 / Math.max(leafCount, 7);
  const locate = node => [24 + node.depth * columnWidth, (node.row + 0.5) * rowHeight];
  getElement("tree").replaceChildren(
    ...nodes.flatMap(node => [...node.children.values()].map(child => createShape("path", {d: `M${locate(node)} L${locate(child)}`}))),
    ...nodes.flatMap(node => {
      const [x, y] = locate(node), spacing = Math.min(7, (columnWidth - 22) / node.marks.length);
      return [
        createShape("text", {x, y}, node.name),
        ...node.marks.map((kind, index) => createShape("circle", {cx: x + 12 + index * spacing, cy: y, r: 4, class: kind})),
      ];
    }));
}
