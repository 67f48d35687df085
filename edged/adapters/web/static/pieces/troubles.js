import { html } from "../libraries/preact.js";
import { duration, moment } from "../words.js";

/** What is wrong, since when, and what to do about it. `now` is the line PC's time. */
export function Troubles({ troubles, now }) {
  return troubles.map(
    (trouble) => html`
      <div key=${trouble.name} class="trouble">
        <p><strong>⚠ ${trouble.title}</strong> since ${moment(trouble.since)} (${duration(now - trouble.since)})</p>
        <p>${trouble.action}</p>
        <p class="detail">${trouble.detail}</p>
      </div>
    `,
  );
}

export function EvidenceOff() {
  return html`<p class="trouble"><strong>⚠ Rejects are not kept.</strong> Evidence is turned off in the line's configuration.</p>`;
}
