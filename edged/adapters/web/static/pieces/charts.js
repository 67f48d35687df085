// Scores and latency over time. The daemon gives points in runs, each of one recipe, model and threshold.
// A point is a part or a whole minute: [time, worst verdict, lowest score, highest score, longest latency].

import { html } from "../libraries/preact.js";
import { SIGNS, moment, score } from "../words.js";

const HEIGHT = 150;
const [TOP, BOTTOM] = [26, HEIGHT - 8];

/** Gives the functions from a time and a value to their place. Values past `highest` are drawn at the top. */
function axes(points, lowest, highest) {
  const times = points.map(([time]) => time);
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const across = (time) => (last > first ? 2 + (96 * (time - first)) / (last - first) : 50);
  const down = (value) => BOTTOM - (BOTTOM - TOP) * Math.min(1, (value - lowest) / (highest - lowest || 1));
  return { first, last, across, down };
}

function Chart({ title, first, last, children }) {
  return html`
    <figure class="chart">
      <figcaption>${title}</figcaption>
      <svg role="img" aria-label=${title} height=${HEIGHT}>${children}</svg>
      <p class="ends"><span>${moment(first)}</span><span>${moment(last)}</span></p>
    </figure>
  `;
}

/** A dashed level from `from` to `to`, which are percentages of the width. */
function Limit({ from, to, y, label }) {
  return html`
    <line class="limit" x1="${from}%" x2="${to}%" y1=${y} y2=${y} />
    ${to - from > 12 && html`<text x="${from}%" dx="4" y=${y - 5}>${label}</text>`}
  `;
}

export function ScoreChart({ runs, title }) {
  const points = runs.flatMap((run) => run.points);
  const thresholds = runs.map((run) => run.threshold).filter((value) => value !== null);
  const lowest = Math.min(...thresholds, ...points.map(([, , low]) => low ?? Infinity));
  const highestThreshold = Math.max(...thresholds);
  // One gross defect must not squeeze the good parts flat.
  const highest = highestThreshold + ((highestThreshold - lowest) / 2 || 1);
  const { first, last, across, down } = axes(points, lowest, highest);

  const drawn = runs.map((run, index) => {
    const [earlier, later] = [runs[index - 1], runs[index + 1]];
    const from = earlier ? across(run.points[0][0]) - 1 : 0;
    const to = later ? across(later.points[0][0]) - 1 : 100;
    const isChangeover = earlier && (earlier.recipe !== run.recipe || earlier.model !== run.model);
    const change = earlier?.recipe === run.recipe ? "new model" : `changed to ${run.recipe}`;
    return html`
      ${isChangeover && html`<${Changeover} x=${from} label=${change} />`}
      ${run.points.map((point) => html`<${ScorePoint} point=${point} across=${across} down=${down} />`)}
      ${run.threshold !== null &&
      html`<${Limit} from=${from} to=${to} y=${down(run.threshold)} label="threshold ${score(run.threshold)}" />`}
    `;
  });
  return html`<${Chart} title=${title} first=${first} last=${last}>${drawn}<//>`;
}

function Changeover({ x, label }) {
  const isOnTheRight = x > 60;
  return html`
    <line class="changeover" x1="${x}%" x2="${x}%" y1="0" y2=${HEIGHT} />
    <text x="${x}%" dx=${isOnTheRight ? -5 : 5} y="14" text-anchor=${isOnTheRight ? "end" : "start"}>${label}</text>
  `;
}

function ScorePoint({ point: [time, verdict, lowest, highest], across, down }) {
  const x = `${across(time)}%`;
  const top = highest === null ? TOP : down(highest);
  return html`
    ${lowest !== null && html`<line class="point" x1=${x} x2=${x} y1=${down(lowest)} y2=${top} />`}
    ${verdict !== "pass" && html`<text class="sign ${verdict}" x=${x} y=${top}>${SIGNS[verdict]}</text>`}
  `;
}

export function LatencyChart({ runs, deadlineMs }) {
  const points = runs.flatMap((run) => run.points);
  const { first, last, across, down } = axes(points, 0, deadlineMs);
  const longest = Math.max(...points.map((point) => point[4]));
  const dots = points.map(([time, , , , latency]) => {
    const [x, y] = [`${across(time)}%`, down(latency)];
    return html`<line class="point" x1=${x} x2=${x} y1=${y} y2=${y} />`;
  });
  return html`
    <${Chart} title="Latency, at most ${longest.toFixed(1)} ms" first=${first} last=${last}>
      ${dots}<${Limit} from=${0} to=${100} y=${down(deadlineMs)} label="deadline ${deadlineMs} ms" />
    <//>
  `;
}
