// The current frame, and the buttons, keys and address that change it.

const PLAY_MILLISECONDS = 1600;

class Stepper {
  constructor(data) {
    const svg = byId("stage").querySelector("svg");
    this.frames = data.frames;
    this.last = data.frames.length - 1;
    this.picture = new Picture(svg, data);
    this.map = new SmallMap(byId("map"), this.picture);
    const onAim = () => showInset(this.frames[this.current], this.picture, this.camera);
    this.camera = new Camera(svg, this.picture, (box) => this.map.showView(box), onAim);
    this.quiz = new Quiz(data.frames);
    this.player = null;
    this.readAddress(data.quiz);
    byId("slider").max = this.last;
    listenToGestures(svg, byId("map"), this.camera);
    listenToControls(this);
  }

  readAddress(quiz = false) {
    const address = new URLSearchParams(location.hash.slice(1));
    this.quiz.restart(quiz || address.has("quiz"));
    this.current = clamp(parseInt(address.get("frame")) || 0, 0, this.last);
  }

  // So that Back, a reload or a copied link finds the same frame.
  writeAddress() {
    const parts = [this.quiz.on && "quiz", this.current && `frame=${this.current}`].filter(Boolean);
    try {
      if (window === window.top) history.replaceState(null, "", parts.length ? `#${parts.join("&")}` : location.href.split("#")[0]);
    } catch {
      // Some browsers limit how often, or where, this may be done. The page works without it.
    }
  }

  show(glide = true) {
    const { current, quiz } = this;
    const [frame, asking] = [this.frames[current], quiz.isOpen(current)];
    this.picture.show(current, asking);
    writeWords(asking ? quiz.asWords(frame) : frame);
    quiz.show(current);
    this.map.showCard(this.picture.cards[frame.card].place);
    this.camera.follow(this.picture.placesOf(frame), glide);
    byId("slider").value = current;
    byId("slider").setAttribute("aria-valuetext", frame.title);
    for (const id of ["first", "previous"]) byId(id).setAttribute("aria-disabled", current === 0);
    for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", current === this.last || asking);
    clearTimeout(this.addressTimer);
    this.addressTimer = setTimeout(() => this.writeAddress());
  }

  layOut() {
    const typed = byId("answer").value;
    const steps = this.frames.slice(0, -1); // The list on the last frame takes its room from the picture.
    const questions = steps.filter((frame) => this.quiz.on && frame.question).map((frame) => this.quiz.asWords(frame));
    reserveRoom([...steps, ...questions]);
    this.show(false);
    this.map.resize();
    // A phone's keyboard may resize the page in the middle of an answer.
    if (this.quiz.isOpen(this.current)) byId("answer").value = typed;
  }

  moveTo(index) {
    if (index > this.current && this.quiz.isOpen(this.current)) this.quiz.remind(this.current, byId("answer").value);
    this.current = this.quiz.reach(this.current, clamp(index, 0, this.last));
    this.show();
    this.offerQuestion();
  }

  offerQuestion() {
    if (!this.quiz.isOpen(this.current)) return;
    this.pause();
    byId("answer").focus({ preventScroll: true });
    byId("answer").select();
  }

  go(index) {
    this.pause();
    this.moveTo(index);
  }

  pause() {
    clearInterval(this.player);
    this.player = null;
    byId("play").textContent = "Play";
  }

  playOrPause() {
    if (this.player !== null) return this.pause();
    byId("play").textContent = "Pause";
    const advance = () => {
      this.moveTo((this.current + 1) % this.frames.length);
      if (this.current === this.last) this.pause();
    };
    this.player = setInterval(advance, PLAY_MILLISECONDS);
    advance();
  }

  // The quiz starts at this frame. On the last one nothing is left to ask, so it goes back to the first question.
  switchQuiz() {
    this.quiz.restart(!this.quiz.on);
    if (this.current === this.last) this.current = this.quiz.reach(0, this.last);
    byId("answer").value = "";
    this.layOut();
    this.offerQuestion();
  }

  checkOrGoOn() {
    if (!this.quiz.isOpen(this.current)) return this.go(this.current + 1);
    this.quiz.check(this.current, byId("answer").value);
    this.go(this.current);
  }

  reveal() {
    if (!this.quiz.isOpen(this.current)) return;
    this.quiz.reveal(this.current);
    this.go(this.current);
    byId("answer").focus({ preventScroll: true });
  }
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").setAttribute("aria-checked", dark);
}

// Whether the element with the focus has its own use for this key.
function keepsKey({ target, key }) {
  if (target.matches("button")) return key === " " || key === "Enter";
  if (target.id !== "answer" || target.readOnly || ["Enter", "?", "PageUp", "PageDown"].includes(key)) return false;
  // In an empty field there is no caret to move, and no number starts with a letter.
  return target.value !== "" || /^[-+=\d ]$/.test(key);
}

function listenToControls(stepper) {
  const controls = [
    ["first", ["Home"], () => stepper.go(0)],
    ["previous", ["ArrowLeft", "ArrowUp", "PageUp"], () => stepper.go(stepper.current - 1)],
    ["play", [" "], () => stepper.playOrPause()],
    ["next", ["ArrowRight", "ArrowDown", "PageDown"], () => stepper.go(stepper.current + 1)],
    ["last", ["End"], () => stepper.go(stepper.last)],
    ["zoom-in", ["+", "="], () => stepper.camera.zoom(1.4)],
    ["zoom-out", ["-"], () => stepper.camera.zoom(1 / 1.4)],
    ["fit", ["0"], () => stepper.camera.toggleAll()],
    ["theme", ["d", "D"], () => setDark(!document.documentElement.classList.contains("dark"))],
    ["quiz", ["q", "Q"], () => stepper.switchQuiz()],
    ["check", ["Enter"], () => stepper.checkOrGoOn()],
    ["reveal", ["?"], () => stepper.reveal()],
  ];
  for (const [id, , action] of controls) {
    byId(id).addEventListener("click", (event) => {
      // A button that was clicked gives up the focus, or Space would press it again. A key has a `detail` of 0.
      if (event.detail) byId(id).blur();
      action();
    });
  }
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") return byId("answer").blur();
    const control = controls.find(([, keys]) => keys.includes(event.key));
    if (!control || keepsKey(event) || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    event.preventDefault();
    control[2]();
  });
  byId("slider").addEventListener("input", (event) => stepper.go(Number(event.target.value)));
  window.addEventListener("hashchange", () => (stepper.readAddress(), stepper.layOut()));
}

function start() {
  const darkness = matchMedia("(prefers-color-scheme: dark)");
  setDark(darkness.matches);
  darkness.addEventListener("change", () => setDark(darkness.matches));
  // A notebook may load the page before it has a size, when nothing can be measured, and send no resize event later.
  let [stepper, size] = [null, ""];
  const fitWindow = () => {
    const { clientWidth, clientHeight } = document.body;
    if (!clientWidth || !clientHeight || size === `${clientWidth}×${clientHeight}`) return;
    size = `${clientWidth}×${clientHeight}`;
    stepper ??= new Stepper(JSON.parse(byId("data").textContent));
    stepper.layOut();
  };
  new ResizeObserver(fitWindow).observe(document.body);
  fitWindow();
}

start();
