// The picture is drawn once, finished. A frame only hides what has not been computed yet.
"use strict";

const { frames, cards, wires } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const svg = document.querySelector("#stage > svg");
const slider = byId("slider");
const PLAY_MILLISECONDS = 1600;

function add(parent, tag, attributes) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// ---- The parts of the picture

// A part of a card or a box on a wire, which can show other text in place of its own.
function coverable(id, placeholder) {
  const group = byId(id);
  if (!group) return () => {};
  const face = group.querySelector("polygon, path");
  const box = face.getBBox();
  face.classList.add("face");
  const font = group.querySelector("text").getAttribute("font-family");
  const text = add(group, "text", { class: "stand-in", x: box.x + box.width / 2, y: box.y + box.height / 2, "font-family": font });
  return (known, now, soFar) => {
    group.classList.toggle("unknown", !known);
    group.classList.toggle("waiting", Boolean(soFar));
    group.classList.toggle("now", now);
    text.textContent = known ? "" : (soFar ?? placeholder);
    text.setAttribute("font-size", Math.min(20, box.width / (0.6 * text.textContent.length + 0.5)));
  };
}

// Graphviz stops a line short of each arrowhead, so a hidden arrowhead needs a piece of line in its place.
function prepareArrows(segment) {
  const path = segment.querySelector("path");
  const start = path.getPointAtLength(0);
  const end = path.getPointAtLength(path.getTotalLength());
  for (const head of segment.querySelectorAll("polygon")) {
    const [left, tip, right] = head.points;
    const base = { x: (left.x + right.x) / 2, y: (left.y + right.y) / 2 };
    const distance = (point) => Math.hypot(point.x - base.x, point.y - base.y);
    const [way, from] = distance(start) < distance(end) ? ["back", start] : ["ahead", end];
    head.classList.add(way);
    const width = Number(path.getAttribute("stroke-width") ?? 1);
    const reach = 1 + (1.3 * width) / distance(tip); // The stroke of a sharp corner goes beyond it.
    const [x2, y2] = [base.x + reach * (tip.x - base.x), base.y + reach * (tip.y - base.y)];
    add(segment, "line", { class: way, x1: from.x, y1: from.y, x2, y2, "stroke-width": width });
  }
}

// ---- Stepping

let current = 0;
let player = null;
let cardParts = [];
let wireParts = [];

function findParts() {
  cardParts = Array.from({ length: cards }, (_, n) => ({
    value: coverable(`a_value${n}`, "?"),
    marks: coverable(`a_marks${n}`, ""),
    gradient: coverable(`a_gradient${n}`, "∇ ?"),
    faults: coverable(`a_faults${n}`, ""),
  }));
  wireParts = wires.map((_, n) => {
    const segments = [...svg.querySelectorAll(`.wire${n}`)];
    segments.forEach(prepareArrows);
    byId(`box${n}`)?.classList.add("box");
    return { segments, box: coverable(`box${n}`, "× ?") };
  });
}

function stateAt(index) {
  const state = { computed: -1, complete: new Set(), soFar: new Map(), done: new Set(), passed: new Set() };
  for (const frame of frames.slice(0, index + 1)) {
    if (frame.phase === "start" || frame.phase === "forward") state.computed = frame.card;
    else if (frame.soFar) state.soFar.set(frame.card, frame.soFar);
    else if (frame.phase !== "done") {
      state.soFar.delete(frame.card);
      state.complete.add(frame.card);
    }
    if (frame.phase === "backward") {
      state.done.add(frame.wire);
      state.passed.add(wires[frame.wire].target);
    }
  }
  return state;
}

