// The picture is drawn once, finished. A frame only hides what has not been computed yet.

const byId = (id) => document.getElementById(id);
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const STAND_IN_SIZES = { least: 16, most: 20 };

function addShape(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// A part of a card, or the box on a wire, which can show other text in place of its own.
class Part {
  constructor(id, placeholder) {
    this.group = byId(id);
    if (!this.group) return;
    const face = this.group.querySelector("polygon, path");
    face.classList.add("face");
    this.box = face.getBBox();
    this.placeholder = [[placeholder]];
    const font = this.group.querySelector("text").getAttribute("font-family");
    this.standIn = addShape(this.group, "g", { class: "stand-in", "font-family": font });
  }

  show(known, now = false, soFar = undefined) {
    if (!this.group) return;
    this.group.classList.toggle("unknown", !known);
    this.group.classList.toggle("waiting", Boolean(soFar));
    this.group.classList.toggle("now", now);
    const rows = known ? null : (soFar ?? this.placeholder);
    if (rows === this.rows) return;
    this.rows = rows;
    this.standIn.replaceChildren();
    rows?.forEach((row, i) => row.forEach((text, j) => this.write(text, i, j)));
  }

  // Text that is too long is made narrower and not smaller, so that it can still be read.
  write(text, i, j) {
    const [width, height] = [this.box.width / this.rows[i].length, this.box.height / this.rows.length];
    const fitting = (width - 8) / (0.6 * text.length);
    const cell = addShape(this.standIn, "text", {
      x: this.box.x + (j + 0.5) * width,
      y: this.box.y + (i + 0.5) * height,
      "font-size": this.rows.length > 1 ? STAND_IN_SIZES.least + 1 : clamp(fitting, STAND_IN_SIZES.least, STAND_IN_SIZES.most),
    });
    cell.textContent = text;
    if (fitting >= STAND_IN_SIZES.least) return;
    cell.setAttribute("textLength", width - 8);
    cell.setAttribute("lengthAdjust", "spacingAndGlyphs");
  }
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
    addShape(segment, "line", { class: way, x1: from.x, y1: from.y, x2, y2, "stroke-width": width });
  }
}

// It measures the SVG, so it can be made only while the page is displayed.
class Picture {
  constructor(svg, { frames, roles, wires }) {
    this.frames = frames;
    const { e: left, f: top } = svg.querySelector(".graph").transform.baseVal.consolidate().matrix;
    const placeOf = (element) => {
      const { x, y, width, height } = element.getBBox();
      return new DOMRect(x + left, y + top, width, height);
    };
    this.whole = DOMRect.fromRect(svg.viewBox.baseVal);
    const sizes = [...svg.querySelectorAll(".node text")].filter((text) => text.textContent.trim());
    this.smallestText = Math.min(STAND_IN_SIZES.least, ...new Set(sizes.map((text) => text.getAttribute("font-size"))));
    this.cards = roles.map((role, n) => ({
      role,
      element: byId(`card${n}`),
      place: placeOf(byId(`card${n}`)),
      value: new Part(`a_value${n}`, "?"),
      marks: new Part(`a_marks${n}`, ""),
      gradient: new Part(`a_gradient${n}`, "∇ ?"),
      faults: new Part(`a_faults${n}`, ""),
    }));
    this.wires = wires.map((wire, n) => {
      const [segments, element] = [[...svg.querySelectorAll(`.wire${n}`)], byId(`box${n}`)];
      segments.forEach(prepareArrows);
      element?.classList.add("box");
      return { ...wire, segments, element, place: element && placeOf(element), box: new Part(`box${n}`, "× ?") };
    });
  }

  // What the first `count` frames have computed.
  knownAfter(count) {
    const known = { values: new Set(), gradients: new Set(), soFar: new Map(), wires: new Set(), passed: new Set() };
    this.cards.forEach(({ role }, n) => ["result", "fold"].includes(role) || known.values.add(n));
    for (const frame of this.frames.slice(0, count)) {
      if (frame.phase === "forward") known.values.add(frame.card);
      if (frame.phase !== "seed" && frame.phase !== "backward") continue;
      known.soFar.set(frame.card, frame.soFar);
      if (!frame.soFar) known.gradients.add(frame.card);
      if (frame.phase === "backward") known.wires.add(frame.wire);
    }
    // A mark such as "passes 0 to x" gives a share away, so it waits until the card has passed on all of them.
    for (const n of known.wires) known.passed.add(this.wires[n].target);
    for (const frame of this.frames.slice(count)) known.passed.delete(this.wires[frame.wire]?.target);
    return known;
  }

  // While `asking`, the frame is pointed at, but what it computes is still hidden.
  show(index, asking) {
    const frame = this.frames[index];
    const known = this.knownAfter(asking ? index : index + 1);
    const all = Boolean(frame.everything);
    const forward = frame.phase === "forward";
    const backward = frame.phase === "seed" || frame.phase === "backward";
    this.cards.forEach((card, n) => {
      const here = frame.card === n;
      if (here) card.element.setAttribute("aria-current", "step");
      else card.element.removeAttribute("aria-current");
      card.value.show(known.values.has(n), here && forward);
      card.marks.show(known.values.has(n));
      card.gradient.show(all || known.gradients.has(n), here && backward, known.soFar.get(n));
      card.faults.show(all || known.passed.has(n));
    });
    this.wires.forEach((wire, n) => {
      const done = known.wires.has(n) || (all && wire.carries);
      wire.box.show(done, frame.wire === n);
      for (const segment of wire.segments) {
        segment.classList.toggle("done", done || frame.wire === n);
        segment.classList.toggle("now", frame.wire === n || (forward && wire.target === frame.card));
      }
    });
  }

  // The places that a frame is about, most needed first: its card, what that is computed from, then its neighbours.
  placesOf(frame) {
    const own = this.cards[frame.card].place;
    const distance = (place) => Math.hypot(place.x - own.x, place.y - own.y);
    const beside = (n, here, there) =>
      this.wires
        .filter((wire) => wire[here] === n)
        .map((wire) => this.cards[wire[there]].place)
        .sort((a, b) => distance(a) - distance(b));
    const [inputs, users] = [(n) => beside(n, "target", "source"), (n) => beside(n, "source", "target")];
    const wire = this.wires[frame.wire];
    const step = wire ? [wire.place, this.cards[wire.target].place, ...inputs(wire.target)] : [];
    return [own, ...step, ...inputs(frame.card), ...users(frame.card)].filter(Boolean);
  }
}
