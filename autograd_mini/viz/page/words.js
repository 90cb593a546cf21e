// The words under the picture. They hold users' names, so they are only ever set as text.

function addText(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// A line may break at a space, but not at the slash of ∂E/∂w.
function writeUnbroken(element, text) {
  element.replaceChildren();
  for (const word of text.split(/( +)/)) {
    if (word.trim()) addText(element, "span", word).className = "word";
    else element.append(word);
  }
}

function writeWords({ title, caption, note, results = [] }) {
  byId("title").textContent = `${title}:`;
  writeUnbroken(byId("caption"), caption);
  writeUnbroken(byId("note"), note);
  for (const { name, rows } of results) {
    const result = addText(byId("caption"), "span", `${name} = `);
    result.className = "result";
    if (rows.flat().length === 1) {
      result.append(rows[0][0]);
      continue;
    }
    const grid = addText(result, "span");
    grid.className = "grid";
    grid.style.gridTemplateColumns = `repeat(${rows[0].length}, auto)`;
    for (const cell of rows.flat()) addText(grid, "span", `${cell} `);
  }
}

// Give the words the room that the longest need, so that the picture keeps its size from step to step.
function reserveRoom(candidates) {
  for (const [id, key] of [["line", "caption"], ["note", "note"]]) {
    const size = (words) => words[key].length + (key === "caption" ? words.title.length : 0);
    const longest = [...candidates].sort((a, b) => size(b) - size(a)).slice(0, 8);
    byId(id).style.minHeight = "";
    const heights = longest.map((words) => (writeWords(words), byId(id).getBoundingClientRect().height));
    byId(id).style.minHeight = `${Math.ceil(Math.max(...heights))}px`;
  }
}
