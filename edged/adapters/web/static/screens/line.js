// Every station at a glance, with those in trouble first.

import { addressOf } from "../address.js";
import { html } from "../libraries/preact.js";
import { useAnswer } from "../loading.js";
import { Troubles } from "../pieces/troubles.js";
import { PartBanner, idleBanner } from "../pieces/verdict.js";
import { VERDICTS, counted, duration, moment } from "../words.js";

const MOST_LARGE_CARDS = 6;

export function LineScreen({ line, isLive }) {
  const totals = useAnswer("totals", { everyMs: 3000 });
  const shift = !totals.error && totals.data;
  const stopped = line.stations.filter((station) => !station.ready);
  const warning = line.stations.filter((station) => station.ready && station.troubles.length);
  const well = line.stations.filter((station) => station.ready && !station.troubles.length);
  const card = (station) =>
    html`<${Card} key=${station.name} station=${station} totals=${shift?.stations?.[station.name]} now=${line.now} isLive=${isLive} />`;
  return html`
    <main>
      <h1>${line.line} ${shift && html`<small>Counts since ${moment(shift.since)}</small>`}</h1>
      <${Troubles} troubles=${line.troubles} now=${line.now} />
      <div class="cards troubled">${[...stopped, ...warning].map(card)}</div>
      <div class="cards ${line.stations.length > MOST_LARGE_CARDS ? "many" : "few"}">${well.map(card)}</div>
    </main>
  `;
}

function Card({ station, totals, now, isLive }) {
  return html`
    <a class="card" href=${addressOf("station", { name: station.name })}>
      <h2>${station.name} <small>${station.recipe}</small></h2>
      ${idleBanner(station, isLive) ?? html`<${PartBanner} part=${station.latest} />`}
      ${isLive && html`<${LastReject} reject=${station.last_reject} newRejects=${station.new_rejects} />`}
      <p class="detail">${totals && `${counted(totals.parts, "part")}, ${counted(totals.parts - totals.pass, "reject")}`}</p>
      <div class="troubles"><${Troubles} troubles=${station.troubles} now=${now} /></div>
    </a>
  `;
}

/** On a fast line the banner skips most parts, so each reject lights this up for a few seconds. */
function LastReject({ reject, newRejects }) {
  if (!newRejects) return html`<p class="reject detail">${reject ? `Last reject ${duration(reject.age_s)} ago` : "No new reject"}</p>`;
  const others = newRejects > 1 && `, and ${newRejects - 1} more`;
  return html`<p class="reject tag ${reject.verdict}">${VERDICTS[reject.verdict]} ${reject.part_id}${others}</p>`;
}
