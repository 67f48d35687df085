// The review queue: every kept part, the newest first, a page at a time. The filters are in the address.

import { asQuery, goTo, replaceAddress } from "../address.js";
import { html, useEffect, useState } from "../libraries/preact.js";
import { useAnswer } from "../loading.js";
import { Button } from "../pieces/button.js";
import { Downloads } from "../pieces/downloads.js";
import { Tile } from "../pieces/tile.js";
import { EvidenceOff } from "../pieces/troubles.js";
import { isWideScreen } from "../touch.js";
import { counted, number } from "../words.js";
import { lastOpened } from "./part.js";

const VERDICT_CHOICES = { reject: "All rejects", fail: "Fail", not_inspected: "Not inspected", pass: "Pass" };
const MARK_CHOICES = { none: "Not marked", any: "Marked", good: "Marked good", defective: "Marked defective" };
const SHADOW_CHOICES = { any: "Disagrees", shadow_rejects: "Rejects a pass", shadow_passes: "Passes a reject" };

export function QueueScreen({ line, values }) {
  const { before_id: _, ...filters } = values;
  const filterCount = Object.keys(filters).length;
  const [showsFilters, setShowsFilters] = useState(isWideScreen);
  const [showsDownloads, setShowsDownloads] = useState(false);
  const [visit, setVisit] = useState(0);
  function turnTo(beforeId) {
    goTo("review", { ...filters, before_id: beforeId });
    setVisit(visit + 1); // the newest page has the same address as before, and must still be read again
    scrollTo(0, 0);
  }
  return html`
    <main class="queue">
      <div class="row">
        <h1>Review</h1>
        <${Button} aria-expanded=${showsFilters} onClick=${() => setShowsFilters(!showsFilters)}>
          Filters${filterCount ? ` (${filterCount})` : ""}
        <//>
        <${Button} aria-label="Download marked frames" aria-expanded=${showsDownloads} onClick=${() => setShowsDownloads(!showsDownloads)}>
          Download
        <//>
      </div>
      ${!line.keeps_evidence && html`<${EvidenceOff} />`}
      ${showsDownloads && html`<${Downloads} />`}
      ${showsFilters && html`<${Filters} filters=${filters} />`}
      <${Parts} key="${asQuery(values)} ${visit}" values=${values} turnTo=${turnTo} />
    </main>
  `;
}

function Parts({ values, turnTo }) {
  // Once shown, the list stays on its parts, so that a new reject moves no tile away from under a finger.
  const [pinnedBefore, setPinnedBefore] = useState();
  const { data, error } = useAnswer(`queue${asQuery({ before_id: pinnedBefore, ...values })}`, { everyMs: 2500 });
  const hasRecords = data?.records.length > 0;
  useEffect(() => {
    if (!hasRecords) return;
    setPinnedBefore(data.records[0].id + 1);
    document.querySelector(`[data-record="${lastOpened.id}"] a`)?.focus();
    lastOpened.id = null;
  }, [hasRecords]);

  if (!data) return html`<p role="status">${error?.message ?? "Loading…"}</p>`;
  const shown = hasRecords ? `${number(data.newer + 1)} to ${number(data.newer + data.records.length)} of ` : "";
  const summary = data.total ? `${shown}${counted(data.total, "part")}` : "No kept part matches.";
  const pager = html`
    <div class="row pager">
      <${Button} isOff=${!data.newer} onClick=${() => turnTo(data.newer_before_id)}>
        ← ${data.newer ? `${number(data.newer)} newer` : "Newer"}
      <//>
      <span>${error ? `⚠ ${error.message}` : summary}</span>
      <${Button} isOff=${!data.older_before_id} onClick=${() => turnTo(data.older_before_id)}>Older →<//>
    </div>
  `;
  return html`
    ${pager}
    <ul class="tiles">${data.records.map((record) => html`<${Tile} key=${record.id} record=${record} filters=${values} />`)}</ul>
    ${data.older_before_id && pager}
  `;
}

function Filters({ filters }) {
  const { data: choices } = useAnswer("choices");
  const field = (name) => ({ value: filters[name] ?? "", set: (value) => replaceAddress("review", { ...filters, [name]: value }) });
  const named = (names = []) => names.map((name) => [name, name]);
  return html`
    <div class="filters">
      <${Choice} label="Station" options=${named(choices?.stations)} ...${field("station")} />
      <${Choice} label="Verdict" options=${Object.entries(VERDICT_CHOICES)} ...${field("verdict")} />
      <${Choice} label="Kind" options=${named(choices?.kinds)} ...${field("kind")} />
      <${Choice} label="Mark" options=${Object.entries(MARK_CHOICES)} ...${field("mark")} />
      <${Choice} label="Shadow" options=${Object.entries(SHADOW_CHOICES)} ...${field("shadow")} />
      <${Time} label="From" ...${field("since")} />
      <${Time} label="Until" ...${field("until")} />
      <${Button} onClick=${() => replaceAddress("review")}>Clear<//>
    </div>
  `;
}

function Choice({ label, options, value, set }) {
  const isListed = !value || options.some(([option]) => option === value);
  const all = [["", "Any"], ...options, ...(isListed ? [] : [[value, value]])];
  return html`
    <label>
      ${label}
      <select aria-label=${label} value=${value} onChange=${(event) => set(event.target.value)}>
        ${all.map(([option, text]) => html`<option key=${option} value=${option}>${text}</option>`)}
      </select>
    </label>
  `;
}

/** The address has seconds since the epoch, so that a link means the same in every time zone. */
function Time({ label, value, set }) {
  const date = new Date(1000 * (value || NaN));
  const local = isNaN(date) ? "" : new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
  const [input, setInput] = useState();
  // Only a change of the address may set the field, or each redraw would wipe a half-typed date.
  useEffect(() => {
    if (input && input !== document.activeElement) input.value = local;
  }, [input, local]);
  const change = (event) => set(event.target.value && new Date(event.target.value).getTime() / 1000);
  return html`<label class="time">${label}<input ref=${setInput} type="datetime-local" max="9999-12-31T23:59" onChange=${change} /></label>`;
}
