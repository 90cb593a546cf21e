// The layout stays still, and the view moves. A view is a centre in the picture's units, and a scale in pixels a unit.

const GLIDE_MILLISECONDS = 350;
const MARGIN = 8; // Pixels between a card and the edge of the view.

const centreOf = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

function union(a, b) {
  const [x, y] = [Math.min(a.left, b.left), Math.min(a.top, b.top)];
  return new DOMRect(x, y, Math.max(a.right, b.right) - x, Math.max(a.bottom, b.bottom) - y);
}

// The least size of text, in pixels: 12 on a phone, 16 on a projector of 1280×720, and more on a larger one.
const readablePixels = () => Math.max(12, Math.min(innerWidth / 80, innerHeight / 45)) + 0.1;

class Camera {
  constructor(svg, picture, onMove, onAim) {
    Object.assign(this, { svg, onMove, onAim, whole: picture.whole, smallestText: picture.smallestText });
    this.places = [];
    this.chosenScale = null; // The reader's own zoom, which lasts from step to step.
    this.showsAll = false;
    this.view = this.goal = null;
  }

  scaleToFit(box, margin = MARGIN) {
    return Math.min((this.width - 2 * margin) / box.width, (this.height - 2 * margin) / box.height);
  }

  // One scale serves every step, so that the view does not breathe. Only a card that is too large changes it.
  automaticScale() {
    const readable = readablePixels() / this.smallestText;
    const usual = clamp(this.scaleToFit(this.whole, 0), readable, 2 * readable);
    return clamp(this.scaleToFit(this.places[0], 1), 0.7 * readable, usual);
  }

  // Bring the first of `places` into view, and as many of the others as fit beside it.
  follow(places = this.places, glide = true) {
    const { width, height } = this.svg.getBoundingClientRect();
    if (!width || !height) return;
    Object.assign(this, { places, width, height, showsAll: false });
    const scale = this.chosenScale ?? this.automaticScale();
    let [kept, missed] = [places[0], null];
    for (const place of places) {
      if (this.scaleToFit(union(kept, place)) >= scale) kept = union(kept, place);
      else missed ??= place;
    }
    // Lean towards what did not fit, though not so far that the step lands in a corner. Stay if all is in view.
    const stays = !missed && this.goal?.scale === scale && this.contains(this.goal, kept);
    const wish = stays ? this.goal : centreOf(missed ? union(kept, missed) : kept);
    const along = (axis, length) => {
      const half = this[length] / 2 / scale;
      const middle = (box) => centreOf(box)[axis];
      const play = (box, room) => Math.max(0, room - box[length] / 2);
      const [spare, inside] = [play(kept, half - MARGIN / scale), Math.max(0, this.whole[length] / 2 - half)];
      const lean = stays ? Infinity : spare / 3;
      const leaning = clamp(wish[axis], middle(kept) - lean, middle(kept) + lean);
      const inPicture = clamp(leaning, middle(this.whole) - inside, middle(this.whole) + inside);
      return clamp(inPicture, middle(kept) - spare, middle(kept) + spare);
    };
    this.moveTo({ x: along("x", "width"), y: along("y", "height"), scale }, glide, kept);
  }

  boxOf({ x, y, scale }) {
    const [width, height] = [this.width / scale, this.height / scale];
    return new DOMRect(x - width / 2, y - height / 2, width, height);
  }

  contains(view, box) {
    const seen = this.boxOf(view);
    return seen.left <= box.left && seen.top <= box.top && box.right <= seen.right && box.bottom <= seen.bottom;
  }

  // Show all of the picture until the next step, or go back to the step.
  toggleAll() {
    this.chosenScale = null;
    if (this.showsAll) return this.follow();
    this.moveTo({ ...centreOf(this.whole), scale: this.scaleToFit(this.whole, 0) }, true);
    this.showsAll = true;
  }

  // About a `point` if there is one. Else about the active card, because the middle of the view may be empty.
  zoom(factor, point) {
    const most = (5 * readablePixels()) / this.smallestText;
    const from = point ? this.view : this.goal;
    const scale = clamp(from.scale * factor, Math.min(this.scaleToFit(this.whole, 0), from.scale), most);
    this.chosenScale = scale;
    if (!point) return this.follow();
    const closer = (axis) => point[axis] + ((from[axis] - point[axis]) * from.scale) / scale;
    this.lookAt({ x: closer("x"), y: closer("y") }, scale);
  }

  lookAt({ x, y }, scale = this.view.scale) {
    const { left, right, top, bottom } = this.whole;
    this.showsAll = false;
    this.moveTo({ x: clamp(x, left, right), y: clamp(y, top, bottom), scale }, false);
  }

  // `kept` is what the step needs in view. It is null when the reader has taken over.
  moveTo(goal, glide, kept = null) {
    cancelAnimationFrame(this.animation);
    const [from, start] = [this.view, performance.now()];
    Object.assign(this, { goal, kept });
    this.onAim();
    if (!glide || !from || matchMedia("(prefers-reduced-motion: reduce)").matches) return this.draw(goal);
    const advance = () => {
      const time = (performance.now() - start) / GLIDE_MILLISECONDS;
      if (time >= 1) return this.draw(goal);
      const between = (key) => from[key] + (goal[key] - from[key]) * time * time * (3 - 2 * time);
      this.draw({ x: between("x"), y: between("y"), scale: between("scale") });
      this.animation = requestAnimationFrame(advance);
    };
    advance();
  }

  draw(view) {
    this.view = view;
    const box = this.boxOf(view);
    this.svg.setAttribute("viewBox", [box.x, box.y, box.width, box.height].join(" "));
    this.onMove(box);
  }
}
