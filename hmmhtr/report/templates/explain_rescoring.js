// Lattice rescoring with the sliders' weights. The links are in topological order, so one pass finds the best path.

function findBestPath(scale, sliderPenalty, orderIndex) {
  const bestByNode = [{score: 0}];
  for (const [source, target, queryIndex, opticalScore] of data.lattice.links) {
    const [name, type, basePenalty, usesSlider] = data.lattice.tokens[data.lattice.lmQueries[queryIndex][0]];
    const [lmCost, backoffCost, ngramLength] = data.lattice.lmQueries[queryIndex][orderIndex];
    const penalty = basePenalty + (usesSlider ? sliderPenalty : 0);
    const score = bestByNode[source].score + opticalScore - scale * lmCost - penalty;
    if (!bestByNode[target] || score > bestByNode[target].score) {
      bestByNode[target] = {score, backpointer: bestByNode[source], name, type, opticalScore, lmCost, backoffCost, ngramLength, penalty};
    }
  }
  const path = [];
  for (let token = bestByNode.at(-1); token.backpointer; token = token.backpointer) path.unshift({...token});
  return path;
}

// Merge the character tokens of each out-of-vocabulary word into one word.
function groupOovTokens(path) {
  const words = [];
  for (const token of path) {
    if (token.type === "letter" || token.type === "close") {
      const word = words.at(-1);
      word.name += token.type === "letter" ? token.name : "";
      for (const key of ["opticalScore", "lmCost", "penalty"]) word[key] += token[key];
    } else {
      words.push({...token, name: token.type === "open" ? "" : token.name});
    }
  }
  return words;
}

function detokenizeWords(words) {
  const names = words.filter(word => word.type !== "end" && word.name).map(word => word.name);
  if (data.lattice.unit === "char") return names.map(name => name === "<space>" ? " " : name).join("");
  return names.map((name, index) =>
    (!index || data.lattice.attachLeft.includes(name) || data.lattice.attachRight.includes(names[index - 1]) ? "" : " ") + name).join("");
}

function rescoreLattice() {
  const [scale, sliderPenalty] = ["scale", "penalty"].map(id => getElement(`${id}-value`).value = getElement(id).value).map(Number);
  const orderIndex = Number(document.querySelector("[name=order]:checked").value);
  const words = groupOovTokens(findBestPath(scale, sliderPenalty, orderIndex));
  getElement("rescored").textContent = detokenizeWords(words);
  const formatScores = ({opticalScore, lmCost, penalty}) =>
    [opticalScore.toFixed(1), (-lmCost).toFixed(2), penalty.toFixed(1), (opticalScore - scale * lmCost - penalty).toFixed(1)];
  const formatMatch = word => word.type === "open" ? "spelled" : word.ngramLength ? `${word.ngramLength}-gram` : "";
  const sumField = key => words.reduce((total, word) => total + word[key], 0);
  fillTable("scores", ["", "match", "back-off", "optical", "log p", "penalty", "score"], [
    ...words.map(word => [
      word.type === "end" ? "(end of line)" : word.name.replace("<space>", "␣"),
      formatMatch(word),
      word.backoffCost ? (-word.backoffCost).toFixed(2) : "",
      ...formatScores(word),
    ]),
    ["sum", "", "", ...formatScores({opticalScore: sumField("opticalScore"), lmCost: sumField("lmCost"), penalty: sumField("penalty")})],
  ]);
}

// Each slider's range is aligned so that the value used by the search is one of its steps.
function resetControls() {
  const step = 10 ** Math.floor(Math.log10(data.lattice.scale / 5)) / 2;
  const configureSlider = (id, value, stepsBelow, stepsAbove) => Object.assign(getElement(id), {
    min: (value - stepsBelow * step).toFixed(4), max: (value + stepsAbove * step).toFixed(4), step, value});
  const stepCount = Math.ceil(data.lattice.scale / step);
  configureSlider("scale", data.lattice.scale, stepCount - 1, 3 * stepCount);
  configureSlider("penalty", data.lattice.penalty, 10 * stepCount, 10 * stepCount);
  [...document.querySelectorAll("[name=order]")].at(-1).checked = true;
  rescoreLattice();
}

for (const input of document.querySelectorAll("#scale, #penalty, [name=order]")) input.oninput = rescoreLattice;
getElement("reset").onclick = resetControls;
resetControls();
addEventListener("pageshow", rescoreLattice);  // after Back, a browser may have restored the controls
