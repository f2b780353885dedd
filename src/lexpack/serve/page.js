// Texts and labels enter the page only as text nodes, so none of them is ever read as HTML.
"use strict";

const SHOWN_LABELS = 5;
const PAUSE_MS = 200;

const [input, second, error, answer, labels, words] = [
  "text",
  "pair",
  "error",
  "answer",
  "labels",
  "words",
].map((id) => document.getElementById(id));
let latest = 0;
let timer;

async function post(path, body) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function showLabels(prediction, selected) {
  const hadFocus = labels.contains(document.activeElement);
  const buttons = prediction.labels.map((label, rank) => {
    const probability = prediction.probabilities[rank];
    const button = element("button", { onclick: () => update(rank) });
    button.setAttribute("aria-pressed", rank === selected);
    button.append(
      element("span", { textContent: String(label) }),
      element("progress", { value: probability }),
      element("data", { value: probability, textContent: `${(100 * probability).toFixed(1)}%` }),
    );
    return button;
  });
  labels.replaceChildren(...buttons);
  if (hadFocus) buttons[selected].focus();
}

function showWords(text, pieces) {
  const characters = Array.from(text); // The server counts code points, not UTF-16 units.
  const slice = (start, end) => characters.slice(start, end).join("");
  const largest = Math.max(1e-9, ...pieces.map((piece) => Math.abs(piece.contribution)));
  const parts = [];
  let position = 0;
  for (const { start, end, contribution } of pieces.sort((a, b) => a.start - b.start)) {
    const mark = element("mark", {
      textContent: slice(start, end),
      className: contribution < 0 ? "against" : "for",
      title: contribution.toFixed(3),
    });
    mark.style.setProperty("--strength", Math.abs(contribution) / largest);
    parts.push(slice(position, start), mark);
    position = end;
  }
  words.replaceChildren(...parts, slice(position));
}

async function update(selected = 0) {
  const text = second.hidden ? input.value : [input.value, second.value];
  const shown = [text].flat().join("\n"); // The server counts one character between a pair.
  const turn = ++latest; // An answer that arrives after a later request was sent is dropped.
  error.textContent = "";
  if (!shown.trim()) {
    answer.hidden = true;
    return;
  }
  let prediction;
  try {
    [prediction] = (await post("predict", { texts: [text], top_k: SHOWN_LABELS })).predictions;
    if (turn !== latest) return;
    showLabels(prediction, selected);
    words.textContent = shown;
    answer.hidden = false;
    const { pieces } = await post("explain", { text, label: prediction.labels[selected] });
    if (turn === latest) showWords(shown, pieces);
  } catch (failure) {
    if (turn !== latest) return;
    error.textContent = failure.message;
    answer.hidden = !prediction;
  }
}

for (const box of [input, second]) {
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => update(), PAUSE_MS);
  });
}

fetch("health")
  .then((response) => response.json())
  .then(({ pairs }) => (second.hidden = !pairs));
