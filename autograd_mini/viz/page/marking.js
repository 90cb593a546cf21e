// Read a typed answer, and judge it.

const ROUNDING = 0.015; // The error that comes of multiplying a few numbers of three digits.
const CLOSE = 0.1;

// A number as {value, digits}, where `digits` is how many significant ones were typed. Null if it is no number.
function readNumber(text) {
  const match = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d+)|\/(\d+\.?\d*))?$/i.exec(text);
  if (!match) return null;
  const [, mantissa, exponent, divisor] = match;
  const value = Number(`${mantissa}e${exponent ?? 0}`) / Number(divisor ?? 1);
  const digits = divisor ? Infinity : mantissa.replace(/\D/g, "").replace(/^0+/, "").length;
  return Number.isFinite(value) ? { value, digits } : null;
}

// It takes numbers as the page writes them (−3.2×10⁻⁷), as Python does, and with a decimal comma.
function readNumbers(typed, { answer, isShape }) {
  let text = typed.replace(/\s*[×x*]\s*10(?:\^|(?=[⁻⁰¹²³⁴-⁹]))/g, "e").normalize("NFKC").replace(/[−–]/g, "-");
  text = text.replace(isShape ? /[[\]();×x*]/g : /[[\]();]/g, " ").replace(/-\s+/g, "-");
  const split = (words) => words.split(/[\s,]+/).filter(Boolean).map(readNumber);
  const numbers = split(text);
  return numbers.length === answer.length || isShape ? numbers : split(text.replace(/(\d),(\d)/g, "$1.$2"));
}

const isRounded = ({ value, digits }, truth, least) => value === Number(truth.toPrecision(clamp(digits, least, 15)));
const isWithin = ({ value }, truth, share) => Math.abs(value - truth) <= share * Math.abs(truth);
const isNear = (number, truth) => isRounded(number, truth, 2) || isWithin(number, truth, ROUNDING);

// The verdict is "right" or "near", which both pass; "close" or "wrong"; or "unread", which is not held against anyone.
function mark(typed, question) {
  const { answer, slack, mistakes, hint, isShape } = question;
  const numbers = readNumbers(typed, question);
  if (numbers.length !== answer.length || numbers.includes(null)) {
    const example = isShape ? "" : answer.length > 1 ? ", with spaces between" : ", such as -0.25, 1/4 or 3e-5";
    return { verdict: "unread", message: `Type ${question.format}${example}.` };
  }
  const all = (test, truths = answer) => numbers.every((number, i) => test(number, truths[i], i));
  const error = (truths) => Math.hypot(...numbers.map(({ value }, i) => value - truths[i]));
  const isEqual = (number, truth) => number.value === truth;
  const isRight = (number, truth, i) => isRounded(number, truth, 3) || Math.abs(number.value - truth) <= slack[i];
  if (all(isShape ? isEqual : isRight)) return { verdict: "right", message: "Right." };
  // A mistake may change the number only a little, so it is looked for before rounding is forgiven.
  const [mistake] = mistakes
    .filter((known) => all(isShape ? isEqual : isNear, known.answer) && error(known.answer) < error(answer))
    .sort((a, b) => error(a.answer) - error(b.answer));
  if (mistake && !all((number, truth) => isRounded(number, truth, 2))) {
    return { verdict: "wrong", message: `Not yet. ${mistake.reason}` };
  }
  if (isShape) return { verdict: "wrong", message: `Not yet. ${hint}` };
  const passes = (number, truth, i) => isRight(number, truth, i) || isNear(number, truth);
  if (all(passes)) return { verdict: "near", message: "Nearly right, and near enough. Compare the last digits." };
  if (all((number, truth, i) => passes(number, truth, i) || isWithin(number, truth, CLOSE) || isRounded(number, truth, 1))) {
    return { verdict: "close", message: "Close, but not near enough. Use all the digits given, and type three." };
  }
  const wrong = numbers.flatMap((number, i) => (passes(number, answer[i], i) ? [] : [i + 1]));
  const which = wrong.length < numbers.length ? `Check number ${wrong.join(" and ")}; the rest is right. ` : "";
  return { verdict: "wrong", message: `Not yet. ${which}${hint}` };
}
