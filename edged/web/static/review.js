// The dialog in which an operator looks at a part's evidence and marks it.
// Part ids come from outside, so they only ever go into textContent.

import { call, showPicture } from "./api.js";

export const WORDS = { pass: "✔ PASS", fail: "✖ FAIL", not_inspected: "⚠ NOT INSPECTED" };

const element = (id) => document.getElementById(id);
const say = (text) => (element("review-status").textContent = text);
let shown = null;

export function describe(verdict) {
  const detail = verdict.reason ?? `score ${verdict.score.toFixed(3)}${verdict.colour_only ? ", colour only" : ""}`;
  return `Part ${verdict.part_id}: ${detail}`;
}

export function partButton(record) {
  const button = document.createElement("button");
  const [image, id, outcome] = ["img", "span", "span"].map((tag) => button.appendChild(document.createElement(tag)));
  image.alt = "";
  id.textContent = record.part_id;
  outcome.textContent = record.label ? `marked ${record.label}` : WORDS[record.verdict];
  if (record.has_frame) showPicture(image, `records/${record.id}/picture?small`).catch(() => {});
  button.onclick = () => show(record);
  return button;
}

function show(record) {
  shown = record;
  element("review-title").textContent = `${WORDS[record.verdict]} at ${record.station}`;
  element("facts").textContent =
    `${describe(record)}. Threshold ${record.threshold.toFixed(3)}, model ${record.model}, ` +
    `${new Date(record.captured_at).toLocaleString()}.`;
  element("record").hidden = false;
  element("evidence").hidden = !record.has_frame;
  showMarks();
  say(record.has_frame ? "" : "This part had no frame.");
  showEvidence();
  if (!element("review").open) element("review").showModal();
}

function showEvidence() {
  const path = `records/${shown.id}/picture${element("show-heat").checked ? "" : "?plain"}`;
  if (shown.has_frame) showPicture(element("evidence"), path).catch((error) => say(error.message));
}

function showMarks() {
  for (const button of document.querySelectorAll("[data-label]")) {
    button.disabled = !shown.has_frame;
    button.setAttribute("aria-pressed", button.dataset.label === shown.label);
  }
}

async function mark(record, label) {
  try {
    const { folder } = await (await call(`records/${record.id}/label`, { label })).json();
    record.label = label;
    if (record !== shown) return;
    showMarks();
    say(`Marked ${label}. Kept for training in ${folder}`);
  } catch (error) {
    say(`Part ${record.part_id} was not marked: ${error.message}`);
  }
}

async function find(partId) {
  const title = `Part ${partId}`;
  element("review-title").textContent = title;
  element("record").hidden = true;
  say("Searching…");
  element("review").showModal();
  try {
    const records = await (await call(`records?${new URLSearchParams({ part_id: partId })}`)).json();
    if (!element("review").open || element("review-title").textContent !== title) return; // the operator has moved on
    element("matches").replaceChildren(...records.map(partButton));
    element("matches").hidden = records.length < 2;
    if (records.length) show(records[0]);
    else say("No evidence is kept for this part. Rejects are kept, and a sample of passes.");
  } catch (error) {
    say(error.message);
  }
}

element("matches").hidden = true;
element("review").onclose = () => (element("matches").hidden = true);
element("close").onclick = () => element("review").close();
element("show-heat").onchange = showEvidence;
element("search").onsubmit = (event) => {
  event.preventDefault();
  find(event.target.part.value);
};
for (const button of document.querySelectorAll("[data-label]")) button.onclick = () => mark(shown, button.dataset.label);
