// A weight of a loop gets its shares from far away. The card that sends one is then copied into a corner of the view.

const INSET_GAP = 14; // In the picture's units.

function copyInto(svg, element, x, y) {
  const [copy, box] = [element.cloneNode(true), element.getBBox()];
  for (const part of [copy, ...copy.querySelectorAll("[id]")]) part.removeAttribute("id");
  copy.setAttribute("transform", `translate(${x - box.x} ${y - box.y - box.height / 2})`);
  svg.append(copy);
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function showInset(frame, picture, camera) {
  const [inset, wire] = [byId("inset"), picture.wires[frame.wire]];
  inset.hidden = true;
  if (!wire || !camera.kept) return;
  const [seen, scale, sender] = [camera.boxOf(camera.goal), camera.goal.scale, picture.cards[wire.target]];
  if (overlap(seen, sender.place)) return;
  const [svg, parts] = [inset.querySelector("svg"), [wire, sender].filter((part) => part.element)];
  const height = Math.max(...parts.map(({ place }) => place.height)) + INSET_GAP;
  svg.replaceChildren();
  const line = addShape(svg, "path", { class: "link" });
  let width = 2 * INSET_GAP;
  for (const { element, place } of parts) {
    line.setAttribute("d", `M${width} ${height / 2}H8m8 -7l-8 7l8 7`);
    copyInto(svg, element, width, height / 2);
    width += place.width + INSET_GAP;
  }
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  Object.assign(svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
  inset.hidden = false;
  // Take the first corner where it covers nothing that the step is about.
  const [across, down] = [inset.offsetWidth, inset.offsetHeight];
  const [right, bottom] = [camera.width - across - MARGIN, camera.height - down - MARGIN];
  const corner = [[right, bottom], [right, MARGIN], [MARGIN, bottom], [MARGIN, MARGIN]].find(
    ([x, y]) => !overlap(camera.kept, new DOMRect(seen.x + x / scale, seen.y + y / scale, across / scale, down / scale)),
  );
  inset.hidden = !corner || right < 0 || bottom < 0;
  if (corner) Object.assign(inset.style, { left: `${corner[0]}px`, top: `${corner[1]}px` });
}
