// A small map of the whole picture, with the active card and the part that is in view.

const MOST_STRETCH = 5; // Unless it is stretched, a long chain is a hairline.

function placeRectangle(element, box) {
  for (const key of ["x", "y", "width", "height"]) element.setAttribute(key, box[key]);
  return element;
}

class SmallMap {
  constructor(svg, picture) {
    Object.assign(this, { svg, whole: picture.whole });
    this.seen = addShape(svg, "rect", { class: "seen" });
    const middle = (n) => Object.values(centreOf(picture.cards[n].place));
    addShape(svg, "path", { d: picture.wires.map(({ source, target }) => `M${middle(source)}L${middle(target)}`).join("") });
    for (const { role, place } of picture.cards) placeRectangle(addShape(svg, "rect", { class: role }), place);
    this.active = addShape(svg, "rect", { class: "active" });
  }

  resize() {
    const { width, height } = this.svg.getBoundingClientRect();
    if (!width || !height) return;
    const [across, down] = [width / this.whole.width, height / this.whole.height];
    const size = [width / Math.min(across, down), height / Math.min(down, MOST_STRETCH * across)];
    const { x, y } = centreOf(this.whole);
    this.svg.setAttribute("viewBox", [x - size[0] / 2, y - size[1] / 2, ...size].join(" "));
  }

  showCard(place) {
    placeRectangle(this.active, place);
  }

  showView(box) {
    const { left, right, top, bottom } = this.whole;
    const [x, y] = [Math.max(box.left, left), Math.max(box.top, top)];
    placeRectangle(this.seen, { x, y, width: Math.min(box.right, right) - x, height: Math.min(box.bottom, bottom) - y });
  }
}
