// The quiz. Nobody gets past a question that is open, so no later frame can give its answer away.

class Quiz {
  constructor(frames) {
    this.frames = frames;
    this.restart(false);
  }

  restart(on) {
    this.on = on;
    this.attempts = new Map(); // The latest at each frame: {typed, verdict, message, missed}.
  }

  isOpen(index) {
    const settled = ["right", "near", "shown"].includes(this.attempts.get(index)?.verdict);
    return this.on && Boolean(this.frames[index].question) && !settled;
  }

  // How far one gets on the way from one frame to another.
  reach(from, to) {
    for (let index = from; index < to; index++) if (this.isOpen(index)) return index;
    return to;
  }

  record(index, attempt) {
    const missed = this.attempts.get(index)?.missed || ["wrong", "close", "shown"].includes(attempt.verdict);
    this.attempts.set(index, { ...attempt, missed });
  }

  check(index, typed) {
    this.record(index, { typed, ...mark(typed, this.frames[index].question) });
  }

  reveal(index) {
    this.record(index, { typed: "", verdict: "shown", message: "Here is how it is worked out." });
  }

  remind(index, typed) {
    this.record(index, { typed, verdict: "unread", message: "Answer first, or press Show." });
  }

  asWords({ title, question }) {
    return { title, caption: question.ask, note: question.given };
  }

  score() {
    const settled = [...this.attempts].filter(([index]) => !this.isOpen(index));
    const right = settled.filter(([, attempt]) => !attempt.missed);
    return `${right.length} of ${settled.length} right at the first try.`;
  }

  show(index) {
    const { question, phase } = this.frames[index];
    const [attempt, open] = [this.attempts.get(index), this.isOpen(index)];
    const idle = phase === "done" ? this.score() : "Go on. The questions come in the backward pass.";
    byId("quiz").setAttribute("aria-checked", this.on);
    byId("asking").hidden = !this.on;
    byId("fields").style.visibility = question ? "" : "hidden";
    Object.assign(byId("answer"), { value: attempt?.typed ?? "", placeholder: question?.format ?? "", readOnly: !open });
    byId("check").textContent = open ? "Check" : "Go on";
    byId("reveal").disabled = !open;
    const unasked = phase === "backward" ? "The cards do not show enough to work this step out." : idle;
    byId("feedback").textContent = attempt?.message ?? (question ? "Enter checks it, and ? shows it." : unasked);
    byId("feedback").dataset.verdict = attempt?.verdict ?? "";
  }
}
