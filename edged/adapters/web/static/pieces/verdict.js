import { html } from "../libraries/preact.js";
import { VERDICTS, cause, duration } from "../words.js";

// After this long a verdict is history, and no longer says what the station is doing.
const CURRENT_S = 5;

export function Banner({ look, word, children }) {
  return html`<div class="banner ${look}"><strong>${word}</strong><span>${children}</span></div>`;
}

export function PartBanner({ part, children }) {
  const about = [part.part_id, cause(part)].filter(Boolean).join(" · ");
  return html`<${Banner} look=${part.verdict} word=${VERDICTS[part.verdict]}>${about}${children}<//>`;
}

/** The banner that takes a verdict's place while the station has no current one, or else null. */
export function idleBanner(station, isLive) {
  if (!isLive) return html`<${Banner} look="idle" word="NO DATA">No connection<//>`;
  if (!station.ready) return html`<${Banner} look="not_inspected" word="⚠ NOT READY">It is not inspecting<//>`;
  if (!station.latest) return html`<${Banner} look="idle" word="WAITING">No part yet<//>`;
  const age = station.latest.age_s;
  return age > CURRENT_S ? html`<${Banner} look="idle" word="WAITING">No part for ${duration(age)}<//>` : null;
}

export function VerdictTag({ verdict }) {
  return html`<span class="tag ${verdict}">${VERDICTS[verdict]}</span>`;
}
