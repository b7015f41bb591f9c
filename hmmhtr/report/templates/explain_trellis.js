// Part 3: the arithmetic of the best path's cell at one frame, and the posteriors around it.
frameViews.push(showCell);

function showCell(frame) {
  const cell = data.cells[frame], format = value => value.toFixed(2), name = data.stateNames[cell.state];
  for (const label of document.querySelectorAll(".state-name")) label.textContent = name;
  for (const [kind, operation] of [["viterbi", "maximum"], ["forward", "log of the sum of exp"]]) {
    fillTable(`${kind}-cell`, ["from state", "its cell", "transition", "sum"], [
      ...cell.predecessors.map(source => [
        source.state === null ? "(start)" : data.stateNames[source.state],
        ...[source[kind], source.transition, source[kind] + source.transition].map(format),
      ]),
      [operation, "", "", format(cell[kind] - cell.emission)],
      ["+ emission", "", "", format(cell.emission)],
      ["= this cell", "", "", format(cell[kind])],
    ]);
  }
  getElement("posterior").textContent = format(cell.posterior);
  const radius = 20, zoom = getElement("posteriors");
  zoom.setAttribute("viewBox", `${frame - 2 * radius} ${cell.state - radius} ${4 * radius + 1} ${2 * radius + 1}`);
  for (const [attribute, value] of [["x", frame], ["y", cell.state]]) zoom.querySelector("rect").setAttribute(attribute, value);
}
