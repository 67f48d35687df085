// A frame with its heat map, the boxes of its defects, and its pockets if it is a tray. All are in the camera's pixels.

import { html } from "../libraries/preact.js";
import { SIGNS } from "../words.js";

const boxOf = ({ x, y, width, height }) => ({ x, y, width, height });

/** `picture` is { href, width, height }. `view` is what the model found in it, and may be left out. */
export function Frame({ picture, view, label, viewBox, ...attributes }) {
  const { href, width, height } = picture;
  return html`
    <svg class="frame" role="img" aria-label=${label} viewBox=${viewBox ?? `0 0 ${width} ${height}`} ...${attributes}>
      <image href=${href} width=${width} height=${height} preserveAspectRatio="none" />
      ${view?.heat && html`<image class="heat" preserveAspectRatio="none" ...${view.heat} />`}
      ${view?.regions?.map((region) => html`<rect class="region" ...${boxOf(region)} />`)}
      ${view?.parts?.map((pocket, index) => html`<${Pocket} pocket=${pocket} number=${index + 1} />`)}
    </svg>
  `;
}

function Pocket({ pocket, number }) {
  const size = Math.min(pocket.width, pocket.height) / 6;
  return html`
    <g class="pocket ${pocket.verdict}">
      <rect ...${boxOf(pocket)} />
      <text x=${pocket.x + size / 4} y=${pocket.y + size} font-size=${size}>${number} ${SIGNS[pocket.verdict]}</text>
    </g>
  `;
}

/** Such as "Pocket 2: missing, pocket 5". It is empty for a part that is not a tray. */
export function rejectedPockets(view) {
  const named = (view.parts ?? []).map((pocket, index) => ({ ...pocket, name: `pocket ${index + 1}` }));
  const rejected = named.filter((pocket) => pocket.verdict !== "pass");
  return rejected.map((pocket) => (pocket.kind ? `${pocket.name}: ${pocket.kind}` : pocket.name)).join(", ");
}
