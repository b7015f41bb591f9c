// The selected frame, its controls, and part 1. Each other script adds a function to `frameViews`.
"use strict";
const getElement = id => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const lastFrame = data.frames.length - 1;
const frameViews = [showWindow];

function createElement(tagName, content, properties = {}) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...[content].flat());
  return element;
}

function createShape(tagName, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

function fillTable(id, header, rows) {
  const headerRow = createElement("tr", header.map(name => createElement("th", name)));
  const bodyRows = rows.map(([label, ...cells]) =>
    createElement("tr", [createElement("th", label), ...cells.map(cell => createElement("td", cell))]));
  getElement(id).replaceChildren(createElement("thead", headerRow), createElement("tbody", bodyRows));
}

function showFrame(requestedFrame) {
  const frame = Math.max(0, Math.min(lastFrame, requestedFrame));
  for (const slider of document.querySelectorAll(".frame-slider")) slider.value = frame;
  for (const label of document.querySelectorAll(".frame-index")) label.textContent = frame;
  for (const showView of frameViews) showView(frame);
}

function showWindow(frame) {
  const {windowWidth, outlines, gridRows} = data.window, cells = data.window.cells[frame];
  const startColumn = frame - Math.floor(windowWidth / 2);
  for (const cursor of document.querySelectorAll("rect.cursor")) {
    const isWindow = cursor.parentNode.id === "normalized";
    cursor.setAttribute("x", isWindow ? startColumn : frame);
    cursor.setAttribute("width", isWindow ? windowWidth : 1);
  }
  document.querySelector("polygon.cursor").setAttribute("points", outlines[frame].join(" "));
  getElement("zoom")?.setAttribute("viewBox", `${startColumn} 0 ${windowWidth} 1`);
  if (gridRows) {
    const [top, bottom] = gridRows[frame], width = windowWidth / cells[0].length, height = (bottom - top) / cells.length;
    getElement("grid").replaceChildren(...cells.flatMap((row, rowIndex) => row.map((_, columnIndex) =>
      createShape("rect", {x: startColumn + columnIndex * width, y: top + rowIndex * height, width, height}))));
  }
  const maxValue = Math.max(0.3, ...cells.flat().map(Math.abs));
  getElement("cells").replaceChildren(...cells.map(row => createElement("tr", row.map(value =>
    createElement("td", value.toFixed(2), {style: `background: rgb(11 105 199 / ${0.6 * Math.abs(value) / maxValue})`})))));
}

// Only a click or a drag selects a frame, so that the pointer can cross a picture on its way to a table.
for (const svg of document.querySelectorAll(".frame-plot, #image")) {
  svg.onpointerdown = svg.onpointermove = event => {
    if (!event.buttons) return;
    const {x, y} = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distances = data.window.outlines.map(([[left, top], , [right, bottom]]) =>
      Math.hypot((left + right) / 2 - x, (top + bottom) / 2 - y));
    showFrame(svg.id === "image" ? distances.indexOf(Math.min(...distances)) : Math.floor(x));
  };
}

let playbackTimer = null;
const getFrame = () => getElement("frame").valueAsNumber;

function togglePlayback() {
  if (!playbackTimer && getFrame() === lastFrame) showFrame(0);
  playbackTimer = playbackTimer ? clearInterval(playbackTimer) : setInterval(() => {
    showFrame(getFrame() + 1);
    if (getFrame() === lastFrame) togglePlayback();
  }, 150);
  getElement("play").textContent = playbackTimer ? "Pause" : "Play";
}

for (const slider of document.querySelectorAll(".frame-slider")) slider.oninput = () => showFrame(slider.valueAsNumber);
for (const button of document.querySelectorAll("[data-step]")) button.onclick = () => showFrame(getFrame() + Number(button.dataset.step));
for (const link of document.querySelectorAll("[data-frame]")) link.onclick = () => showFrame(Number(link.dataset.frame));
getElement("play").onclick = togglePlayback;
addEventListener("pageshow", () => showFrame(getFrame()));  // after Back, a browser may have restored the slider
