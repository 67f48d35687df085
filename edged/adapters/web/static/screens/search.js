// What is known of one part id. A single kept part opens at once.

import { asQuery, replaceAddress } from "../address.js";
import { html, useEffect, useRef } from "../libraries/preact.js";
import { useAnswer } from "../loading.js";
import { Tile } from "../pieces/tile.js";
import { VerdictTag } from "../pieces/verdict.js";
import { moment } from "../words.js";

// Searching the whole history is work for the line PC. Looking up one entry of it is not.
const [SEARCH_EVERY_MS, LOOK_UP_EVERY_MS] = [60_000, 1000];

export function SearchScreen({ line, values }) {
  const { data, isCurrent, error, refresh } = useAnswer(`search${asQuery(values)}`, {
    everyMs: values.entry ? LOOK_UP_EVERY_MS : SEARCH_EVERY_MS,
  });
  const only = isCurrent && data.records.length === 1 && !data.not_kept.length && data.records[0];
  const firstValues = useRef(values);
  useEffect(() => {
    if (values !== firstValues.current) refresh();
  }, [values]);
  useEffect(() => {
    // Whoever comes from a station's reject goes on to that station's other rejects.
    const filters = values.entry ? { station: only.station, verdict: "reject" } : {};
    if (only) replaceAddress("part", { ...filters, id: only.id });
  }, [only?.id]);
  return html`
    <main>
      <h1>Part ${values.part_id}</h1>
      ${isCurrent && !only ? html`<${Found} found=${data} line=${line} />` : html`<p role="status">${error?.message ?? "Searching…"}</p>`}
    </main>
  `;
}

function Found({ found, line }) {
  if (!found.records.length && !found.not_kept.length) {
    const since = found.history_since ? ` since ${moment(found.history_since)}, where its history begins` : "";
    return html`<p role="status"><strong>This id is unknown.</strong> The line has given no verdict to such a part${since}.</p>`;
  }
  return html`
    <ul class="tiles">${found.records.map((record) => html`<${Tile} key=${record.id} record=${record} />`)}</ul>
    ${found.not_kept.map(
      (verdict) => html`
        <p class="not-kept">
          <${VerdictTag} verdict=${verdict.verdict} /> at ${verdict.station}, ${moment(verdict.captured_at)}.
          <strong> Its picture was not kept.</strong> ${whyNotKept(verdict, line, found.pass_every)}
        </p>
      `,
    )}
  `;
}

function whyNotKept(verdict, line, passEvery) {
  if (!line.keeps_evidence) return "Evidence is turned off.";
  if (verdict.verdict !== "pass" || passEvery === 1) return "The oldest evidence makes room for the new.";
  return passEvery ? `The line keeps one pass in ${passEvery}.` : "The line keeps no passes.";
}
