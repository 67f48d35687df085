// Polls the daemon and draws each station.

import { call, rememberToken } from "./api.js";
import { WORDS, describe, partButton } from "./review.js";

const POLL_MS = 500;
const SCORE_SLOTS = 200;

const element = (id) => document.getElementById(id);
const cards = new Map();
let lastContact = null;

function showVerdict(card, kind, word, about) {
  card.querySelector(".verdict").className = `verdict ${kind}`;
  card.querySelector(".verdict strong").textContent = word;
  card.querySelector(".about").textContent = about;
}

function showStation(card, station) {
  const set = (selector, text) => (card.querySelector(selector).textContent = text);
  const { latest, counts } = station;
  set(".name", station.name);
  set(".model", `${station.recipe} · ${station.model}`);

  // An old PASS must not stay up over a station that has stopped inspecting.
  const age = station.latest_age_s > 5 ? ` (${Math.round(station.latest_age_s)} s ago)` : "";
  if (!station.ready) showVerdict(card, "not_inspected", "⚠ NOT READY", "This station is not inspecting");
  else if (latest) showVerdict(card, latest.verdict, WORDS[latest.verdict], describe(latest) + age);
  else showVerdict(card, "", "WAITING", "No part yet");
  if (station.picture) card.querySelector(".frame").src = station.picture;
  else card.querySelector(".frame").removeAttribute("src");

  const total = counts.pass + counts.fail + counts.not_inspected;
  for (const [verdict, count] of Object.entries(counts)) set(`[data-count=${verdict}]`, count.toLocaleString());
  set(".rate", total ? `${((100 * (total - counts.pass)) / total).toFixed(1)}%` : "–");
  set(".threshold", station.threshold.toFixed(3));
  set(".deadline", station.deadline_ms);
  for (const row of card.querySelectorAll("[data-percentile]")) {
    const value = station.latency_ms[row.dataset.percentile];
    row.firstChild.textContent = `${row.dataset.percentile} ${value === undefined ? "–" : `${value.toFixed(1)} ms`}`;
    Object.assign(row.lastChild, { max: station.deadline_ms, high: 0.8 * station.deadline_ms, value: value ?? 0 });
  }
  card.querySelector(".conditions").replaceChildren(
    ...Object.entries(station.conditions).map(([name, detail]) =>
      Object.assign(document.createElement("li"), { textContent: `⚠ ${name.replaceAll("_", " ")}: ${detail}` }),
    ),
  );
  drawScores(card.querySelector("canvas"), station);
  showRejects(card.querySelector(".parts"), station.rejects);
}

// Buttons that are still wanted stay where they are, so that a finger does not lose its target.
function showRejects(list, records) {
  const key = (record) => `${record.boot} ${record.id} ${record.label}`;
  const wanted = records.map(key);
  for (const button of [...list.children]) if (!wanted.includes(button.key)) button.remove();
  records.forEach((record, index) => {
    if (list.children[index]?.key === key(record)) return;
    list.insertBefore(Object.assign(partButton(record), { key: key(record) }), list.children[index] ?? null);
  });
}

function drawScores(canvas, { recent, threshold }) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const scores = recent.map(([, score]) => score).filter((score) => score !== null);
  // The threshold keeps its place; scores far over it are pinned to the top.
  const span = Math.max(threshold - Math.min(threshold, ...scores), 1e-6);
  const y = (score) => Math.max(8, height * (0.42 - (0.5 * (score - threshold)) / span));
  pen.strokeStyle = "#eef2f6";
  pen.setLineDash([5, 4]);
  pen.strokeRect(-1, y(threshold), width + 2, height);
  Object.assign(pen, { font: "13px sans-serif", textAlign: "center", textBaseline: "middle" });
  const marks = { pass: ["•", "#5fd38a"], fail: ["✖", "#ff6b6b"], not_inspected: ["?", "#f2b600"] };
  const slots = Math.min(SCORE_SLOTS, Math.max(40, recent.length));
  recent.forEach(([verdict, score], index) => {
    pen.fillStyle = marks[verdict][1];
    pen.fillText(marks[verdict][0], 8 + ((width - 16) * index) / slots, score === null ? 8 : y(score));
  });
}

function showLine(line) {
  document.title = `${line.line} · edged`;
  element("line").textContent = line.line;
  element("broker").textContent = line.mqtt_connected ? "Broker connected" : `⚠ No broker: ${line.outbox} messages waiting`;
  element("broker").className = line.mqtt_connected ? "" : "down";
  for (const [name, card] of cards) {
    if (!line.stations.some((station) => station.name === name)) cards.delete(name) && card.remove();
  }
  for (const station of line.stations) {
    if (!cards.has(station.name)) {
      cards.set(station.name, element("stations").appendChild(element("station").content.firstElementChild.cloneNode(true)));
    }
    showStation(cards.get(station.name), station);
  }
}

async function poll() {
  let failure = null;
  try {
    showLine(await (await call("live")).json());
    lastContact = new Date();
  } catch (error) {
    failure = error;
    const since = lastContact ? ` since ${lastContact.toLocaleTimeString()}` : "";
    element("lost").textContent = `⚠ No connection to the daemon${since}. Nothing here is live.`;
    element("broker").textContent = "";
    for (const card of cards.values()) showVerdict(card, "", "NO DATA", "");
  }
  element("login").hidden = failure?.status !== 401;
  element("lost").hidden = !failure || failure.status === 401;
  document.body.classList.toggle("stale", failure !== null);
  setTimeout(poll, POLL_MS);
}

element("login").onsubmit = (event) => {
  event.preventDefault();
  rememberToken(event.target.token.value);
  event.target.reset();
};
poll();