function show(index) {
  current = Math.max(0, Math.min(frames.length - 1, index));
  const frame = frames[current];
  const state = stateAt(current);
  const all = Boolean(frame.everything);
  const forward = frame.phase === "forward";
  cardParts.forEach((card, n) => {
    const here = frame.card === n && frame.phase !== "start";
    card.value(n <= state.computed, here && forward);
    card.marks(n <= state.computed, false);
    card.gradient(all || state.complete.has(n), here && !forward, state.soFar.get(n));
    card.faults(all || state.passed.has(n), false);
  });
  wireParts.forEach(({ segments, box }, n) => {
    const done = state.done.has(n) || (all && wires[n].carries);
    box(done, frame.wire === n);
    for (const segment of segments) {
      segment.classList.toggle("done", done);
      segment.classList.toggle("now", frame.wire === n || (forward && wires[n].target === frame.card));
    }
  });
  write(frame);
  slider.value = current;
  slider.setAttribute("aria-valuetext", frame.title);
  for (const id of ["first", "previous"]) byId(id).setAttribute("aria-disabled", current === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", current === frames.length - 1);
}

function write(frame) {
  byId("title").textContent = `${frame.title}:`;
  byId("caption").textContent = frame.caption;
  byId("note").textContent = frame.note;
}

// Give the words the room that the longest need, so that the picture keeps its size.
function reserveRoom() {
  const longest = (size) => [...frames].sort((a, b) => size(b) - size(a)).slice(0, 8);
  const candidates = [...longest((frame) => frame.caption.length), ...longest((frame) => frame.note.length)];
  for (const element of [byId("line"), byId("note")]) {
    element.style.height = "auto";
    const heights = candidates.map((frame) => (write(frame), element.getBoundingClientRect().height));
    element.style.height = `${Math.ceil(Math.max(...heights))}px`;
  }
  write(frames[current]);
}

function pause() {
  clearInterval(player);
  player = null;
  byId("play").textContent = "Play";
}

function go(index) {
  pause();
  show(index);
}

function playOrPause() {
  if (player !== null) return pause();
  byId("play").textContent = "Pause";
  const advance = () => {
    show((current + 1) % frames.length);
    if (current === frames.length - 1) pause();
  };
  player = setInterval(advance, PLAY_MILLISECONDS);
  advance();
}

// ---- Pan and zoom

const whole = svg.getAttribute("viewBox").split(" ").map(Number);
let view = whole;

function look(box) {
  view = box;
  svg.setAttribute("viewBox", box.join(" "));
}

const pointAt = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

function zoom(factor, centre = { x: view[0] + view[2] / 2, y: view[1] + view[3] / 2 }) {
  const [x, y, width, height] = view;
  const scale = Math.max(Math.min(150, whole[2]), Math.min(2 * whole[2], width / factor)) / width;
  look([centre.x - (centre.x - x) * scale, centre.y - (centre.y - y) * scale, width * scale, height * scale]);
}

const pointers = new Map();

function drag(event) {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const after = { x: event.clientX, y: event.clientY };
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  pointers.set(event.pointerId, after);
  if (other) {
    const apart = (pointer) => Math.max(1, Math.hypot(pointer.x - other.x, pointer.y - other.y));
    return zoom(apart(after) / apart(before), pointAt(other.x, other.y));
  }
  const [from, to] = [pointAt(before.x, before.y), pointAt(after.x, after.y)];
  look([view[0] + from.x - to.x, view[1] + from.y - to.y, view[2], view[3]]);
}

svg.addEventListener("pointerdown", (event) => {
  svg.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
});
svg.addEventListener("pointermove", drag);
svg.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
svg.addEventListener(
  "wheel",
  (event) => {
    if (window !== window.top && !event.ctrlKey) return; // In a notebook the wheel scrolls the notebook.
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), pointAt(event.clientX, event.clientY));
  },
  { passive: false },
);

// ---- Controls

const controls = [
  ["first", ["Home"], () => go(0)],
  ["previous", ["ArrowLeft", "ArrowUp", "PageUp"], () => go(current - 1)],
  ["play", [" "], playOrPause],
  ["next", ["ArrowRight", "ArrowDown", "PageDown"], () => go(current + 1)],
  ["last", ["End"], () => go(frames.length - 1)],
  ["zoom-in", ["+", "="], () => zoom(1.4)],
  ["zoom-out", ["-"], () => zoom(1 / 1.4)],
  ["fit", ["0"], () => look(whole)],
];
for (const [id, , action] of controls) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  const control = controls.find(([, keys]) => keys.includes(event.key));
  const pressesButton = event.key === " " && event.target.matches("button:focus-visible");
  if (!control || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  control[2]();
});
slider.max = frames.length - 1;
slider.addEventListener("input", () => go(Number(slider.value)));

// A notebook may load this page while it is hidden, when nothing in it can be measured.
function fitWindow() {
  if (!document.body.clientWidth) return;
  if (!cardParts.length) findParts();
  show(current);
  reserveRoom();
}
window.addEventListener("resize", fitWindow);
fitWindow();
